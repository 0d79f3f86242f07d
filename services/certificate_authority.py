"""Making the CA and the certificate with which the gateway answers under PyPI's names."""

import os
import tempfile
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from wheelgate.config.public_names import check_host
from wheelgate.config.text import read_text
from wheelgate.core.errors import Conflict, Invalid
from wheelgate.formats import certificates
from wheelgate.store.blobs.copying import file_errors


class Issued(NamedTuple):
    """The files of a CA, and what was done."""

    ca: Path
    ca_key: Path
    cert: Path
    """The server's certificate and its key."""
    expires: datetime
    is_renewal: bool


def issue(folder: Path, hosts: Sequence[str]) -> Issued:
    """Write a server's certificate, from the CA in the folder or else from a new one."""
    try:
        for host in hosts:
            check_host(host)
    except ValueError as error:
        raise Invalid(str(error)) from error
    ca_file, key_file, cert_file = folder / "ca.pem", folder / "ca.key", folder / "gateway.pem"
    if is_renewal := ca_file.exists() or key_file.exists():
        ca, ca_key = _read(ca_file, key_file, hosts)
    else:
        ca = certificates.authority(ca_key := certificates.new_key(), hosts)
        _write(key_file, certificates.key_pem(ca_key), 0o600)
        _write(ca_file, certificates.certificate_pem(ca), 0o644)
    cert = certificates.for_server(key := certificates.new_key(), hosts, ca, ca_key)
    _write(cert_file, certificates.certificate_pem(cert) + certificates.key_pem(key), 0o600)
    return Issued(ca_file, key_file, cert_file, cert.not_valid_after_utc, is_renewal)


def _read(
    ca_file: Path, key_file: Path, hosts: Sequence[str]
) -> tuple[x509.Certificate, certificates.Key]:
    try:
        ca = x509.load_pem_x509_certificate(read_text(ca_file).encode())
        key = load_pem_private_key(read_text(key_file).encode(), None)
    except (ValueError, TypeError) as error:
        raise Invalid(f"{ca_file} and {key_file} are not a CA and its unencrypted key") from error
    if not isinstance(key, certificates.Key) or key.public_key() != ca.public_key():
        raise Invalid(f"{key_file} is not the key of {ca_file}")
    if certificates.name_constraints(hosts) not in [each.value for each in ca.extensions]:
        raise Conflict(f"{ca_file} is a CA for other names; choose another directory")
    return ca, key


def _write(path: Path, data: bytes, mode: int) -> None:
    """In one step, since a running server may be reading it."""
    with file_errors("write", path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(data)
            file.flush()
            os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
        Path(file.name).replace(path)

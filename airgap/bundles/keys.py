"""The Ed25519 keys that sign bundles, as PEM files."""

import hashlib
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from wheelgate.config.text import read_text
from wheelgate.core.errors import Conflict, Invalid
from wheelgate.store.blobs.copying import file_errors


def fingerprint(key: Ed25519PublicKey) -> str:
    return hashlib.sha256(key.public_bytes_raw()).hexdigest()[:16]


def create_key(name: str) -> tuple[Path, Path, str]:
    """Write a new key pair. Returns the private file, the public one and the fingerprint."""
    private, public = Path(f"{name}.key"), Path(f"{name}.pub")
    for path in (private, public):
        if path.exists():
            raise Conflict(f"{path} exists; choose another name")
    key = Ed25519PrivateKey.generate()
    secret = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    shown = key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo)
    for path, data, mode in ((private, secret, 0o600), (public, shown, 0o644)):
        with file_errors("write", path):
            path.touch(mode, exist_ok=False)
            path.write_bytes(data)
    return private, public, fingerprint(key.public_key())


def signing_key(path: Path) -> Ed25519PrivateKey:
    try:
        key = pem.load_pem_private_key(read_text(path).encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise Invalid(f"{path} is not an unencrypted Ed25519 private key; give the .key file")
    return key


def trusted_key(path: Path) -> Ed25519PublicKey:
    try:
        key = pem.load_pem_public_key(read_text(path).encode())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise Invalid(f"{path} is not an Ed25519 public key; give the .pub file")
    return key

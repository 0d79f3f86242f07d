"""Attestations and provenance documents (PEP 740)."""

from contextlib import suppress
from importlib.util import find_spec
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from cryptography import x509
from msgspec import Meta, Struct
from packaging.utils import parse_sdist_filename, parse_wheel_filename

from wheelgate.core.errors import Invalid, StorageError
from wheelgate.core.names import printable
from wheelgate.core.units import MIB, Size

MAX_PROVENANCE = Size(MIB)
T = TypeVar("T")
_FEW = Meta(min_length=1, max_length=16)
# Extensions of Sigstore's certificates.
_ISSUER, _REPOSITORY, _WORKFLOW = (f"1.3.6.1.4.1.57264.1.{number}" for number in (8, 12, 18))


class _Material(Struct):
    certificate: bytes
    transparency_entries: Annotated[list[dict[str, Any]], _FEW]


class _Envelope(Struct):
    statement: bytes
    signature: bytes


class Attestation(Struct):
    """A signed statement about one file."""

    version: Literal[1]
    verification_material: _Material
    envelope: _Envelope


class _Subject(Struct):
    name: str
    digest: dict[str, str]


class _Statement(Struct):
    subject: Annotated[list[_Subject], Meta(min_length=1, max_length=1)]


class _Bundle(Struct):
    publisher: dict[str, Any]
    attestations: Annotated[list[Attestation], _FEW]


class _Provenance(Struct):
    version: Literal[1]
    attestation_bundles: Annotated[list[_Bundle], _FEW]


def _decode(data: bytes, kind: type[T], what: str) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"{what} cannot be read: {error}") from error


def provenance_of_upload(field: bytes, filename: str, sha256: str) -> bytes | None:
    """The document for an upload's `attestations`, or None if it has none. Blocks."""
    given = _decode(field, list[Attestation], "The form's attestations")
    if not given:
        return None
    bundles: dict[bytes, _Bundle] = {}
    for attestation in given:
        publisher = _publisher(attestation)
        bundle = bundles.setdefault(msgspec.json.encode(publisher), _Bundle(publisher, []))
        bundle.attestations.append(attestation)
    document = msgspec.json.encode(_Provenance(1, list(bundles.values())))
    check = verified_signers if find_spec("pypi_attestations") else attestations_of
    check(document, filename, sha256)
    return document


def attestations_of(document: bytes, filename: str, sha256: str) -> list[Attestation]:
    """Raises Invalid unless each names this file and its hash. Checks no signature."""
    bundles = _decode(document, _Provenance, f"The provenance of {filename}").attestation_bundles
    found = [attestation for bundle in bundles for attestation in bundle.attestations]
    for each in found:
        (subject,) = _decode(each.envelope.statement, _Statement, "An attestation").subject
        if not _is_same_name(subject.name, filename):
            raise Invalid(f"An attestation is for {subject.name[:255]!r}, not for {filename}")
        if subject.digest.get("sha256", "").lower() != sha256:
            raise Invalid(f"An attestation is for other bytes than those of {filename}")
    return found


def _is_same_name(claimed: str, filename: str) -> bool:
    parse = parse_wheel_filename if filename.endswith(".whl") else parse_sdist_filename
    with suppress(ValueError):
        return parse(claimed) == parse(filename) and claimed[-4:] == filename[-4:]
    return claimed == filename


class _AnySigner:
    """A Sigstore policy that leaves it to the caller to judge who signed."""

    def verify(self, cert: x509.Certificate) -> None:
        return


def verified_signers(document: bytes, filename: str, sha256: str) -> list[str]:
    """Who signed, once every signature is verified offline. Blocks, and needs the extra."""
    import pypi_attestations

    found = attestations_of(document, filename, sha256)
    for each in found:
        try:
            parsed = pypi_attestations.Attestation.model_validate_json(msgspec.json.encode(each))
            file = pypi_attestations.Distribution(name=filename, digest=sha256)
            parsed.verify(_AnySigner(), file, offline=True)
        except OSError as error:
            raise StorageError(f"Sigstore's trust root cannot be used: {error}") from error
        except Exception as error:  # Odd input raises many kinds from the libraries below it.
            reason = printable(" ".join(str(error).split()))[:300]
            raise Invalid(f"An attestation of {filename} does not verify: {reason}") from error
    return sorted(set(map(signer_of, found)))


def signer_of(attestation: Attestation) -> str:
    """The repository or account in the certificate, with the issuer that vouches for it."""
    claims = _claims(attestation)
    who = claims.get(_REPOSITORY, "").lower() or claims.get("name", "")
    return printable(f"{who} by {claims.get(_ISSUER, 'an unnamed issuer')}")


def _claims(attestation: Attestation) -> dict[str, str]:
    claims = {}
    try:
        certificate = x509.load_der_x509_certificate(attestation.verification_material.certificate)
        for extension in certificate.extensions:
            if isinstance(extension.value, x509.SubjectAlternativeName):
                claims["name"] = " ".join(str(name.value) for name in extension.value)
            elif extension.oid.dotted_string in (_ISSUER, _REPOSITORY, _WORKFLOW):
                der = extension.value.public_bytes()  # A tag, a length, and UTF-8.
                start = 2 + (der[1] - 0x80 if der[1] > 0x80 else 0)
                claims[extension.oid.dotted_string] = der[start:].decode()
    except (ValueError, IndexError, x509.DuplicateExtension, x509.InvalidVersion) as error:
        raise Invalid("An attestation's certificate cannot be read") from error
    return claims


def _publisher(attestation: Attestation) -> dict[str, Any]:
    """The trusted publisher as PyPI would describe it, from the certificate."""
    claims = _claims(attestation)
    issuer, url = claims.get(_ISSUER, ""), claims.get(_REPOSITORY, "")
    repository = url.split("/", 3)[-1]
    path = claims.get(_WORKFLOW, "").removeprefix(url).partition("@")[0].lstrip("/")
    if issuer == "https://token.actions.githubusercontent.com":
        return {"kind": "GitHub", "repository": repository, "workflow": path.rpartition("/")[2]}
    if issuer == "https://gitlab.com":
        return {"kind": "GitLab", "repository": repository, "workflow_filepath": path}
    if issuer == "https://accounts.google.com":
        return {"kind": "Google", "email": claims.get("name", "")}
    return {"kind": "OIDC", "claims": {"iss": issuer, "sub": claims.get("name", "")}}

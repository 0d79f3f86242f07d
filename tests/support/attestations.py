"""Attestations of the right shape, which no one has signed."""

import json
from base64 import b64encode
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding

from wheelgate.formats import attestations


def attestation(dist, repository="acme/lib"):
    key, name, day = Ed25519PrivateKey.generate(), x509.Name([]), datetime(2026, 1, 1, tzinfo=UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, day, day)
    for number, text in ((8, "https://ci.example"), (12, f"https://git.example/{repository}")):
        oid = x509.ObjectIdentifier(f"1.3.6.1.4.1.57264.1.{number}")
        der = bytes([12, len(text)]) + text.encode()
        builder = builder.add_extension(x509.UnrecognizedExtension(oid, der), False)
    certificate = b64encode(builder.sign(key, None).public_bytes(Encoding.DER)).decode()
    statement = json.dumps(
        {"subject": [{"name": dist.filename, "digest": {"sha256": dist.sha256}}]}
    )
    return {
        "version": 1,
        "verification_material": {"certificate": certificate, "transparency_entries": [{}]},
        "envelope": {"statement": b64encode(statement.encode()).decode(), "signature": "AAAA"},
    }


def add_attested(upstream, dist, repository="acme/lib", *, about=None, **fields):
    """Returns the provenance that the upstream now serves."""
    bundle = {"publisher": {"kind": "x"}, "attestations": [attestation(about or dist, repository)]}
    path = f"/integrity/{dist.filename}"
    upstream.blobs[path] = json.dumps({"version": 1, "attestation_bundles": [bundle]}).encode()
    upstream.add(dist, provenance=upstream.base + path, **fields)
    return upstream.blobs[path]


def skip_signatures(monkeypatch):
    """Only Sigstore can make a signature that verifies."""

    def signers(*arguments):
        return sorted(set(map(attestations.signer_of, attestations.attestations_of(*arguments))))

    monkeypatch.setattr(attestations, "verified_signers", signers)

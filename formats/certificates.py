"""X.509 certificates: a CA that can vouch for a few host names and no other, and a server's."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from ipaddress import ip_network

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

CA_LIFETIME = timedelta(days=7305)
SERVER_LIFETIME = timedelta(days=820)
"""macOS refuses one of over 825 days."""
_CLOCK_SKEW = timedelta(days=1)
_USES = (
    *("digital_signature", "content_commitment", "key_encipherment", "data_encipherment"),
    *("key_agreement", "key_cert_sign", "crl_sign", "encipher_only", "decipher_only"),
)

Key = ec.EllipticCurvePrivateKey


def new_key() -> Key:
    return ec.generate_private_key(ec.SECP256R1())


def key_pem(key: Key) -> bytes:
    form = serialization.PrivateFormat.PKCS8
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())


def certificate_pem(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(serialization.Encoding.PEM)


def name_constraints(hosts: Sequence[str]) -> x509.NameConstraints:
    """A permitted name covers those beneath it too, such as the one that takes uploads."""
    beneath = [f".{host}" for host in hosts if not any(h.endswith(f".{host}") for h in hosts)]
    addresses = [x509.IPAddress(ip_network(every)) for every in ("0.0.0.0/0", "::/0")]
    return x509.NameConstraints(
        [x509.DNSName(host) for host in sorted(hosts)],
        [*map(x509.DNSName, sorted(beneath)), *addresses],
    )


def authority(key: Key, hosts: Sequence[str]) -> x509.Certificate:
    identifier = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    name = _name(f"wheelgate CA {identifier.digest.hex()[:8]}")
    return (
        _begin(name, name, key, CA_LIFETIME, "key_cert_sign")
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(name_constraints(hosts), critical=True)
        .sign(key, hashes.SHA256())
    )


def for_server(
    key: Key, hosts: Sequence[str], ca: x509.Certificate, ca_key: Key
) -> x509.Certificate:
    issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key())
    return (
        _begin(_name("wheelgate"), ca.subject, key, SERVER_LIFETIME, "digital_signature")
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName(map(x509.DNSName, hosts)), critical=False)
        .add_extension(issuer, critical=False)
        .sign(ca_key, hashes.SHA256())
    )


def names_and_expiry(pem: bytes) -> tuple[list[str], datetime]:
    """Of the first certificate. Raises ValueError if there is none."""
    certificate = x509.load_pem_x509_certificate(pem)
    names = [
        name.lower()
        for extension in certificate.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value.get_values_for_type(x509.DNSName)
    ]
    return names, certificate.not_valid_after_utc


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _begin(
    subject: x509.Name, issuer: x509.Name, key: Key, lifetime: timedelta, use: str
) -> x509.CertificateBuilder:
    now, public = datetime.now(UTC), key.public_key()
    return (
        x509.CertificateBuilder(
            issuer, subject, public, x509.random_serial_number(), now - _CLOCK_SKEW, now + lifetime
        )
        .add_extension(x509.KeyUsage(**{each: each == use for each in _USES}), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
    )

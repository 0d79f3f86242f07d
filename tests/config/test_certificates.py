import ssl

import pytest

from tests.support.programs import Authority
from wheelgate.config.certificates import load_certificate
from wheelgate.core.errors import ConfigError


def load(cert, key=None):
    load_certificate(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), cert, key, "tls_cert")


def test_a_certificate_that_cannot_be_loaded_names_the_cause(tmp_path):
    authority = Authority(tmp_path)
    cert, text = authority.cert_file, authority.cert_file.read_text()
    cert.write_text(text, "utf-8-sig", newline="\r\n")
    load(cert)
    with pytest.raises(ConfigError, match="key values mismatch"):
        load(authority.ca_file, cert)
    with pytest.raises(ConfigError, match="No such file"):
        load(tmp_path / "absent")
    for data in (b"", text.encode("utf-16"), authority.ca_file.read_bytes()):
        cert.write_bytes(data)
        with pytest.raises(ConfigError, match=r"cert\.pem must hold a certificate, and also its"):
            load(cert)

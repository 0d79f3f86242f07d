"""Loading the certificate and key that a setting names."""

import ssl
from pathlib import Path

from wheelgate.core.errors import ConfigError


def load_certificate(context: ssl.SSLContext, cert: Path, key: Path | None, setting: str) -> None:
    try:
        context.load_cert_chain(cert, key, password="")  # Or OpenSSL would ask at the terminal.
    except OSError as error:
        cause = error.strerror
        if isinstance(error, ssl.SSLError) and not error.reason:  # It says only "PEM lib".
            cause = (
                f"{cert} must hold a certificate, and {key or 'also'} its key with no passphrase, "
                "as PEM text in UTF-8"
            )
        raise ConfigError(f"Cannot use {setting}: {cause}") from error

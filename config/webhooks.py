"""The settings of a webhook."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct
from yarl import URL

from wheelgate.config.secrets import read_secret, sources_of
from wheelgate.core.errors import ConfigError
from wheelgate.core.event_kinds import EventKind

_PREFIX = "whsec_"


class Webhook(Struct, frozen=True, kw_only=True):
    """A receiver of events."""

    url: str
    url_file: Path | None = None
    """Where `url` was read from, for one that is a secret."""
    secret: str | None = None
    secret_file: Path | None = None
    secret_env: str | None = None
    events: tuple[EventKind, ...] = ()
    """None named means all."""
    format: Literal["json", "slack"] = "json"


def signing_key(name: str, webhook: Webhook) -> bytes | None:
    """A secret in the form of Standard Webhooks is decoded. Any other is the key itself."""
    if (secret := read_secret(webhook, "secret", f"webhook.{name}")) is None:
        return None
    if not secret.startswith(_PREFIX):
        return secret.encode()
    encoded = secret.removeprefix(_PREFIX)
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise ConfigError(f"The secret for webhook.{name} must have base64 after {_PREFIX}")
    return key


def _is_http(text: str) -> bool:
    try:
        url = URL(text)
    except ValueError:
        return False
    return url.scheme in ("http", "https") and bool(url.raw_host)


def check_webhooks(webhooks: Mapping[str, Webhook]) -> None:
    for name, webhook in webhooks.items():
        if not _is_http(webhook.url):  # It is not repeated, since its path may be a secret.
            raise ConfigError(f"webhook.{name}.url must be an http or https URL")
        sources = sources_of(webhook, "secret")
        if len(sources) > 1:
            raise ConfigError(f"webhook.{name} has both {sources[0]} and {sources[1]}; keep one")
        if not sources and webhook.format == "json":
            raise ConfigError(f"webhook.{name} needs a secret, secret_file or secret_env")
        if webhook.secret is not None:
            signing_key(name, webhook)

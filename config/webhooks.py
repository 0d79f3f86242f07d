"""The settings of a webhook."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct

from wheelgate.core.event_kinds import EventKind


class Webhook(Struct, frozen=True, kw_only=True):
    """A receiver of events."""

    url: str
    secret: str | None = None
    secret_file: Path | None = None
    secret_env: str | None = None
    events: tuple[EventKind, ...] = ()
    format: Literal["json", "slack"] = "json"


def check_webhooks(webhooks: Mapping[str, Webhook]) -> None:
    pass

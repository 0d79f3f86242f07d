"""The `public_names` table: PyPI's own host names, under which the gateway also answers."""

import re
from pathlib import Path

from msgspec import Struct

_HOST = re.compile(r"(?=.{1,253}\Z)(?:(?!-)[a-z0-9-]{1,63}\.)+[a-z][a-z0-9-]{0,62}")


class PublicNames(Struct, frozen=True, kw_only=True):
    """The two names, a certificate for them, and the index that answers."""

    index_host: str
    files_host: str
    cert: Path
    key: Path | None = None
    index: str | None = None

    def __post_init__(self) -> None:
        for host in self.hosts:
            check_host(host)

    @property
    def hosts(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.index_host.lower(), self.files_host.lower())))


def check_host(host: str) -> None:
    if not _HOST.fullmatch(host):
        raise ValueError(f"{host[:260]!r} is not a host name such as upstream.example")

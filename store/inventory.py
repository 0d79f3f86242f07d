"""The blobs that rows refer to, and whether each is as it should be."""

from typing import NamedTuple

from msgspec import Struct, field
from sqlalchemy import Connection

from protocol.errors import StorageError
from store import schema
from store.blobs import Blobs
from store.cached_files import CachedFile
from store.copying import Write, copy
from store.dump import rows_of
from store.hosted import HostedFile


class Users(Struct, gc=False):
    """The rows that refer to one blob."""

    size: int
    rows: list[HostedFile | CachedFile] = field(default_factory=list)

    @property
    def is_precious(self) -> bool:
        """Whether losing it loses more than a download."""
        return any(isinstance(row, HostedFile) or row.pinned for row in self.rows)

    @property
    def label(self) -> str:
        return ", ".join(f"{row.filename} in {row.index_name}" for row in self.rows)


class Inventory(NamedTuple):
    blobs: dict[str, Users]

    def add(self, row: HostedFile | CachedFile) -> None:
        if not (isinstance(row, HostedFile) and row.purged):
            self.blobs.setdefault(row.sha256, Users(row.size)).rows.append(row)


def take(connection: Connection) -> Inventory:
    found = Inventory({})
    for row in rows_of(connection, schema.hosted_files):
        found.add(HostedFile._make(row))
    for row in rows_of(connection, schema.cached_files):
        found.add(CachedFile._make(row))
    return found


async def is_sound(blobs: Blobs, sha256: str, size: int, write: Write | None = None) -> bool:
    """Reads all of it. A store that cannot be asked raises, and so never reads as damage."""
    content = await blobs.open(sha256, size)
    try:
        return content is not None and (await copy(content, write))["sha256"] == sha256
    except StorageError:
        if await blobs.open(sha256, size):
            raise
        return False  # Evicted while it was being read.

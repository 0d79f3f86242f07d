"""The blobs that rows refer to, and whether each is as it should be."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct, field
from sqlalchemy import Connection, select, union

from wheelgate.core.errors import Damaged, StorageError
from wheelgate.store.blobs import references
from wheelgate.store.blobs.copying import Write, copy
from wheelgate.store.blobs.disk import Blobs
from wheelgate.store.blobs.verification import StoredBlob
from wheelgate.store.db import schema
from wheelgate.store.db.dump import Record, rows_of
from wheelgate.store.store import Store
from wheelgate.store.tables.cached_files import CachedFile
from wheelgate.store.tables.hosted import HostedFile


class BlobReferences(Struct, gc=False):
    """The rows that refer to one blob."""

    size: int
    rows: list[HostedFile | CachedFile] = field(default_factory=list)

    @property
    def is_irreplaceable(self) -> bool:
        """Whether losing it loses more than a download."""
        return any(isinstance(row, HostedFile) or row.pinned for row in self.rows)

    @property
    def label(self) -> str:
        return ", ".join(f"{row.filename} in {row.index_name}" for row in self.rows)


class Inventory(NamedTuple):
    """The blobs that rows refer to, by SHA-256."""

    blobs: dict[str, BlobReferences]

    def add(self, row: HostedFile | CachedFile) -> None:
        if not (isinstance(row, HostedFile) and row.purged):
            self.blobs.setdefault(row.sha256, BlobReferences(row.size)).rows.append(row)


def take(connection: Connection) -> Inventory:
    found = Inventory({})
    for row in rows_of(connection, schema.hosted_files):
        found.add(HostedFile._make(row))
    for row in rows_of(connection, schema.cached_files):
        found.add(CachedFile._make(row))
    return found


def of_dump(records: Iterable[Record]) -> Inventory:
    found = Inventory({})
    for table, row in records:
        if table.name == schema.hosted_files.name:
            found.add(HostedFile(**row))
        elif table.name == schema.cached_files.name:
            found.add(CachedFile(**row))
    return found


def following(connection: Connection, after: str, limit: int) -> Inventory:
    """The next so many blobs, in the order of their hashes."""
    found, hosted, cached = Inventory({}), schema.hosted_files, schema.cached_files
    digests = union(
        select(hosted.c.sha256).where(hosted.c.sha256 > after, ~hosted.c.purged),
        select(cached.c.sha256).where(cached.c.sha256 > after),
    )
    wanted = list(connection.scalars(digests.order_by("sha256").limit(limit)))
    for row in connection.execute(select(hosted).where(hosted.c.sha256.in_(wanted))):
        found.add(HostedFile._make(row))
    for row in connection.execute(select(cached).where(cached.c.sha256.in_(wanted))):
        found.add(CachedFile._make(row))
    return found


async def is_sound(blobs: Blobs, sha256: str, size: int, write: Write | None = None) -> bool:
    """Whether the blob is there and has its hash.

    Reads all of it. A store that cannot be asked raises, and so never reads as damage.
    """
    content = await blobs.find(sha256, size)
    if content is None:
        return False
    try:
        if (await copy(content, write))["sha256"] == sha256:
            return True
    except Damaged:
        return False
    except StorageError:
        if await blobs.find(sha256, size):
            raise
        return False  # Evicted while it was being read.
    if isinstance(content, StoredBlob):
        content.mark_damaged()
    return False


async def is_lost(store: Store, sha256: str, size: int) -> bool:
    """Whether a blob that a row refers to is missing or damaged."""
    if await is_sound(store.blobs, sha256, size):
        return False
    # It may have been evicted or purged since the row was read, and even fetched again.
    if await store.db.read(references.unreferenced, [sha256]):
        return False
    return not await is_sound(store.blobs, sha256, size)

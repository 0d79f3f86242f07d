"""Eviction of cached files past the size cap. Hosted and pinned files are never candidates."""

from contextlib import suppress

from sqlalchemy import Connection, select

from wheelgate.core.errors import StorageError
from wheelgate.store.blobs import references
from wheelgate.store.blobs.disk import Blobs
from wheelgate.store.db.schema import cached_files as table
from wheelgate.store.store import Store
from wheelgate.store.tables import cached_files
from wheelgate.store.tables.cached_files import CachedFile

_OLDEST = select(table).where(table.c.pinned == False).order_by(table.c.used_at).limit(100)  # noqa: E712


def evict(connection: Connection, blobs: Blobs, wanted: int) -> int:
    """Drop the least recently used files until so many bytes are freed, and say how many were.

    A transfer under way has its file open, so it finishes whatever happens to the name.
    """
    freed = 0
    while freed < wanted and (oldest := connection.execute(_OLDEST).all()):
        victims = []
        for file in map(CachedFile._make, oldest):
            if freed < wanted:
                victims.append(file)
                freed += file.size
        cached_files.forget(connection, victims)
        references.release(connection, blobs, [file.sha256 for file in victims])
    return freed


def enforce_cap(connection: Connection, blobs: Blobs, cap: int) -> int:
    return evict(connection, blobs, cached_files.total_size(connection) - cap)


async def make_room(store: Store, size: int) -> bool:
    """Whether `size` more bytes fit on the disk, after evicting for them if that can be enough."""

    def evict_if_enough(connection: Connection, wanted: int) -> None:
        if cached_files.total_size(connection) >= wanted:
            evict(connection, store.blobs, wanted)

    shortfall = store.temp_dir.shortfall(size)
    if not shortfall:
        return True
    with suppress(StorageError):
        await store.db.write_nondurable(evict_if_enough, shortfall)
    return not store.temp_dir.shortfall(size)

"""The files of one cached index in the store."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import cast

from sqlalchemy import Connection

from wheelgate.core.counters import Counters
from wheelgate.core.errors import (
    StorageError,
)
from wheelgate.core.model import ANY_KEY, METADATA, Content, File
from wheelgate.core.names import NormalizedName, version_of
from wheelgate.store.blobs import eviction, references
from wheelgate.store.db.database import Database
from wheelgate.store.store import Store
from wheelgate.store.tables import cached_files, summaries
from wheelgate.store.tables.cached_files import CachedFile

_Record = Callable[[Connection], int]
"""Writes a file's row, and says how many bytes that evicted."""


async def _record_all(db: Database, records: list[_Record]) -> list[int]:
    return await db.write_nondurable(lambda connection: [each(connection) for each in records])


class StoredFiles:
    """Opens and saves cached files and their metadata, and evicts to stay within `cap` bytes."""

    def __init__(self, name: str, store: Store, cap: int, counters: Counters) -> None:
        self._name = name
        self._store = store
        self._cap = cap
        self._counters = counters

    def key(self, project: NormalizedName, file: File) -> str:
        return f"{self._name}/{project}/{file.key}/{file.filename}"

    async def open(self, project: NormalizedName, file: File, suffix: str = "") -> Content | None:
        """The cached copy. A row whose blob has gone, or cannot be reached, is a miss."""
        return (await self.open_each(project, file, suffix))[0]

    async def open_each(
        self, project: NormalizedName, file: File, *suffixes: str
    ) -> list[Content | None]:
        """As `open` for each suffix, with one query."""
        names = [file.filename + suffix for suffix in suffixes]
        cached = await self._store.db.read(cached_files.of_project, self._name, project, *names)
        return [await self._open_row(file, cached.get(name)) for name in names]

    async def _open_row(self, file: File, row: CachedFile | None) -> Content | None:
        if row is None or not cached_files.is_cached(file, row):
            return None
        with suppress(StorageError):
            return await self._store.blobs.open(row.sha256, row.size)
        return None

    async def make_room(self, size: int) -> bool:
        return size <= self._cap and await eviction.make_room(self._store, size)

    def row(
        self, project: NormalizedName, file: File, suffix: str, sha256: str, size: int
    ) -> CachedFile:
        filename = file.filename + suffix
        return CachedFile(self._name, project, filename, file.key, sha256, size, time.time())

    async def save(
        self,
        source: Path,
        row: CachedFile,
        summary: str | None,
        validator: tuple[str, str] | None = None,
    ) -> None:
        blobs = self._store.blobs

        def record(connection: Connection) -> int:
            references.ensure(blobs, source, row.sha256)
            if (old := cached_files.save(connection, row)) and old.sha256 != row.sha256:
                references.release(connection, blobs, [old.sha256])
            if validator and row.key == ANY_KEY:
                cached_files.note_validator(connection, row, validator)
            if summary:
                version = version_of(row.filename.removesuffix(METADATA), row.project)
                summaries.note(connection, self._name, row.project, version, summary, False)
            return eviction.enforce_cap(connection, blobs, self._cap)

        await asyncio.to_thread(blobs.put, {row.sha256: source})
        evicted = await self._store.db.grouped(_record_all, cast(_Record, record))
        self._counters["evicted_bytes",] += evicted

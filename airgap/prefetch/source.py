"""The pages and files that a prefetch reads from one index, after ownership and policy."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from wheelgate.core.errors import DiskFull, NotFound
from wheelgate.core.model import METADATA, Content, File, Lookup, Query
from wheelgate.core.names import NormalizedName
from wheelgate.formats.core_metadata import parse_fields
from wheelgate.formats.requirements import Hashes
from wheelgate.formats.source_trees import Sdist, read_sdist
from wheelgate.overlay.blocking import blocked_error, blocking_rule
from wheelgate.overlay.registry import Indexes
from wheelgate.store.blobs.content import as_path
from wheelgate.store.blobs.copying import Progress, copy
from wheelgate.store.blobs.temp_files import disk_errors
from wheelgate.store.db.database import Database
from wheelgate.store.store import Store
from wheelgate.store.tables import cached_files, pins

T = TypeVar("T")
DOWNLOADS = 32


def _evicted(file: File) -> DiskFull:
    return DiskFull(f"{file.filename} was evicted at once; raise max_cache_size")


async def _pin_all(db: Database, wanted: list[tuple[str, NormalizedName, str, str]]) -> list[bool]:
    return await db.write(
        lambda connection: [
            pins.pin(connection, layer, project, filename, [asked_by])
            for layer, project, filename, asked_by in wanted
        ]
    )


class PrefetchSource:
    """An index's pages and files, each fetched at most once.

    Unless `fetching`, the gateway must be offline, and nothing is changed.
    """

    def __init__(
        self, store: Store, indexes: Indexes, index: str, fetching: bool, progress: Progress
    ) -> None:
        self.fetched: list[int] = []
        """The size of each file that had to be downloaded."""
        self.fetching = fetching
        self._index = indexes[index]
        self._indexes = indexes
        self._store = store
        self._progress = progress
        self._started = self._finished = 0
        self._slots = asyncio.Semaphore(DOWNLOADS)
        self._tasks: dict[Hashable, asyncio.Task[Any]] = {}

    async def once(self, key: Hashable, work: Callable[[], Coroutine[None, None, T]]) -> T:
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(work())
        result: T = await asyncio.shield(self._tasks[key])
        return result

    async def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    async def look_up(self, project: NormalizedName, *filenames: str) -> Lookup:
        query = Query(project, filenames, stored_only=not self.fetching)
        found = await self.once(query, lambda: self._index.look_up(query))
        if found.blocked:
            raise blocked_error(project, found.blocked)
        return found

    async def files(self, project: NormalizedName) -> list[File]:
        page = (await self.look_up(project)).page
        if page is None:
            raise self._missing(project)
        return page.files

    async def file(self, project: NormalizedName, filename: str) -> File:
        found = await self.look_up(project, filename)
        for file in found.page.files if found.page else ():
            return file
        if rule := blocking_rule(found, filename):
            raise blocked_error(filename, rule)
        raise self._missing(filename)

    def _missing(self, what: str) -> NotFound:
        where = f"in {self._index.name}" if self.fetching else "cached"
        return NotFound(f"{what} is not {where}")

    async def matches(self, project: NormalizedName, file: File, hashes: Hashes) -> bool:
        """Whether a file has one of the hashes.

        The page's hash is used where it is of that kind, since a download is checked against it.
        """
        known = file.hashes | ({"sha256": file.sha256} if file.sha256 else {})
        if not hashes or hashes & set(known.items()):
            return True
        if not (others := {name for name, _ in hashes} - set(known)):
            return False
        digests = await copy(await self._content(project, file), None, others)
        return any(digests[name] == digest for name, digest in hashes if name in others)

    async def fetch_and_pin(self, project: NormalizedName, file: File, asked_by: str) -> None:
        """Return once the file is stored, and pinned if it is a cached one."""

        async def work() -> None:
            await self._content(project, file)
            await self._pin(project, file, "", asked_by)

        await self.once(("keep", file.layer, project, file.filename, asked_by), work)

    async def pin_metadata(self, project: NormalizedName, file: File, asked_by: str) -> bool:
        """Store and pin a wheel's metadata. False if that is needless, as the wheel is here."""
        cache = self._indexes.cached_files.get(file.layer)
        key, read = ("pinned", file.layer, project), partial(self.pinned, project, file.layer)
        if cache is None or file.filename in await self.once(key, read):
            return False
        if self.fetching:
            async with self._slots:
                await cache.fetch_metadata(project, file)
            await self._pin(project, file, METADATA, asked_by)
        elif not (await cache.stored(project, file, METADATA) or await cache.stored(project, file)):
            raise NotFound(f"the metadata of {file.filename} is not cached")
        return True

    async def pinned(self, project: NormalizedName, layer: str) -> set[str]:
        """The names of a project's pinned files and metadata."""
        rows = await self._store.db.read(cached_files.of_project, layer, project)
        return {name for name, row in rows.items() if row.pinned}

    async def asked_by(self, project: NormalizedName, layer: str, filename: str) -> list[str]:
        return await self._store.db.read(pins.asked_by, layer, project, filename) or ["a bundle"]

    async def _pin(self, project: NormalizedName, file: File, suffix: str, asked_by: str) -> None:
        if self.fetching and file.layer in self._indexes.cached_files:
            pin = file.layer, project, file.filename + suffix, asked_by
            if not await self._store.db.grouped(_pin_all, pin):
                raise _evicted(file)

    async def requires(
        self, project: NormalizedName, file: File, is_wanted: bool
    ) -> tuple[list[str], str | None]:
        """Its Requires-Dist and Requires-Python. `is_wanted` says that a target could use it."""

        async def work() -> tuple[list[str], str | None]:
            if not file.filename.endswith(".whl"):
                sdist = await self.sdist(project, file)
                return sdist.requires, sdist.requires_python
            if file.metadata is None and is_wanted:
                await self._content(project, file)
            metadata = await self._indexes.sources[file.layer].metadata(project, file)
            fields = parse_fields(metadata)
            return fields.get("requires_dist", []), fields.get("requires_python")

        return await self.once(("requires", file.layer, project, file.filename), work)

    async def sdist(self, project: NormalizedName, file: File) -> Sdist:
        def read(path: Path) -> Sdist:
            with disk_errors(), path.open("rb") as archive:
                return read_sdist(archive, file.filename)

        async def work() -> Sdist:
            async with as_path(await self._content(project, file), self._store.temp_dir) as path:
                return await asyncio.to_thread(read, path)

        return await self.once(("sdist", file.layer, project, file.filename), work)

    async def _content(self, project: NormalizedName, file: File) -> Content:
        cache = self._indexes.cached_files.get(file.layer)
        if cache is None:
            return await self._indexes.sources[file.layer].open(project, file)
        content = await cache.stored(project, file)
        if content is None and self.fetching:
            key = "fetch", file.layer, project, file.filename
            await self.once(key, lambda: self._fetch(project, file))
            content = await cache.stored(project, file)
            if content is None:
                raise _evicted(file)
        if content is None:
            raise NotFound(f"{file.filename} is not cached")
        return content

    async def _fetch(self, project: NormalizedName, file: File) -> None:
        cache = self._indexes.cached_files[file.layer]
        self._started += 1
        self._progress(self._finished, self._started)
        try:
            async with self._slots:
                await cache.fetch(project, file)
        except DiskFull as error:
            raise DiskFull(f"{error}; free some disk, unpin, or raise max_cache_size") from error
        finally:
            self._finished += 1
            self._progress(self._finished, self._started)
        content = await cache.stored(project, file)
        self.fetched.append((content.size or 0) if content else 0)

"""The bytes of a cached index's files: held ones from the store, others through a fill."""

import asyncio
import hashlib
import logging
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace
from sqlalchemy import Connection

from wheelgate.core.counters import Counters
from wheelgate.core.errors import (
    DiskFull,
    Invalid,
    NotFound,
    StorageError,
    TooLarge,
    UpstreamError,
    Vanished,
    WheelgateError,
)
from wheelgate.core.model import ANY_KEY, METADATA, Content, File, Streamed, best_hash
from wheelgate.core.names import NormalizedName
from wheelgate.core.single_flight import SingleFlight
from wheelgate.formats.archives import MAX_METADATA, read_metadata
from wheelgate.formats.core_metadata import parse_fields, summary_of
from wheelgate.store.blobs import eviction, references
from wheelgate.store.blobs.content import as_path, chunks_of, read_whole
from wheelgate.store.blobs.temp_files import TempFile, disk_errors
from wheelgate.store.store import Store
from wheelgate.store.tables import cached_files, pages
from wheelgate.store.tables.cached_files import CachedFile
from wheelgate.upstream.files.download import Download
from wheelgate.upstream.files.hashless import HashlessFiles
from wheelgate.upstream.files.shared_download import SharedDownload
from wheelgate.upstream.http.client import Client
from wheelgate.upstream.pages.cache import PageCache

log = logging.getLogger(__name__)
MAX_FILLS = 256


class WrongSize(Vanished):
    """No file of the size that was promised exists. Like one that has gone, look it up again."""


class CachedFiles:
    def __init__(
        self,
        name: str,
        store: Store,
        client: Client,
        cache: PageCache,
        cap: int,
        counters: Counters,
    ) -> None:
        self.hashless = HashlessFiles(name, store, client, cache, self._keep_download)
        self._pages = cache
        self._name = name
        self._store = store
        self._client = client
        self._cap = cap
        self._counters = counters
        self._fills: dict[str, SharedDownload] = {}
        self._running: SingleFlight[None] = SingleFlight()
        self._starting: SingleFlight[SharedDownload | Content] = SingleFlight()
        self._metadata: SingleFlight[bytes] = SingleFlight()
        self._unsaved: dict[str, bytes] = {}
        self._slots = asyncio.Semaphore(MAX_FILLS)

    async def open(self, project: NormalizedName, file: File) -> Content:
        if stored := await self.stored(project, file):
            await self._correct_size(project, file, stored.size)
            return stored
        if file.size is None:
            found = await self._begin(project, file)
            if not isinstance(found, SharedDownload):
                return found
            await found.begun()
            return Streamed(found.size, found.read)
        # Nothing is fetched until a byte is read, so HEAD costs no download.
        return Streamed(file.size, partial(self._read, project, file))

    async def stored(self, project: NormalizedName, file: File, suffix: str = "") -> Content | None:
        """A row whose blob has gone, or cannot be reached, is a miss."""
        filename = file.filename + suffix
        held = await self._store.db.read(cached_files.of_project, self._name, project, filename)
        row = held.get(filename)
        if row is None or not cached_files.is_cached(file, row):
            return None
        with suppress(StorageError):
            return await self._store.blobs.open(row.sha256, row.size)
        return None

    async def fetch(self, project: NormalizedName, file: File) -> None:
        """Return once the file is held."""
        key = self._key(project, file)
        if not await self.stored(project, file):
            await self._begin(project, file)
            await self._running.wait_for(key)
            if not await self.stored(project, file):
                raise DiskFull(f"There is no room to keep {file.filename}")

    async def metadata(self, project: NormalizedName, file: File) -> bytes:
        work = partial(self._get_metadata, project, file)
        return await self._metadata.share(self._key(project, file), work)

    async def close(self, patience: float) -> None:
        await asyncio.gather(self._running.finish(patience), self._metadata.finish(patience))

    def _key(self, project: NormalizedName, file: File) -> str:
        return f"{self._name}/{project}/{file.key}/{file.filename}"

    async def _read(
        self, project: NormalizedName, file: File, start: int, stop: int | None
    ) -> AsyncGenerator[bytes, None]:
        found = await self._begin(project, file)

        async def check_size() -> None:
            """A reader who names a stop has been told the page's size, and may have sent it on."""
            if stop is not None and found.size != file.size:
                await self._running.wait_for(self._key(project, file))
                raise WrongSize(f"{file.filename} does not have the size that its page gave")

        if isinstance(found, SharedDownload):
            await found.begun()
            await check_size()
            yield b""
        source = (
            found.read(start, stop)
            if isinstance(found, SharedDownload)
            else chunks_of(found, start, stop)
        )
        async with aclosing(source) as chunks:
            async for chunk in chunks:
                await check_size()
                yield chunk
        await check_size()

    async def _correct_size(self, project: NormalizedName, file: File, size: int | None) -> None:
        """`size` is that of bytes which have the right hash."""
        if file.key != ANY_KEY and None not in (size, file.size) and size != file.size:
            log.warning("%s has %s bytes, though its page says %s", file.filename, size, file.size)
            await self._pages.amend(project, file, lambda f: replace(f, size=size, corrected=True))

    async def _begin(self, project: NormalizedName, file: File) -> SharedDownload | Content:
        key = self._key(project, file)
        return self._fills.get(key) or await self._starting.share(
            key, partial(self._start, project, file)
        )

    async def _start(self, project: NormalizedName, file: File) -> SharedDownload | Content:
        key = self._key(project, file)
        new_link = partial(self._pages.new_link, project, file)
        download = Download(
            self._client, file.filename, file.url, file.hashes, file.size, new_link=new_link
        )
        scratch_file = None
        if await self._make_room(file.size or 0):
            with suppress(StorageError):
                scratch_file = self._store.temp_dir.shared(key)
        fill = SharedDownload(download, scratch_file)
        # Checked after the partial file is open, so a fill that has just ended is not repeated.
        if stored := await self.stored(project, file):
            if scratch_file and not scratch_file.size and scratch_file.try_lock():
                scratch_file.discard()
            return stored
        self._counters["cache_misses", "file"] += 1
        if scratch_file:
            self._fills[key] = fill
            self._running.start(key, partial(self._run, project, file, fill))
        return fill

    async def _make_room(self, size: int) -> bool:
        return size <= self._cap and await eviction.make_room(self._store, size)

    async def _run(self, project: NormalizedName, file: File, fill: SharedDownload) -> None:
        async def is_stored(size: int) -> bool:
            stored = await self.stored(project, file)
            return stored is not None and stored.size == size

        try:
            async with self._slots:
                await fill.run(is_stored, partial(self._keep_download, project, file))
        except WheelgateError as error:
            log.warning("Could not fetch and keep %s for %s: %s", file.filename, self._name, error)
            raise
        finally:
            del self._fills[self._key(project, file)]

    async def _keep_download(
        self, project: NormalizedName, file: File, written: TempFile, download: Download
    ) -> None:
        size = download.digests.size
        self._counters["upstream_bytes", self._name] += size
        await self._correct_size(project, file, size)
        row = self._row(project, file, "", download.digests["sha256"], size)
        await self._keep(written.path, row, None, download.validator)

    def _row(
        self, project: NormalizedName, file: File, suffix: str, sha256: str, size: int
    ) -> CachedFile:
        filename = file.filename + suffix
        return CachedFile(self._name, project, filename, file.key, sha256, size, time.time())

    async def _keep(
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
                pages.note_summary(connection, self._name, row.project, summary)
            return eviction.enforce_cap(connection, blobs, self._cap)

        await asyncio.to_thread(blobs.put, {row.sha256: source})
        self._counters["evicted_bytes",] += await self._store.db.write_nondurable(record)

    async def _get_metadata(self, project: NormalizedName, file: File) -> bytes:
        key = self._key(project, file) + METADATA
        if key in self._unsaved:
            return self._unsaved[key]
        if stored := await self.stored(project, file, METADATA):
            with suppress(StorageError):
                body = await read_whole(stored, MAX_METADATA, file.filename + METADATA)
                if _is_promised(file, body):
                    return body
        body = await self._find_metadata(project, file)
        self._unsaved[key] = body
        self._running.start(key, partial(self._keep_metadata, project, file, body))
        return body

    async def _find_metadata(self, project: NormalizedName, file: File) -> bytes:
        inside = None
        if file.filename.endswith(".whl") and await self.stored(project, file):
            with suppress(UpstreamError):  # A held wheel needs no upstream, which may be down.
                inside = await self._extract_metadata(project, file)
        if inside and _is_promised(file, inside):
            return inside
        self._counters["cache_misses", "metadata"] += 1
        if body := await self._download_metadata(project, file):
            return body
        body = inside or await self._extract_metadata(project, file)
        if not _is_promised(file, body):
            message = f"The metadata in {file.filename} is not what its page promises"
            if file.key == ANY_KEY or not body:
                raise UpstreamError(message)
            log.warning("%s; the file has the right hash, so the page is corrected", message)
            hashes = {"sha256": hashlib.sha256(body).hexdigest()}
            await self._pages.amend(
                project, file, lambda each: replace(each, metadata=hashes, corrected=True)
            )
        return body

    async def _download_metadata(self, project: NormalizedName, file: File) -> bytes | None:
        """None if the upstream has no sound copy."""
        if file.metadata is None or self._client.offline:
            return None

        async def new_link() -> str | None:
            url = await self._pages.new_link(project, file) if "?" in file.url else None
            return url and _metadata_url(url)

        url, filename = _metadata_url(file.url), file.filename + METADATA
        download = Download(self._client, filename, url, file.metadata, None, new_link=new_link)
        try:
            content = Streamed(None, lambda *_: download.chunks())
            body = await read_whole(content, MAX_METADATA, filename)
        except (UpstreamError, TooLarge) as error:
            log.info("Taking the metadata from %s itself: %s", file.filename, error)
            return None
        is_sound = best_hash(file.metadata) or {"name", "version"} <= parse_fields(body).keys()
        return body if is_sound else None

    async def _extract_metadata(self, project: NormalizedName, file: File) -> bytes:
        if not file.filename.endswith(".whl") and file.metadata is None:
            raise NotFound(f"{file.filename} has no separate metadata")

        def extract(path: Path) -> bytes:
            with disk_errors(), path.open("rb") as archive:
                return read_metadata(archive, file.filename) or b""

        async with as_path(await self.open(project, file), self._store.temp_dir) as path:
            try:
                body = await asyncio.to_thread(extract, path)
            except Invalid as error:
                raise UpstreamError(str(error)) from error
        return body

    async def _keep_metadata(self, project: NormalizedName, file: File, body: bytes) -> None:
        """Behind the answer, which need not wait for a sync to disk."""
        row = self._row(project, file, METADATA, hashlib.sha256(body).hexdigest(), len(body))
        try:
            if await self._make_room(len(body)):
                with self._store.temp_dir.new() as written:
                    written.append(body)
                    await self._keep(written.path, row, summary_of(parse_fields(body)))
        finally:
            del self._unsaved[self._key(project, file) + METADATA]


def _metadata_url(url: str) -> str:
    path, mark, query = url.partition("?")
    return path + METADATA + mark + query


def _is_promised(file: File, metadata: bytes) -> bool:
    promised = file.metadata or {}
    name = best_hash(promised)
    return name is None or hashlib.new(name, metadata).hexdigest() == promised[name]

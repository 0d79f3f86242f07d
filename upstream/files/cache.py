"""The file cache of a cached index."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from functools import partial

from cachetools import TTLCache
from msgspec.structs import replace

from wheelgate.core.counters import Counters
from wheelgate.core.errors import (
    DiskFull,
    Offline,
    StorageError,
    Vanished,
    WheelgateError,
)
from wheelgate.core.model import ANY_KEY, Content, File, Streamed
from wheelgate.core.names import NormalizedName
from wheelgate.core.single_flight import SingleFlight
from wheelgate.store.blobs.content import chunks_of
from wheelgate.store.blobs.temp_files import TempFile
from wheelgate.store.store import Store
from wheelgate.upstream.files.download import Download
from wheelgate.upstream.files.hashless import HashlessFiles
from wheelgate.upstream.files.metadata import MetadataCache
from wheelgate.upstream.files.meter import Meter
from wheelgate.upstream.files.ranges import NoRange, RangeReader
from wheelgate.upstream.files.shared_download import SharedDownload
from wheelgate.upstream.files.stored import StoredFiles
from wheelgate.upstream.http.client import Client
from wheelgate.upstream.pages.cache import PageCache

log = logging.getLogger(__name__)
MAX_DOWNLOADS = 256
SIZE_REMEMBERED_FOR = 60.0


class WrongSize(Vanished):
    """A file is not the size that its page gave. As for one that has gone, look it up again."""


class CachedFiles:
    """Serves a cached index's files: from the store, or else through a shared download."""

    def __init__(
        self,
        name: str,
        store: Store,
        client: Client,
        cache: PageCache,
        cap: int,
        counters: Counters,
    ) -> None:
        self.hashless = HashlessFiles(name, store, client, cache, self._keep_replacement)
        self._pages = cache
        self._name = name
        self._store = store
        self._client = client
        self._stored = StoredFiles(name, store, cap, counters)
        self._meter = Meter(name, counters, cache.health)
        self._downloads: dict[str, SharedDownload] = {}
        self._running: SingleFlight[None] = SingleFlight()
        self._starting: SingleFlight[SharedDownload | Content] = SingleFlight()
        self._metadata = MetadataCache(
            self._stored, store.temp_dir, client, cache, self.open, self._ranges, counters
        )
        self._sizes: TTLCache[str, int] = TTLCache(4096, SIZE_REMEMBERED_FOR)
        self._awaited: set[str] = set()
        self._slots = asyncio.Semaphore(MAX_DOWNLOADS)

    async def open(self, project: NormalizedName, file: File) -> Content:
        if stored := await self.stored(project, file):
            await self._correct_size(project, file, stored.size)
            return stored
        self._refuse_if_offline(file)
        if file.size is None:
            found = await self._begin(project, file)
            if not isinstance(found, SharedDownload):
                return found
            self._note_client(project, file)
            await found.wait_for_start()
            return Streamed(found.size, found.read)
        # Nothing is fetched until a byte is read, so HEAD costs no download.
        return Streamed(file.size, partial(self._read, project, file))

    async def open_for_parts(self, project: NormalizedName, file: File) -> Content:
        """As `open`, for a HEAD or a range. A part of a cold file is passed on unchecked."""
        if stored := await self.stored(project, file):
            await self._correct_size(project, file, stored.size)
            return stored
        self._refuse_if_offline(file)
        key = self._stored.key(project, file)
        size = file.size or self._sizes.get(key)
        if size is None and (size := await self._ranges(project, file).size()):
            self._sizes[key] = size
        if not size:
            return await self.open(project, file)
        return Streamed(size, partial(self._read_part, project, replace(file, size=size)))

    def awaited_downloads(self) -> int:
        """How many of the downloads under way a client has asked for."""
        return len(self._awaited)

    async def stored(self, project: NormalizedName, file: File, suffix: str = "") -> Content | None:
        """The cached copy, if there is one. Nothing is downloaded."""
        return await self._stored.open(project, file, suffix)

    async def fetch(self, project: NormalizedName, file: File) -> None:
        """Return once the file is cached."""
        key = self._stored.key(project, file)
        if not await self.stored(project, file):
            await self._begin(project, file)
            await self._running.wait_for(key)
            if not await self.stored(project, file):
                raise DiskFull(f"There is no room to keep {file.filename}")

    async def metadata(self, project: NormalizedName, file: File) -> bytes:
        with self._meter.noting_failure():
            return await self._metadata.get(project, file)

    async def fetch_metadata(self, project: NormalizedName, file: File) -> None:
        """Return once the metadata is cached, if there is room for it."""
        await self._metadata.keep(project, file)

    async def metadata_before_file(self, project: NormalizedName, file: File) -> bytes:
        """For a client that will download the file next, which can then spare the ranged reads."""
        with self._meter.noting_failure():
            return await self._metadata.get(project, file, is_wanted=True)

    async def cheap_metadata(self, project: NormalizedName, file: File) -> bytes | None:
        """None where it would take the download of a file that is larger than a ranged read."""
        return await self._metadata.get_cheaply(project, file)

    async def close(self, timeout: float) -> None:
        await asyncio.gather(self._running.finish(timeout), self._metadata.close(timeout))

    def _refuse_if_offline(self, file: File) -> None:
        """For a file that is listed though its bytes are not here."""
        if self._client.offline:
            raise Offline(f"The gateway is offline and has not cached {file.filename}")

    def _ranges(self, project: NormalizedName, file: File) -> RangeReader:
        new_link = partial(self._pages.new_link, project, file)
        return RangeReader(self._client, file, new_link, self._meter.received)

    def _note_client(self, project: NormalizedName, file: File) -> None:
        if (key := self._stored.key(project, file)) in self._downloads:
            self._awaited.add(key)

    async def _read_part(
        self, project: NormalizedName, file: File, start: int, stop: int | None
    ) -> AsyncGenerator[bytes, None]:
        if stop is not None and stop - start != file.size:
            with suppress(NoRange):
                async with aclosing(self._ranges(project, file).chunks(start, stop)) as chunks:
                    async for chunk in chunks:
                        yield chunk
                return
            self._sizes.pop(self._stored.key(project, file), None)
        async with aclosing(self._read(project, file, start, stop)) as chunks:
            async for chunk in chunks:
                yield chunk

    async def _read(
        self, project: NormalizedName, file: File, start: int, stop: int | None
    ) -> AsyncGenerator[bytes, None]:
        found = await self._begin(project, file)
        self._note_client(project, file)

        async def check_size() -> None:
            """A reader who names a stop has been told the page's size, and may have sent it on."""
            if stop is not None and found.size != file.size:
                await self._running.wait_for(self._stored.key(project, file))
                raise WrongSize(f"{file.filename} does not have the size that its page gave")

        if isinstance(found, SharedDownload):
            await found.wait_for_start()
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
        key = self._stored.key(project, file)
        return self._downloads.get(key) or await self._starting.share(
            key, partial(self._start, project, file)
        )

    async def _start(self, project: NormalizedName, file: File) -> SharedDownload | Content:
        key = self._stored.key(project, file)
        new_link = partial(self._pages.new_link, project, file)
        download = Download(
            self._client,
            file.filename,
            file.url,
            file.hashes,
            file.size,
            new_link=new_link,
            meter=self._meter,
        )
        temp_file = None
        if await self._stored.make_room(file.size or 0):
            with suppress(StorageError):
                temp_file = self._store.temp_dir.shared(key)
        shared = SharedDownload(download, temp_file)
        # Checked after the temporary file is open, so as not to repeat a download that just ended.
        if stored := await self.stored(project, file):
            if temp_file and not temp_file.size and temp_file.try_lock():
                temp_file.discard()
            return stored
        if temp_file:
            self._downloads[key] = shared
            self._running.start(key, partial(self._run, project, file, shared))
        return shared

    async def _run(self, project: NormalizedName, file: File, shared: SharedDownload) -> None:
        async def is_stored(size: int) -> bool:
            stored = await self.stored(project, file)
            return stored is not None and stored.size == size

        try:
            async with self._slots:
                await shared.run(is_stored, partial(self._keep_download, project, file))
        except WheelgateError as error:
            log.warning("Could not fetch and keep %s for %s: %s", file.filename, self._name, error)
            raise
        finally:
            self._awaited.discard(self._stored.key(project, file))
            del self._downloads[self._stored.key(project, file)]

    async def _keep_replacement(
        self, project: NormalizedName, file: File, written: TempFile, download: Download
    ) -> None:
        self._meter.received(download.digests.size)
        await self._keep_download(project, file, written, download)

    async def _keep_download(
        self, project: NormalizedName, file: File, written: TempFile, download: Download
    ) -> None:
        size = download.digests.size
        await self._correct_size(project, file, size)
        row = self._stored.row(project, file, "", download.digests["sha256"], size)
        await self._stored.save(written.path, row, None, download.validator)
        await self._metadata.confirm(project, file)

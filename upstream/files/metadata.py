"""The cache of core metadata files (PEP 658) for a cached index."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from wheelgate.core.counters import Counters
from wheelgate.core.errors import (
    Invalid,
    NotFound,
    StorageError,
    TooLarge,
    UpstreamError,
    WheelgateError,
)
from wheelgate.core.model import ANY_KEY, METADATA, Content, File, Streamed, best_hash
from wheelgate.core.names import NormalizedName
from wheelgate.core.single_flight import SingleFlight
from wheelgate.core.units import KIB, MIB
from wheelgate.formats.archives import MAX_METADATA
from wheelgate.formats.core_metadata import parse_fields, summary_of
from wheelgate.store.blobs.content import read_whole
from wheelgate.store.blobs.metadata import metadata_of_content
from wheelgate.store.blobs.temp_files import TempDir
from wheelgate.upstream.files.download import Download
from wheelgate.upstream.files.ranges import NoRange, RangeReader
from wheelgate.upstream.files.stored import StoredFiles
from wheelgate.upstream.http.client import Client
from wheelgate.upstream.pages.cache import PageCache

log = logging.getLogger(__name__)
SMALL_WHEEL = 48 * KIB
"""Up to this size, the whole wheel costs less than ranges of it."""
LULL = 0.1
LONGEST_UNSAVED = 3.0
"""Storing costs as much as fetching, so in a burst of ranged reads it waits, up to this long."""
MOST_UNSAVED = 16 * MIB
RANGES_RETRIED_AFTER = 60.0
ALWAYS_BY_RANGE = 4 * MIB
"""Some proxies serve ranges only of what they hold, so for a larger wheel we ask every time."""


class MetadataCache:
    """Gets a file's metadata from the store, from the upstream, or out of the file itself.

    What comes from ranges of a wheel is unverified until `confirm` has seen the whole.
    """

    def __init__(
        self,
        stored: StoredFiles,
        temp_dir: TempDir,
        client: Client,
        pages: PageCache,
        open_file: Callable[[NormalizedName, File], Awaitable[Content]],
        ranges: Callable[[NormalizedName, File], RangeReader],
        counters: Counters,
    ) -> None:
        self._stored = stored
        self._temp_dir = temp_dir
        self._client = client
        self._pages = pages
        self._open_file = open_file
        self._counters = counters
        self._ranges = ranges
        self._no_ranges_until = 0.0
        self._ranges_read_at = -LULL
        self._closing = asyncio.Event()
        self._getting: SingleFlight[bytes | None] = SingleFlight()
        self._extracting: SingleFlight[bytes] = SingleFlight()
        self._saving: SingleFlight[None] = SingleFlight()
        self._unsaved: dict[str, bytes] = {}

    async def get(self, project: NormalizedName, file: File, is_wanted: bool = False) -> bytes:
        """`is_wanted` says that the client will download the file too."""
        key = self._stored.key(project, file)
        body = await self._getting.share(key, partial(self._get, project, file, is_wanted))
        if body is not None:
            return body
        return await self._extracting.share(key, partial(self._from_whole_file, project, file))

    async def get_cheaply(self, project: NormalizedName, file: File) -> bytes | None:
        """None if only a download of the whole file can tell, and the file is not small."""
        work = partial(self._get, project, file)
        return await self._getting.share(self._stored.key(project, file), work)

    async def keep(self, project: NormalizedName, file: File) -> None:
        """Return once the metadata is stored, if there is room for it."""
        await self.get(project, file)
        await self._saving.wait_for(self._stored.key(project, file))

    async def confirm(self, project: NormalizedName, file: File) -> None:
        """Replace stored metadata that no hash vouches for, if the cached wheel disagrees.

        Called after either is stored, so the later of the two finds both, in any process.
        """
        if not file.filename.endswith(".whl") or best_hash(file.metadata or {}):
            return
        try:
            held = self._unsaved.get(self._stored.key(project, file))
            wheel, stored = await self._stored.open_each(project, file, "", METADATA)
            if not wheel or not (held := held or await _read(stored)):
                return
            body = await metadata_of_content(wheel, file.filename, self._temp_dir)
            if body != held:
                log.warning("The metadata served for %s was not the wheel's own", file.filename)
                if file.key != ANY_KEY:
                    await self._correct_page(project, file, body)
                await self._store(project, file, body)
        except WheelgateError as error:
            log.warning("Could not check the metadata of %s: %s", file.filename, error)

    async def close(self, timeout: float) -> None:
        self._closing.set()
        flights = (self._saving, self._getting, self._extracting)
        await asyncio.gather(*(each.finish(timeout) for each in flights))

    async def _get(
        self, project: NormalizedName, file: File, is_wanted: bool = False
    ) -> bytes | None:
        key = self._stored.key(project, file)
        if (body := self._unsaved.get(key)) and _matches_page(file, body):
            return body
        whole, stored = await self._stored.open_each(project, file, "", METADATA)
        if (body := await _read(stored)) is not None and _matches_page(file, body):
            return body
        if key in self._extracting:
            return None
        is_wheel = file.filename.endswith(".whl")
        is_cached = is_wheel and whole is not None
        if is_cached:
            with suppress(UpstreamError):  # A cached wheel needs no upstream, which may be down.
                if _matches_page(file, body := await self._extract(project, file)):
                    return self._keep(project, file, body, is_verified=True)
        body = await self._fetch(project, file, is_cached, is_wanted)
        self._counters["cache_misses", "metadata"] += 1
        return body

    async def _fetch(
        self, project: NormalizedName, file: File, is_cached: bool, is_wanted: bool
    ) -> bytes | None:
        if body := await self._download(project, file):
            return self._keep(project, file, body, is_verified=False)
        if is_cached or (file.size is not None and file.size <= SMALL_WHEEL):
            return await self._from_whole_file(project, file)
        if is_wanted:
            size = file.size or (await self._open_file(project, file)).size
            if size and size <= ALWAYS_BY_RANGE:
                return None
        if file.filename.endswith(".whl") and (body := await self._from_ranges(project, file)):
            return self._keep(project, file, body, is_verified=False)
        return None

    async def _from_ranges(self, project: NormalizedName, file: File) -> bytes | None:
        is_large = file.size is None or file.size > ALWAYS_BY_RANGE
        if time.monotonic() < self._no_ranges_until and not is_large:
            return None
        try:
            body = await self._ranges(project, file).wheel_metadata()
        except NoRange as error:
            if error.is_ignored:
                self._no_ranges_until = time.monotonic() + RANGES_RETRIED_AFTER
            return None
        self._no_ranges_until, self._ranges_read_at = 0.0, time.monotonic()
        return body if _matches_page(file, body) else None

    async def _from_whole_file(self, project: NormalizedName, file: File) -> bytes:
        body = await self._extract(project, file)
        if not _matches_page(file, body):
            message = f"The metadata in {file.filename} is not what its page promises"
            if file.key == ANY_KEY or not body:
                raise UpstreamError(message)
            log.warning("%s; the file has the right hash, so the page is corrected", message)
            await self._correct_page(project, file, body)
        return self._keep(project, file, body, is_verified=True)

    async def _correct_page(self, project: NormalizedName, file: File, body: bytes) -> None:
        """With its hash on the page, no process serves any other metadata for the file."""
        hashes = {"sha256": hashlib.sha256(body).hexdigest()}
        await self._pages.amend(
            project, file, lambda each: replace(each, metadata=hashes, corrected=True)
        )

    async def _download(self, project: NormalizedName, file: File) -> bytes | None:
        """The upstream's own metadata file, or None if it has no valid one."""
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
        is_valid = best_hash(file.metadata) or {"name", "version"} <= parse_fields(body).keys()
        return body if is_valid else None

    async def _extract(self, project: NormalizedName, file: File) -> bytes:
        if not file.filename.endswith(".whl") and file.metadata is None:
            raise NotFound(f"{file.filename} has no separate metadata")

        content = await self._open_file(project, file)
        try:
            return await metadata_of_content(content, file.filename, self._temp_dir)
        except Invalid as error:
            raise UpstreamError(str(error)) from error

    def _keep(self, project: NormalizedName, file: File, body: bytes, is_verified: bool) -> bytes:
        """Store it in the background, so that the response need not wait for a sync to disk."""
        key = self._stored.key(project, file)

        async def save() -> None:
            try:
                await self._wait_for_lull()
                await self._store(project, file, body)
            finally:
                del self._unsaved[key]
            if not is_verified:
                await self.confirm(project, file)

        if key not in self._saving:
            self._unsaved[key] = body
            self._saving.start(key, save)
        return body

    async def _wait_for_lull(self) -> None:
        deadline = time.monotonic() + LONGEST_UNSAVED
        while (pause := min(self._ranges_read_at + LULL, deadline) - time.monotonic()) > 0:
            if sum(map(len, self._unsaved.values())) > MOST_UNSAVED:
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(pause + LULL):
                    await self._closing.wait()
                return

    async def _store(self, project: NormalizedName, file: File, body: bytes) -> None:
        row = self._stored.row(project, file, METADATA, hashlib.sha256(body).hexdigest(), len(body))
        if await self._stored.make_room(len(body)):
            with self._temp_dir.new() as written:
                written.append(body)
                await self._stored.save(written.path, row, summary_of(parse_fields(body)))


async def _read(stored: Content | None) -> bytes | None:
    with suppress(StorageError):
        return await read_whole(stored, MAX_METADATA, "Stored metadata") if stored else None
    return None


def _metadata_url(url: str) -> str:
    path, mark, query = url.partition("?")
    return path + METADATA + mark + query


def _matches_page(file: File, metadata: bytes) -> bool:
    promised = file.metadata or {}
    name = best_hash(promised)
    return name is None or hashlib.new(name, metadata).hexdigest() == promised[name]

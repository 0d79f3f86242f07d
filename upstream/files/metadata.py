"""The cache of core metadata files (PEP 658) for a cached index."""

import asyncio
import hashlib
import logging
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
)
from wheelgate.core.model import ANY_KEY, METADATA, Content, File, Streamed, best_hash
from wheelgate.core.names import NormalizedName
from wheelgate.core.single_flight import SingleFlight
from wheelgate.formats.archives import MAX_METADATA
from wheelgate.formats.core_metadata import parse_fields, summary_of
from wheelgate.store.blobs.content import read_whole
from wheelgate.store.blobs.metadata import metadata_of_content
from wheelgate.store.blobs.temp_files import TempDir
from wheelgate.upstream.files.download import Download
from wheelgate.upstream.files.stored import StoredFiles
from wheelgate.upstream.http.client import Client
from wheelgate.upstream.pages.cache import PageCache

log = logging.getLogger(__name__)


class MetadataCache:
    """Gets a file's metadata from the store, from the upstream, or out of the file itself."""

    def __init__(
        self,
        stored: StoredFiles,
        temp_dir: TempDir,
        client: Client,
        pages: PageCache,
        open_file: Callable[[NormalizedName, File], Awaitable[Content]],
        counters: Counters,
    ) -> None:
        self._stored = stored
        self._temp_dir = temp_dir
        self._client = client
        self._pages = pages
        self._open_file = open_file
        self._counters = counters
        self._getting: SingleFlight[bytes] = SingleFlight()
        self._saving: SingleFlight[None] = SingleFlight()
        self._unsaved: dict[str, bytes] = {}

    async def get(self, project: NormalizedName, file: File) -> bytes:
        work = partial(self._get, project, file)
        return await self._getting.share(self._stored.key(project, file), work)

    async def close(self, timeout: float) -> None:
        await asyncio.gather(self._saving.finish(timeout), self._getting.finish(timeout))

    async def _get(self, project: NormalizedName, file: File) -> bytes:
        key = self._stored.key(project, file) + METADATA
        if key in self._unsaved:
            return self._unsaved[key]
        if stored := await self._stored.open(project, file, METADATA):
            with suppress(StorageError):
                body = await read_whole(stored, MAX_METADATA, file.filename + METADATA)
                if _matches_page(file, body):
                    return body
        body = await self._find(project, file)
        self._unsaved[key] = body
        self._saving.start(key, partial(self._save, project, file, body))
        return body

    async def _find(self, project: NormalizedName, file: File) -> bytes:
        inside = None
        if file.filename.endswith(".whl") and await self._stored.open(project, file):
            with suppress(UpstreamError):  # A cached wheel needs no upstream, which may be down.
                inside = await self._extract(project, file)
        if inside and _matches_page(file, inside):
            return inside
        self._counters["cache_misses", "metadata"] += 1
        if body := await self._download(project, file):
            return body
        body = inside or await self._extract(project, file)
        if not _matches_page(file, body):
            message = f"The metadata in {file.filename} is not what its page promises"
            if file.key == ANY_KEY or not body:
                raise UpstreamError(message)
            log.warning("%s; the file has the right hash, so the page is corrected", message)
            hashes = {"sha256": hashlib.sha256(body).hexdigest()}
            await self._pages.amend(
                project, file, lambda each: replace(each, metadata=hashes, corrected=True)
            )
        return body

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

    async def _save(self, project: NormalizedName, file: File, body: bytes) -> None:
        """Runs in the background, so that the response need not wait for a sync to disk."""
        row = self._stored.row(project, file, METADATA, hashlib.sha256(body).hexdigest(), len(body))
        try:
            if await self._stored.make_room(len(body)):
                with self._temp_dir.new() as written:
                    written.append(body)
                    await self._stored.save(written.path, row, summary_of(parse_fields(body)))
        finally:
            del self._unsaved[self._stored.key(project, file) + METADATA]


def _metadata_url(url: str) -> str:
    path, mark, query = url.partition("?")
    return path + METADATA + mark + query


def _matches_page(file: File, metadata: bytes) -> bool:
    promised = file.metadata or {}
    name = best_hash(promised)
    return name is None or hashlib.new(name, metadata).hexdigest() == promised[name]

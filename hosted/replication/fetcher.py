"""Getting the bytes of a batch of an origin's files, from the store or else by download."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from wheelgate.core.errors import DiskFull, Invalid, StorageError, TooLarge, WheelgateError
from wheelgate.core.model import File, OnDisk
from wheelgate.core.names import NormalizedName, printable
from wheelgate.core.times import iso
from wheelgate.core.units import MIB
from wheelgate.formats.core_metadata import parse_fields, summary_of
from wheelgate.hosted.distributions import Distribution, describe
from wheelgate.hosted.replication.origin import Origin
from wheelgate.store.blobs import eviction
from wheelgate.store.blobs.content import as_path
from wheelgate.store.blobs.copying import copy
from wheelgate.store.blobs.metadata import metadata_of_archive
from wheelgate.store.blobs.temp_files import Digests, TempFile
from wheelgate.store.store import Store
from wheelgate.store.tables import summaries
from wheelgate.upstream.files.download import Download

LARGE_DOWNLOADS = 12
SMALL_DOWNLOADS = 96
"""A small file's time is mostly the wait for its first byte."""
OPEN_FILES = 384


def yank_reason(file: File) -> str | None:
    return None if not file.yanked else "" if file.yanked is True else printable(file.yanked)


@dataclass
class Obtained:
    """A file whose hash has been checked."""

    file: File
    path: Path
    digests: Digests
    written: TempFile | None = None
    """None for a blob that the store already has."""
    unwritten: bytes | None = None


class Fetcher:
    """Obtains an origin's files in batches, and their provenance."""

    def __init__(self, store: Store, origin: Origin) -> None:
        self._store = store
        self._origin = origin
        self._large = asyncio.Semaphore(LARGE_DOWNLOADS)
        self._small = asyncio.Semaphore(SMALL_DOWNLOADS)
        self._open_files = asyncio.Semaphore(OPEN_FILES)
        self._reserving = asyncio.Lock()

    @asynccontextmanager
    async def batch(
        self, files: list[File], held: dict[str, int], problems: list[str]
    ) -> AsyncIterator[list[Obtained]]:
        """Host them inside the block. A file that fails goes in `problems`, and stops no other.

        `held` has the sizes of the blobs that the store should have.
        """

        async def download(file: File, written: TempFile) -> Obtained | None:
            try:
                async with self._small if file.size and file.size <= MIB else self._large:
                    return await self._download(file, written)
            except WheelgateError as error:
                problems.append(f"{file.filename}: {error}")
                return None

        async with AsyncExitStack() as stack:
            async with self._reserving:  # One batch at a time, or each might wait with a part.
                for _ in files:
                    await self._open_files.acquire()
                    stack.callback(self._open_files.release)
            obtained, wanted, rest = [], [], []
            for file in files:
                if file.sha256 in held and (found := await self._reuse(stack, file, held)):
                    obtained.append(found)
                else:
                    wanted.append(file)
            small = await self._origin.read_small_files(wanted)
            size = sum(len(body) for body, _ in small.values())
            if small and not await eviction.make_room(self._store, size):
                small.clear()
            for file in wanted:
                written = stack.enter_context(self._store.temp_dir.new())
                if file.filename in small:
                    body, digests = small[file.filename]
                    obtained.append(Obtained(file, written.path, digests, written, body))
                else:
                    rest.append((file, written))
            obtained += filter(None, await asyncio.gather(*(download(*each) for each in rest)))
            yield obtained

    async def provenance(self, item: File, sha256: str, problems: list[str]) -> bytes | None:
        from wheelgate.formats.attestations import MAX_PROVENANCE, attestations_of  # Loads X.509.

        accept = {"Accept": "application/vnd.pypi.integrity.v1+json"}
        try:
            async with self._small:
                body = await self._origin.client.read(item.provenance or "", accept, MAX_PROVENANCE)
            if body is None:
                raise Invalid("the origin answers 404")
            await asyncio.to_thread(attestations_of, body, item.filename, sha256)
        except WheelgateError as error:
            problems.append(f"the provenance of {item.filename}: {error}")
            return None
        return body

    async def _reuse(
        self, stack: AsyncExitStack, file: File, held: dict[str, int]
    ) -> Obtained | None:
        """None if the blob has gone or is damaged, which a download then mends."""
        sha256 = file.sha256 or ""
        with suppress(StorageError):
            if content := await self._store.blobs.find(sha256, held[sha256]):
                if isinstance(content, OnDisk):
                    path = content.path
                else:
                    path = await stack.enter_async_context(as_path(content, self._store.temp_dir))
                digests = await copy(OnDisk(path, held[sha256]))
                if digests["sha256"] == sha256:
                    return Obtained(file, path, digests)
        return None

    async def _download(self, file: File, written: TempFile) -> Obtained:
        if not await eviction.make_room(self._store, file.size or 0):
            raise DiskFull("the disk is too full")
        download = Download(self._origin.client, file.filename, file.url, file.hashes, file.size)
        await download.write_to(written)
        return Obtained(file, written.path, download.digests, written)


def prepare(index: str, project: NormalizedName, obtained: list[Obtained]) -> list[Distribution]:
    """Write what is still in memory, and read each file's metadata. Blocks."""
    described = [_describe(index, project, item) for item in obtained]
    for item in obtained:
        if item.written and item.unwritten:
            item.written.append(item.unwritten)
            item.unwritten = None
    newest = max(described, key=lambda each: summaries.rank(each.row.version))
    summary = summary_of(parse_fields(newest.metadata or b""))
    return [each._replace(summary=summary) for each in described]


def _describe(index: str, project: NormalizedName, item: Obtained) -> Distribution:
    file, metadata = item.file, None
    # A mirror copies what its origin lists, even a file that an upload would be refused for.
    with suppress(Invalid, TooLarge):
        metadata = metadata_of_archive(item.unwritten or item.path, file.filename)
    described = describe(item.path, item.digests, index, project, file.filename, metadata)
    row = described.row._replace(
        upload_time=file.upload_time or iso(time.time()),
        requires_python=file.requires_python and printable(file.requires_python),
        yanked=yank_reason(file),
    )
    return described._replace(row=row)

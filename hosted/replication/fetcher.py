"""Downloading a batch of an origin's files into the blob store, ready for their rows."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass

from wheelgate.core.errors import DiskFull, Invalid, WheelgateError
from wheelgate.core.model import File
from wheelgate.core.names import NormalizedName, printable
from wheelgate.core.times import iso
from wheelgate.formats.core_metadata import parse_fields, summary_of
from wheelgate.hosted.distributions import Distribution, describe
from wheelgate.hosted.replication.origin import Origin
from wheelgate.store.blobs import eviction
from wheelgate.store.blobs.metadata import metadata_of_archive
from wheelgate.store.blobs.temp_files import Digests, TempFile
from wheelgate.store.store import Store
from wheelgate.store.tables import summaries
from wheelgate.upstream.files.download import Download

DOWNLOADS = 12


def yank_reason(file: File) -> str | None:
    return None if not file.yanked else "" if file.yanked is True else printable(file.yanked)


@dataclass
class _Downloaded:
    """A file whose hash has been checked."""

    file: File
    written: TempFile
    digests: Digests
    unwritten: bytes | None = None


class Fetcher:
    """Downloads an origin's files in batches, and reads their metadata."""

    def __init__(self, index: str, store: Store, origin: Origin) -> None:
        self._index = index
        self._store = store
        self._origin = origin
        self._downloads = asyncio.Semaphore(DOWNLOADS)

    @asynccontextmanager
    async def batch(
        self, project: NormalizedName, files: list[File], problems: list[str]
    ) -> AsyncIterator[list[Distribution]]:
        """Host them inside the block. A file that fails goes in `problems`, and stops no other."""

        async def download(file: File, written: TempFile) -> _Downloaded | None:
            try:
                async with self._downloads:
                    return await self._download(file, written)
            except WheelgateError as error:
                problems.append(f"{file.filename}: {error}")
                return None

        with ExitStack() as stack:
            small = await self._origin.read_small_files(files)
            size = sum(len(body) for body, _ in small.values())
            if small and not await eviction.make_room(self._store, size):
                small.clear()
            downloaded, rest = [], []
            for file in files:
                written = stack.enter_context(self._store.temp_dir.new())
                if file.filename in small:
                    body, digests = small[file.filename]
                    downloaded.append(_Downloaded(file, written, digests, body))
                else:
                    rest.append((file, written))
            downloaded += filter(None, await asyncio.gather(*(download(*each) for each in rest)))
            yield await asyncio.to_thread(self._keep, project, downloaded) if downloaded else []

    async def _download(self, file: File, written: TempFile) -> _Downloaded:
        if not await eviction.make_room(self._store, file.size or 0):
            raise DiskFull("the disk is too full")
        download = Download(self._origin.client, file.filename, file.url, file.hashes, file.size)
        await download.write_to(written)
        return _Downloaded(file, written, download.digests)

    def _keep(self, project: NormalizedName, downloaded: list[_Downloaded]) -> list[Distribution]:
        described = [self._describe(project, item) for item in downloaded]
        for item in downloaded:
            item.written.append(item.unwritten or b"")
        self._store.blobs.put({each.row.sha256: each.path for each in described})
        newest = max(described, key=lambda each: summaries.rank(each.row.version))
        summary = summary_of(parse_fields(newest.metadata or b""))
        return [each._replace(summary=summary) for each in described]

    def _describe(self, project: NormalizedName, item: _Downloaded) -> Distribution:
        file, path, body, metadata = item.file, item.written.path, item.unwritten, None
        # A mirror copies what its origin lists, even a file that an upload would be refused for.
        with suppress(Invalid):
            metadata = metadata_of_archive(body or path, file.filename)
        described = describe(path, item.digests, self._index, project, file.filename, metadata)
        row = described.row._replace(
            upload_time=file.upload_time or iso(time.time()),
            requires_python=file.requires_python and printable(file.requires_python),
            yanked=yank_reason(file),
        )
        return described._replace(row=row)

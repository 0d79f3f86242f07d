"""Blobs in S3, with the hot ones kept on this node's disk."""

import asyncio
import logging
import os
import threading
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import obstore
from obstore.exceptions import BaseError
from obstore.store import S3Store

from config.errors import ConfigError
from config.settings import Settings
from config.units import MIB
from protocol.errors import StorageError
from protocol.model import Content, Streamed
from store.blobs import DiskBlobs
from store.scratch import Digests, Scratch

log = logging.getLogger(__name__)
PART = 5 * MIB
MAX_PARTS = 10_000
PUTS_AT_ONCE = 8
SIGNED_FOR = timedelta(minutes=10)


@contextmanager
def _s3_errors() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        log.error("S3 failed: %s", str(error).partition("\n")[0])
        raise StorageError("The blob store is unavailable") from error


def _key(sha256: str) -> str:
    return f"{sha256[:2]}/{sha256[2:]}"


class HotTier:
    """Copies that can be dropped at any time. A file's time says when it was last opened."""

    def __init__(self, folder: Path, cap: int) -> None:
        self.blobs = DiskBlobs(folder)
        self._cap = cap
        self._added = cap  # So that the first addition measures what is there.
        self._trimming = threading.Lock()

    def wants(self, size: int) -> bool:
        return size <= self._cap // 4

    def add(self, source: Path, sha256: str) -> None:
        with suppress(StorageError, OSError), self._trimming:
            if self.wants(size := source.stat().st_size):
                self._added += size
                # Measuring is slow, so each trim leaves room for a good many additions.
                if self._added > self._cap // 4:
                    self._trim(self._cap - self._cap // 4)
                    self._added = size
                self.blobs.put({sha256: source})

    def _trim(self, room: int) -> None:
        held = []
        for sha256 in self.blobs.every():
            with suppress(FileNotFoundError):
                status = self.blobs.path(sha256).stat()
                held.append((status.st_mtime, status.st_size, sha256))
        for _, size, sha256 in sorted(held, reverse=True):
            if (room := room - size) < 0:
                self.blobs.remove([sha256])


class S3Blobs:
    def __init__(self, settings: Settings, scratch: Scratch) -> None:
        endpoint = settings.s3_endpoint or os.environ.get("AWS_ENDPOINT_URL", "")
        given = {"endpoint": endpoint, "region": settings.s3_region}
        config: Any = {key: value for key, value in given.items() if value}
        try:
            self._s3 = S3Store.from_url(
                settings.blobs or "",
                config=config,
                client_options={
                    "allow_http": endpoint.startswith("http://"),
                    "connect_timeout": "3s",
                },
                retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=10)},
            )
        except (BaseError, ValueError) as error:
            raise ConfigError(f"Cannot use blobs: {str(error).splitlines()[0]}") from error
        self._hot = HotTier(settings.data_dir / "hot", settings.blob_cache_size)
        self._scratch = scratch
        self._warming: set[str] = set()

    async def open(self, sha256: str, size: int) -> Content | None:
        if copy := await self._hot.blobs.open(sha256, size):
            with suppress(OSError):
                os.utime(copy.path)
            return copy
        with _s3_errors(), suppress(FileNotFoundError):
            if (await obstore.head_async(self._s3, _key(sha256)))["size"] == size:
                return Streamed(size, partial(self._read, sha256, size), sha256)
        return None

    async def _read(
        self, sha256: str, size: int, start: int, stop: int | None
    ) -> AsyncGenerator[bytes, None]:
        """In parts, since one request for it all would be cut off by the client's timeout."""
        stop = size if stop is None else stop
        is_whole, digests, copy = (start, stop) == (0, size), Digests(), None
        with ExitStack() as stack:
            is_wanted = is_whole and self._hot.wants(size) and not self._scratch.shortfall(size)
            if is_wanted and sha256 not in self._warming:
                copy = stack.enter_context(self._scratch.new())
                self._warming.add(sha256)
                stack.callback(self._warming.discard, sha256)
            for first in range(start, stop, PART):
                last = min(first + PART, stop)
                with _s3_errors():
                    part = bytes(
                        await obstore.get_range_async(self._s3, _key(sha256), start=first, end=last)
                    )
                await asyncio.to_thread(digests.update, part)
                if is_whole and last == size and digests["sha256"] != sha256:
                    raise StorageError(f"The blob {sha256} in S3 is damaged")
                if copy:
                    await copy.write(part)
                if copy and last == size:
                    await asyncio.to_thread(self._hot.add, copy.path, sha256)
                yield part

    def put(self, sources: Mapping[str, Path]) -> None:
        with ThreadPoolExecutor(PUTS_AT_ONCE) as threads:
            list(threads.map(self._put, sources.values(), sources))

    def _put(self, source: Path, sha256: str) -> None:
        with _s3_errors():
            part = max(PART, source.stat().st_size // MAX_PARTS + 1)
            obstore.put(self._s3, _key(sha256), source, chunk_size=part, max_concurrency=2)
        self._hot.add(source, sha256)

    def has(self, sha256: str) -> bool:
        with _s3_errors(), suppress(FileNotFoundError):
            return bool(obstore.head(self._s3, _key(sha256)))
        return False

    def remove(self, digests: Iterable[str]) -> None:
        if doomed := list(digests):
            self._hot.blobs.remove(doomed)
            with _s3_errors(), suppress(FileNotFoundError):
                obstore.delete(self._s3, list(map(_key, doomed)))

    def every(self) -> Iterator[str]:
        with _s3_errors():
            for batch in obstore.list(self._s3):
                names = (entry["path"] for entry in batch)
                yield from (name.replace("/", "") for name in names if len(name) == 65)

    async def signed_url(self, sha256: str) -> str | None:
        with _s3_errors():
            return await obstore.sign_async(self._s3, "GET", _key(sha256), SIGNED_FOR)

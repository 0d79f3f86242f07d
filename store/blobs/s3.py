"""The S3 blob store, with recently used blobs cached on this node's disk."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import AsyncGenerator, Hashable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, aclosing, contextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import obstore
from obstore.exceptions import BaseError
from obstore.store import S3Store

from wheelgate.config.settings import Settings
from wheelgate.core.errors import ConfigError, Damaged, StorageError
from wheelgate.core.model import Content, Streamed
from wheelgate.core.single_flight import SingleFlight
from wheelgate.core.units import MIB
from wheelgate.store.alerts import Alerts
from wheelgate.store.blobs.disk import DiskBlobs
from wheelgate.store.blobs.removals import Removals
from wheelgate.store.blobs.temp_files import Digests, TempDir
from wheelgate.store.blobs.verification import CHECKED_FIRST, StoredBlob, VerificationCache
from wheelgate.store.db.write_lock import current_transaction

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


class LocalBlobCache:
    """A size-bounded disk cache of S3's blobs. A file's atime says when it was last opened."""

    def __init__(self, folder: Path, cap: int, alerts: Alerts | None = None) -> None:
        # Setting a file's atime changes its ctime, which so says nothing of its bytes.
        self.blobs = DiskBlobs(folder, alerts, uses_ctime=False)
        self._cap = cap
        self._added = cap  # So that the first addition measures what is there.
        self._trimming = threading.Lock()

    async def open(self, sha256: str, size: int) -> StoredBlob | None:
        with suppress(StorageError):
            if copy := await self.blobs.open(sha256, size):
                with suppress(OSError):
                    os.utime(copy.path, ns=(time.time_ns(), copy.path.stat().st_mtime_ns))
                return copy
        return None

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
        cached = []
        for sha256 in self.blobs.every():
            with suppress(FileNotFoundError):
                status = self.blobs.path(sha256).stat()
                cached.append((status.st_atime, status.st_size, sha256))
        for _, size, sha256 in sorted(cached, reverse=True):
            if (room := room - size) < 0:
                self.blobs.remove([sha256])


class S3Blobs:
    """A blob store in S3.

    In a write transaction, `has`, `ensure` and `remove` leave their calls for outside it.
    """

    def __init__(self, settings: Settings, temp_dir: TempDir, alerts: Alerts) -> None:
        endpoint = (
            settings.s3_endpoint
            or os.environ.get("AWS_ENDPOINT_URL_S3")
            or os.environ.get("AWS_ENDPOINT_URL", "")
        )
        given = {"endpoint": endpoint, "region": settings.s3_region}
        config: Any = {key: value for key, value in given.items() if value}
        # The client would put this variable before any endpoint that it is given.
        hidden = os.environ.pop("AWS_ENDPOINT_URL_S3", None)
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
        finally:
            if hidden is not None:
                os.environ["AWS_ENDPOINT_URL_S3"] = hidden
        self._local_cache = LocalBlobCache(
            settings.data_dir / "hot", settings.blob_cache_size, alerts
        )
        self._temp_dir = temp_dir
        self._warming: set[str] = set()
        self._verdicts = VerificationCache(alerts, "in S3")
        self._checks: SingleFlight[None] = SingleFlight()
        self._removals = Removals(self)

    async def open(self, sha256: str, size: int) -> Content | None:
        if copy := await self._local_cache.open(sha256, size):
            return copy
        version = await self._version(sha256, size)
        if version is None or (verdict := self._verdicts.get(sha256, version)) is False:
            return None
        if verdict is None and size <= CHECKED_FIRST:
            try:
                await self._confirm(sha256, size, version)
            except Damaged:
                return None
            if copy := await self._local_cache.open(sha256, size):
                return copy
        return Streamed(size, partial(self._read, sha256, size, version, True), sha256)

    async def find(self, sha256: str, size: int) -> Content | None:
        if (version := await self._version(sha256, size)) is None:
            return None
        return Streamed(size, partial(self._read, sha256, size, version, False), sha256)

    async def _version(self, sha256: str, size: int) -> Hashable | None:
        with _s3_errors(), suppress(FileNotFoundError):
            head = await obstore.head_async(self._s3, _key(sha256))
            if head["size"] == size:
                return head["e_tag"], head["last_modified"]
        return None

    async def _confirm(self, sha256: str, size: int, version: Hashable) -> None:
        """Raises Damaged unless the whole blob is sound."""

        async def read_through() -> None:
            async with aclosing(self._read(sha256, size, version, True, 0, size)) as parts:
                async for _ in parts:
                    pass

        if not self._verdicts.get(sha256, version):
            await self._checks.share((sha256, version), read_through)

    async def _read(
        self, sha256: str, size: int, version: Hashable, warms: bool, start: int, stop: int | None
    ) -> AsyncGenerator[bytes, None]:
        """In parts, since one request for it all would be cut off by the client's timeout."""
        stop = size if stop is None else stop
        is_whole, digests, copy = (start, stop) == (0, size), Digests(), None
        with ExitStack() as stack:
            is_wanted = (
                is_whole and self._local_cache.wants(size) and not self._temp_dir.shortfall(size)
            )
            if warms and is_wanted and sha256 not in self._warming:
                copy = stack.enter_context(self._temp_dir.new())
                self._warming.add(sha256)
                stack.callback(self._warming.discard, sha256)
            for first in range(start, stop, PART):
                last = min(first + PART, stop)
                with _s3_errors():
                    part = bytes(
                        await obstore.get_range_async(self._s3, _key(sha256), start=first, end=last)
                    )
                if is_whole:
                    await asyncio.to_thread(digests.update, part)
                if is_whole and last == size:
                    self._verdicts.note(sha256, version, digests["sha256"] == sha256)
                    if digests["sha256"] != sha256:
                        raise Damaged(sha256)
                elif last == stop:
                    await self._confirm(sha256, size, version)
                if copy:
                    await copy.write(part)
                if copy and last == size:
                    await asyncio.to_thread(self._local_cache.add, copy.path, sha256)
                yield part

    def put(self, sources: Mapping[str, Path]) -> None:
        with ThreadPoolExecutor(PUTS_AT_ONCE) as threads:
            list(threads.map(self._put, sources.values(), sources))

    def _put(self, source: Path, sha256: str) -> None:
        with _s3_errors():
            part = max(PART, source.stat().st_size // MAX_PARTS + 1)
            obstore.put(self._s3, _key(sha256), source, chunk_size=part, max_concurrency=2)
        self._removals.note_put(sha256)
        self._local_cache.add(source, sha256)

    def ensure(self, sha256: str, source: Path) -> None:
        if transaction := current_transaction.get():
            self._removals.require(transaction, sha256, source)
        elif not self.has(sha256):
            self.put({sha256: source})

    def has(self, sha256: str) -> bool:
        if transaction := current_transaction.get():
            return self._removals.require(transaction, sha256, None)
        with _s3_errors(), suppress(FileNotFoundError):
            return bool(obstore.head(self._s3, _key(sha256)))
        return False

    def remove(self, digests: Iterable[str]) -> None:
        if transaction := current_transaction.get():
            self._removals.schedule(transaction, digests)
        elif to_delete := list(digests):
            self._local_cache.blobs.remove(to_delete)
            with _s3_errors(), suppress(FileNotFoundError):
                obstore.delete(self._s3, list(map(_key, to_delete)))

    def every(self) -> Iterator[str]:
        with _s3_errors():
            for batch in obstore.list(self._s3):
                names = (entry["path"] for entry in batch)
                yield from (name.replace("/", "") for name in names if len(name) == 65)

    async def signed_url(self, sha256: str) -> str | None:
        with _s3_errors():
            return await obstore.sign_async(self._s3, "GET", _key(sha256), SIGNED_FOR)

"""A download that is stored while any number of clients read it."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

from wheelgate.core.errors import DiskFull, Unavailable, WheelgateError
from wheelgate.core.units import KIB
from wheelgate.store.blobs.temp_files import TempFile
from wheelgate.upstream.files.download import Download

CHUNK = 256 * KIB
WATCH_INTERVAL = 0.01


class SharedDownload:
    """A download into a temporary file, which clients read as it grows.

    Only one process writes the file. Others read it too, and can take over.
    """

    def __init__(self, download: Download, temp_file: TempFile | None) -> None:
        self.download = download
        self._temp_file = temp_file
        self._available = 0
        self._has_started = False
        self._is_verified = False
        self._verified_as_of = 0
        self._has_no_room = temp_file is None
        self._error: WheelgateError | None = None
        self._progress = asyncio.Event()

    def __del__(self) -> None:
        # Readers outlive the writer, and the last of them is known only to the collector.
        if self._temp_file:
            self._temp_file.file.close()

    @property
    def size(self) -> int | None:
        return self.download.size

    async def run(
        self,
        is_stored: Callable[[int], Awaitable[bool]],
        keep: Callable[[TempFile, Download], Awaitable[None]],
    ) -> None:
        """`is_stored` says whether another process has kept this file, of so many bytes."""
        temp_file = self._temp_file
        assert temp_file is not None
        await self._watch(temp_file)
        try:
            if temp_file.size and temp_file.is_discarded and await is_stored(temp_file.size):
                self.download.size = temp_file.size
                self._finish(temp_file)
                return
            if temp_file.is_discarded:
                # Its writer gave up, so each reader here fetches the rest for itself.
                self._available, self._has_no_room = temp_file.size, True
                return
            await self._write(temp_file)
            self._finish(temp_file)
            await keep(temp_file, self.download)
        except DiskFull:
            self._has_no_room = True
        except WheelgateError as error:
            self._error = error
            raise
        finally:
            if not (self._is_verified or self._has_no_room or self._error):
                self._error = Unavailable(f"The fetch of {self.download.filename} was stopped")
            temp_file.discard()
            temp_file.unlock()
            self._advance(self._available)

    async def _watch(self, temp_file: TempFile) -> None:
        try:
            while not temp_file.try_lock():
                self._has_started = temp_file.size > 0
                self._advance(temp_file.size)
                await asyncio.sleep(WATCH_INTERVAL)
        except asyncio.CancelledError:
            self._error = Unavailable("The gateway is stopping")
            self._advance(self._available)
            raise

    async def _write(self, temp_file: TempFile) -> None:
        if temp_file.size:
            await asyncio.to_thread(temp_file.digest_into, self.download.digests, temp_file.size)
        async with aclosing(self.download.chunks()) as chunks:
            async for chunk in chunks:
                await temp_file.write(chunk)
                self._has_started = True
                self._advance(self.download.digests.size)

    def _finish(self, temp_file: TempFile) -> None:
        self._is_verified, self._verified_as_of = True, temp_file.modified
        self._advance(temp_file.size)

    def _advance(self, available: int) -> None:
        self._available = available
        self._progress.set()
        self._progress = asyncio.Event()

    async def wait_for_start(self) -> None:
        """Wait until the upstream has answered, so that a refusal can still be reported."""
        while not (self._has_started or self._is_verified or self._has_no_room):
            if self._error:
                raise self._error
            await self._progress.wait()

    async def read(self, start: int, stop: int | None) -> AsyncGenerator[bytes, None]:
        """The last byte is held back until the whole file is verified."""
        position = start
        while True:
            ready = self._available if stop is None else min(self._available, stop)
            ready -= not self._is_verified
            if self._error and not self._is_verified:
                raise self._error
            if position < ready and self._temp_file:
                chunk = self._temp_file.read(position, min(CHUNK, ready - position))
                # The stored blob is a link to this file, so damage to one is damage to both.
                if self._is_verified and self._temp_file.modified != self._verified_as_of:
                    raise Unavailable(f"{self.download.filename} was damaged as it was stored")
                position += len(chunk)
                yield chunk
            elif self._is_verified:
                return
            elif self._has_no_room:
                async with aclosing(self._pass_through(position, stop)) as rest:
                    async for chunk in rest:
                        yield chunk
                return
            else:
                await self._progress.wait()

    async def _pass_through(self, position: int, stop: int | None) -> AsyncGenerator[bytes, None]:
        """With no room on disk, this reader carries on alone from what was written."""
        download, last = self.download.again(), b""
        if self._temp_file and self._available:
            await asyncio.to_thread(self._temp_file.digest_into, download.digests, self._available)
            if position < min(self._available, stop or self._available):
                last = self._temp_file.read(position, 1)
        async with aclosing(download.chunks()) as chunks:
            async for chunk in chunks:
                offset = download.digests.size - len(chunk)
                end = None if stop is None else max(0, stop - offset)
                wanted = last + chunk[max(0, position - offset) : end]
                if len(wanted) > 1:
                    yield wanted[:-1]
                last = wanted[-1:]
        yield last

"""One file from an upstream: resumed when it breaks, and checked against its page."""

import asyncio
import re
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack

from aiohttp import ClientResponse

from protocol.errors import UpstreamError
from protocol.model import best_hash
from store.scratch import INLINE_BYTES, Digests
from upstream.client import Client, network_errors
from upstream.retrying import Transient, retry, status_error

FRUITLESS_BREAKS = 3
"""How often a transfer may break with no new byte."""
MAX_BREAKS = 50
_CONTENT_RANGE = re.compile(r"bytes (\d{1,19})-\d+/(\d{1,19})")


class Missing(UpstreamError):
    """The upstream has no such file, though its page may list one."""


class Download:
    def __init__(
        self, client: Client, filename: str, url: str, hashes: dict[str, str], size: int | None
    ) -> None:
        self.filename = filename
        self.size = size
        self._client = client
        self._url = url
        self._hashes = hashes
        self._checked = best_hash(hashes)
        self._validator: str | None = None
        self.digests = Digests([self._checked] if self._checked else [])

    def again(self) -> "Download":
        """A download of the same file, from its first byte."""
        fresh = Download(self._client, self.filename, self._url, self._hashes, self.size)
        fresh._validator = self._validator
        return fresh

    async def chunks(self) -> AsyncGenerator[bytes, None]:
        """The bytes after those that `digests` has seen. Raises at the end if any were wrong."""
        breaks = fruitless = 0
        while not (self.digests.size and self.digests.size == self.size):
            start = self.digests.size
            try:
                async with AsyncExitStack() as stack:
                    response, skip = await retry(lambda: self._connect(stack))
                    yield b""  # The size is now known, if it ever will be.
                    while chunk := await self._next(response):
                        chunk, skip = chunk[skip:], max(0, skip - len(chunk))
                        await self._digest(chunk)
                        yield chunk
                if self.size is not None and self.digests.size < self.size:
                    raise _Broken(f"{self.filename} ended early")
                break
            except _Broken:
                breaks += 1
                fruitless = 0 if self.digests.size > start else fruitless + 1
                if breaks >= MAX_BREAKS or fruitless >= FRUITLESS_BREAKS:
                    raise
        self._verify()

    async def read_range(self, start: int, stop: int) -> bytes | None:
        """A part, unchecked, or None if the upstream does not serve parts."""
        headers = {"Accept-Encoding": "identity", "Range": f"bytes={start}-{stop - 1}"}
        async with self._client.request(self._url, headers) as response:
            if response.headers.get("Content-Range") != f"bytes {start}-{stop - 1}/{self.size}":
                return None
            try:
                return await response.content.readexactly(stop - start)
            except asyncio.IncompleteReadError:
                return None

    async def _connect(self, stack: AsyncExitStack) -> tuple[ClientResponse, int]:
        """The response, and how many of its first bytes we already have."""
        await stack.aclose()
        start = self.digests.size
        headers = {"Accept-Encoding": "identity"}
        if start:
            if not (self._checked or self._validator):
                raise UpstreamError(
                    f"{self.filename} broke off, and nothing can check a resumption"
                )
            headers["Range"] = f"bytes={start}-"
        request = self._client.request(self._url, headers)
        response = await stack.enter_async_context(request)
        if response.status in (404, 410, 403):
            raise Missing(f"{response.url.raw_host} answered {response.status} for {self.filename}")
        if response.status not in (200, 206):
            raise status_error(response)
        first, size = 0, response.content_length
        if response.status == 206:
            part = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
            if part is None or int(part[1]) > start:
                raise UpstreamError(f"the upstream sent the wrong part of {self.filename}")
            first, size = int(part[1]), int(part[2])
        validator = response.headers.get("ETag") or response.headers.get("Last-Modified")
        if start and not self._checked and validator != self._validator:
            raise UpstreamError(f"{self.filename} changed while it was being fetched")
        if None not in (size, self.size) and size != self.size:
            raise Transient(f"{self.filename} has {size} bytes upstream, not {self.size}")
        self._validator, self.size = validator, self.size if size is None else size
        return response, start - first

    @staticmethod
    async def _next(response: ClientResponse) -> bytes:
        try:
            with network_errors(response.url.raw_host):
                return await response.content.readany()
        except Transient as error:
            raise _Broken(str(error)) from error

    async def _digest(self, chunk: bytes) -> None:
        if self.size is not None and self.digests.size + len(chunk) > self.size:
            raise UpstreamError(f"{self.filename} is longer than its page says")
        if len(chunk) > INLINE_BYTES:
            await asyncio.to_thread(self.digests.update, chunk)
        else:
            self.digests.update(chunk)

    def _verify(self) -> None:
        if self._checked and self.digests[self._checked] != self._hashes[self._checked]:
            raise UpstreamError(f"{self.filename} from the upstream fails its {self._checked} hash")
        self.size = self.digests.size


class _Broken(UpstreamError):
    """A transfer stopped part of the way."""

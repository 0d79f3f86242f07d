"""Reading parts of an upstream's file. No hash can check them."""

import asyncio
import logging
import re
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing

from aiohttp import ClientResponse

from wheelgate.core.errors import Invalid, UpstreamError
from wheelgate.core.model import File
from wheelgate.core.units import KIB
from wheelgate.formats.archives import DAMAGE
from wheelgate.formats.partial_wheels import PartialFile, metadata_steps
from wheelgate.upstream.files.download import LINK_REFUSED, quoted_link
from wheelgate.upstream.http.bodies import codings
from wheelgate.upstream.http.client import WHOLE, Client, exact_url, network_errors
from wheelgate.upstream.http.retries import Transient, retry, status_error

log = logging.getLogger(__name__)
TAIL = 32 * KIB
"""The first read of a wheel. In most it holds both the zip's directory and the metadata."""
MAX_READS = 6
_CONTENT_RANGE = re.compile(r"bytes (\d{1,19})-(\d{1,19})/(\d{1,19})", re.IGNORECASE)
_TRY_LATER = (408, 429, 502, 503, 504)


class NoRange(UpstreamError):
    """The upstream did not send the part that was asked for. It may still send the whole."""

    def __init__(self, filename: str, size: int | None = None, is_ignored: bool = False) -> None:
        super().__init__(f"the upstream sent no usable part of {filename}")
        self.size = size
        """The file's length, if the answer gave it."""
        self.is_ignored = is_ignored
        """The upstream began to send the whole file, and does not claim to serve ranges."""


class RangeReader:
    """Ranged reads of one file."""

    def __init__(
        self,
        client: Client,
        file: File,
        new_link: Callable[[], Awaitable[str | None]],
        count: Callable[[int], None],
    ) -> None:
        """`new_link` is asked once, if the link is refused. `count` is told of bytes received."""
        self._client = client
        self._filename = file.filename
        self._url = quoted_link(file.url)
        self._size = file.size
        self._new_link: Callable[[], Awaitable[str | None]] | None = new_link
        self._count = count

    async def size(self) -> int | None:
        """Asked with a range, since a signed link is seldom valid for HEAD."""
        try:
            await self._read("0-0")
        except NoRange as error:
            return error.size
        return self._size

    async def chunks(self, start: int, stop: int) -> AsyncGenerator[bytes, None]:
        """Raises NoRange before the first chunk, if at all."""
        async with AsyncExitStack() as stack:
            response, span = await retry(lambda: self._open(stack, f"{start}-{stop - 1}"))
            async for chunk in await stack.enter_async_context(
                aclosing(self._body(response, len(span)))
            ):
                yield chunk

    async def wheel_metadata(self) -> bytes:
        """Raises NoRange when only the whole file can tell."""
        start, tail = await self._tail()
        file = PartialFile(start + len(tail))
        file.add(start, tail)
        steps = metadata_steps(file, self._filename)
        for reads in range(MAX_READS):
            try:
                # A directory that fits in the tail is parsed sooner than a thread would start.
                step = await asyncio.to_thread(next, steps, b"") if reads else next(steps)
            except Invalid as error:
                raise UpstreamError(str(error)) from error
            except DAMAGE as error:
                log.info("The ranges of %s are not those of a zip: %s", self._filename, error)
                break
            if isinstance(step, bytes):
                return step
            file.add(*await self._read(f"{step.start}-{step.stop - 1}"))
        raise NoRange(self._filename)

    async def _tail(self) -> tuple[int, bytes]:
        if self._size is None:
            try:
                return await self._read(f"-{TAIL}")
            except NoRange as error:  # Some stores take only ranges that name their start.
                self._size = None if error.is_ignored else error.size or await self.size()
                if not self._size:
                    raise
        return await self._read(f"{max(0, self._size - TAIL)}-{self._size - 1}")

    async def _read(self, asked: str) -> tuple[int, bytes]:
        async def once() -> tuple[int, bytes]:
            async with AsyncExitStack() as stack:
                response, span = await self._open(stack, asked)
                return span.start, b"".join([c async for c in self._body(response, len(span))])

        return await retry(once)

    async def _open(self, stack: AsyncExitStack, asked: str) -> tuple[ClientResponse, range]:
        await stack.aclose()
        headers = {"Accept-Encoding": "identity", "Range": f"bytes={asked}"}
        response = await stack.enter_async_context(self._client.request(self._url, headers))
        if response.status in LINK_REFUSED and (new_link := self._new_link):
            self._new_link = None
            if (url := await new_link()) and quoted_link(url) != self._url:
                self._url = quoted_link(url)
                return await self._open(stack, asked)
        if response.status in _TRY_LATER:
            raise status_error(response)
        span = self._span_of(response, asked)
        if response.url != exact_url(self._url).with_user(None):
            self._url = str(response.url)  # The next read need not be redirected again.
        return response, span

    def _span_of(self, response: ClientResponse, asked: str) -> range:
        is_file = not codings(response) and response.content_type != "text/html"
        if response.status in WHOLE and is_file:
            is_ignored = response.headers.get("Accept-Ranges", "").lower() != "bytes"
            raise NoRange(self._filename, response.content_length, is_ignored)
        sent = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
        if not (response.status == 206 and is_file and sent):
            raise NoRange(self._filename)
        span, size = range(int(sent[1]), int(sent[2]) + 1), int(sent[3])
        first, _, last = asked.partition("-")
        wanted = range(int(first), int(last) + 1) if first else range(size)[-int(last) :]
        if not span or span != wanted or self._size not in (None, size):
            raise NoRange(self._filename)
        self._size = size
        return span

    async def _body(self, response: ClientResponse, left: int) -> AsyncGenerator[bytes, None]:
        while left:
            with network_errors(response.url.raw_host):
                chunk = await response.content.read(left)
            if not chunk:
                raise Transient(f"a part of {self._filename} ended early")
            left -= len(chunk)
            self._count(len(chunk))
            yield chunk

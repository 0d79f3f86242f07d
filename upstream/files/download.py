"""Downloading one file from an upstream, with resumption and a hash check."""

import asyncio
import re
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing, nullcontext

from aiohttp import ClientResponse

from wheelgate.core.errors import UpstreamError
from wheelgate.core.model import best_hash
from wheelgate.store.blobs.temp_files import INLINE_BYTES, Digests, TempFile
from wheelgate.upstream.files.meter import Meter
from wheelgate.upstream.http.bodies import Inflater, codings
from wheelgate.upstream.http.client import WHOLE, Client, network_errors
from wheelgate.upstream.http.retries import Transient, retry, status_error

MAX_BREAKS_WITHOUT_PROGRESS = 3
"""How often a transfer may break with no new byte."""
MAX_BREAKS = 50
_CONTENT_RANGE = re.compile(r"bytes (\d{1,19})-\d+/(\d{1,19}|\*)", re.IGNORECASE)
_GZIP_MAGIC = b"\x1f\x8b"
LINK_REFUSED = (400, 401, 403, 404, 410)
"""What one store or another answers to a signed link that has expired."""


class Missing(UpstreamError):
    """The upstream has no such file, though its page may list one."""


class Unchanged(UpstreamError):
    """The upstream still has the copy that `unless` describes."""


def quoted_link(url: str) -> str:
    """S3 reads a literal "+" in a path as a space. pip quotes it too."""
    path, mark, query = url.partition("?")
    host = path.find("/", len("https://"))
    return path[:host] + path[host:].replace("+", "%2B") + mark + query


class Download:
    """One file's download, resumed when it breaks and checked against its page.

    Where there is a hash, it decides: `size` gives way to the length of the right bytes.
    """

    def __init__(
        self,
        client: Client,
        filename: str,
        url: str,
        hashes: dict[str, str],
        size: int | None,
        *,
        new_link: Callable[[], Awaitable[str | None]] | None = None,
        unless: tuple[str, str] | None = None,
        meter: Meter | None = None,
    ) -> None:
        """`new_link` is asked once, if the link is refused. `unless` is an earlier `validator`."""
        self.filename = filename
        self.size = size
        self.validator: tuple[str, str] | None = None
        """The header that asks whether this copy has changed, and its value."""
        self._client = client
        self._url = quoted_link(url)
        self._hashes = hashes
        self._checked = best_hash(hashes)
        self._new_link = new_link
        self._unless = unless
        self._meter = meter
        self._size_may_change = self._checked is not None
        self._disputed_size: int | None = None
        self._is_encoded = False
        self.digests = Digests([self._checked] if self._checked else [])

    def again(self) -> "Download":
        """A download of the same file, from its first byte, for a reader who was told its size."""
        fresh = Download(
            self._client, self.filename, self._url, self._hashes, self.size, new_link=self._new_link
        )
        fresh.validator, fresh._is_encoded = self.validator, self._is_encoded
        fresh._size_may_change, fresh._meter = False, self._meter
        return fresh

    async def chunks(self) -> AsyncGenerator[bytes, None]:
        """The bytes after those that `digests` has seen. Raises at the end if any were wrong."""
        meter, is_new = self._meter, not self.digests.size
        with meter.noting_failure() if meter else nullcontext():
            async with aclosing(self._chunks()) as chunks:
                async for chunk in chunks:
                    if meter and chunk:
                        if is_new:
                            meter.began()
                            is_new = False
                        meter.received(len(chunk))
                    yield chunk
        if meter:
            meter.succeeded()

    async def _chunks(self) -> AsyncGenerator[bytes, None]:
        breaks = without_progress = 0
        while not (self.digests.size and self.digests.size == self.size):
            start = self.digests.size
            try:
                async with AsyncExitStack() as stack:
                    response, opening, skip = await retry(lambda: self._connect(stack))
                    yield b""  # The size is now known, if it ever will be.
                    body = self._body(response, opening)
                    async for chunk in await stack.enter_async_context(aclosing(body)):
                        chunk, skip = chunk[skip:], max(0, skip - len(chunk))
                        await self._digest(chunk)
                        yield chunk
                is_short = self.size is not None and self.digests.size < self.size
                if is_short and not (self._size_may_change and self._has_right_hash()):
                    raise _Broken(f"{self.filename} ended early")
                break
            except _Broken:
                breaks += 1
                without_progress = 0 if self.digests.size > start else without_progress + 1
                if breaks >= MAX_BREAKS or without_progress >= MAX_BREAKS_WITHOUT_PROGRESS:
                    raise
        self._verify()

    async def write_to(self, file: TempFile) -> None:
        async with aclosing(self.chunks()) as chunks:
            async for chunk in chunks:
                await file.write(chunk)

    async def _connect(self, stack: AsyncExitStack) -> tuple[ClientResponse, bytes, int]:
        """The response, what was read of it, and how many of its first bytes we already have."""
        start = self.digests.size
        response = await self._request(stack)
        first, size = 0, response.content_length
        if response.status == 206:
            part = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
            if part is None or int(part[1]) > start:
                raise UpstreamError(f"the upstream sent the wrong part of {self.filename}")
            first, size = int(part[1]), None if part[2] == "*" else int(part[2])
        validator = _validator_of(response)
        if self._unless and validator == self._unless:
            raise Unchanged(f"{self.filename} has not changed")
        if start and not self._checked and validator != self.validator:
            raise UpstreamError(f"{self.filename} changed while it was being fetched")
        opening = b"" if first else await self._inspect(response)
        self._accept_size(None if self._is_encoded else size)
        self.validator = validator
        return response, opening, start - first

    async def _request(self, stack: AsyncExitStack) -> ClientResponse:
        await stack.aclose()
        headers = {"Accept-Encoding": "identity"} | dict([self._unless] if self._unless else [])
        if self.digests.size:
            if not (self._checked or self.validator):
                raise UpstreamError(
                    f"{self.filename} broke off, and nothing can check a resumption"
                )
            if not self._is_encoded:
                headers["Range"] = f"bytes={self.digests.size}-"
        response = await stack.enter_async_context(self._client.request(self._url, headers))
        if response.status in LINK_REFUSED and (new_link := self._new_link):
            self._new_link = None
            if (url := await new_link()) and quoted_link(url) != self._url:
                self._url = quoted_link(url)
                return await self._request(stack)
        if response.status == 304 and self._unless:
            raise Unchanged(f"{self.filename} has not changed")
        if response.status in (404, 410, 403):
            raise Missing(f"{response.url.raw_host} answered {response.status} for {self.filename}")
        if response.status not in (*WHOLE, 206):
            raise status_error(response)
        return response

    async def _inspect(self, response: ClientResponse) -> bytes:
        """Read the first bytes if the headers suggest that the body is not the file itself."""
        claims_gzip = not {"gzip", "x-gzip"}.isdisjoint(codings(response))
        opening, self._is_encoded = b"", False
        if claims_gzip or response.content_type == "text/html":
            while len(opening) < 512 and (chunk := await self._next(response)):
                opening += chunk
        if claims_gzip and opening.startswith(_GZIP_MAGIC):
            # Servers give this label to a .tar.gz as it is, and proxies to what they compressed.
            inner = next(Inflater("gzip", response.url.raw_host).feed(opening), b"")
            is_gzip_file = self.filename.lower().endswith((".gz", ".tgz"))
            self._is_encoded = not is_gzip_file or inner.startswith(_GZIP_MAGIC)
        elif not self._checked and opening.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
            raise Transient(f"{response.url.raw_host} sent a web page for {self.filename}")
        return opening

    def _accept_size(self, size: int | None) -> None:
        if size is None:
            return
        # Another length is believed the second time, as the first may be an error page's.
        if self.size not in (None, size) and not (
            self._size_may_change and size == self._disputed_size
        ):
            self._disputed_size = size
            raise Transient(f"{self.filename} has {size} bytes upstream, not {self.size}")
        self.size, self._size_may_change = size, False

    async def _body(self, response: ClientResponse, opening: bytes) -> AsyncGenerator[bytes, None]:
        inflater = Inflater("gzip", response.url.raw_host) if self._is_encoded else None
        while chunk := opening or await self._next(response):
            opening = b""
            for piece in inflater.feed(chunk) if inflater else (chunk,):
                yield piece
        if inflater:
            inflater.finish()

    @staticmethod
    async def _next(response: ClientResponse) -> bytes:
        try:
            with network_errors(response.url.raw_host):
                return await response.content.readany()
        except Transient as error:
            raise _Broken(str(error)) from error

    async def _digest(self, chunk: bytes) -> None:
        if self.size is not None and self.digests.size + len(chunk) > self.size:
            if not self._size_may_change:
                raise UpstreamError(f"{self.filename} is longer than its page says")
            self.size = None
        if len(chunk) > INLINE_BYTES:
            await asyncio.to_thread(self.digests.update, chunk)
        else:
            self.digests.update(chunk)

    def _has_right_hash(self) -> bool:
        return self._checked is None or self.digests[self._checked] == self._hashes[self._checked]

    def _verify(self) -> None:
        if not self._has_right_hash():
            raise UpstreamError(f"{self.filename} from the upstream fails its {self._checked} hash")
        self.size = self.digests.size


def _validator_of(response: ClientResponse) -> tuple[str, str] | None:
    for given, asking in (("ETag", "If-None-Match"), ("Last-Modified", "If-Modified-Since")):
        if (value := response.headers.get(given)) and value.isascii():
            return asking, value
    return None


class _Broken(UpstreamError):
    """A transfer stopped part of the way."""

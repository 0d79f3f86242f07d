"""Reading a response into memory, within a limit and without stalling the event loop."""

from collections.abc import Iterable, Iterator
from functools import partial

from aiohttp import ClientResponse
from isal import isal_zlib

from wheelgate.core.cpu import compute, yield_to_loop
from wheelgate.core.errors import UpstreamError
from wheelgate.core.units import MIB, Size

GZIP = 31
"""As zlib's `wbits`."""
_WBITS = {"gzip": GZIP, "x-gzip": GZIP, "deflate": 15}
_COMPRESSED_BYTES_PER_FILE = 500


def codings(response: ClientResponse) -> list[str]:
    """The content codings that the response claims, in the order that they were applied."""
    listed = ",".join(response.headers.getall("Content-Encoding", ())).lower().replace(",", " ")
    return listed.split()


class Inflater:
    """A streaming decompressor for one content coding, which yields pieces of bounded size."""

    def __init__(self, coding: str, host: str | None) -> None:
        self._coding = coding
        self._host = host
        self._stream = isal_zlib.decompressobj(_WBITS[coding])

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        try:
            while True:
                if self._stream.eof:
                    if not (chunk := chunk.lstrip(b"\0")):
                        return
                    self._stream = isal_zlib.decompressobj(_WBITS[self._coding])  # The next member.
                piece = self._stream.decompress(chunk, MIB)
                chunk = (
                    self._stream.unused_data if self._stream.eof else self._stream.unconsumed_tail
                )
                if not (piece or chunk):
                    return
                yield piece
        except isal_zlib.error as error:  # type: ignore[misc]
            message = f"{self._host} sent a body that is not the {self._coding} that it claims"
            raise UpstreamError(message) from error

    def finish(self) -> None:
        if not self._stream.eof:
            raise UpstreamError(f"{self._host} sent a body that ends early")


async def read_body(response: ClientResponse, limit: Size) -> bytes:
    """The whole body, refused as soon as it inflates past `limit`."""
    host, chunks, size = response.url.raw_host, [], 0
    async for chunk in response.content.iter_any():
        if (size := size + len(chunk)) > limit:
            raise UpstreamError(f"{host} sent more than {limit}")
        chunks.append(chunk)
    pieces: Iterable[bytes] = chunks
    for coding in reversed(codings(response)[:4]):
        if coding in _WBITS:
            pieces = _inflate(pieces, coding, limit, host)
        elif coding in ("br", "zstd", "compress"):  # Other words, such as "utf-8", mean nothing.
            raise UpstreamError(f"{host} sent a body in {coding}, though only gzip was asked for")
    return await compute(size / _COMPRESSED_BYTES_PER_FILE, partial(b"".join, pieces))


def _inflate(
    chunks: Iterable[bytes], coding: str, limit: Size, host: str | None
) -> Iterator[bytes]:
    inflater, size = Inflater(coding, host), 0
    for chunk in chunks:
        for piece in inflater.feed(chunk):
            if (size := size + len(piece)) > limit:
                raise UpstreamError(f"{host} sent more than {limit}")
            yield piece
            yield_to_loop()
    inflater.finish()

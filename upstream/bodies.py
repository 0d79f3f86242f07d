"""Reading a response into memory, within a limit and without stalling the event loop."""

from collections.abc import Iterator
from functools import partial

from aiohttp import ClientResponse
from isal import isal_zlib

from config.units import MIB, Size
from protocol.cpu import compute, give_way
from protocol.errors import UpstreamError

GZIP = 31
"""As zlib's `wbits`."""
_COMPRESSED_BYTES_PER_FILE = 500


async def read_body(response: ClientResponse, limit: Size) -> bytes:
    """The whole body, refused as soon as it inflates past `limit`."""
    host, chunks, size = response.url.raw_host, [], 0
    async for chunk in response.content.iter_any():
        if (size := size + len(chunk)) > limit:
            raise UpstreamError(f"{host} sent more than {limit}")
        chunks.append(chunk)
    is_gzip = "gzip" in response.headers.get("Content-Encoding", "").lower()
    pieces = _inflate(chunks, limit, host) if is_gzip else chunks
    return await compute(size / _COMPRESSED_BYTES_PER_FILE, partial(b"".join, pieces))


def _inflate(chunks: list[bytes], limit: Size, host: str | None) -> Iterator[bytes]:
    inflater, size = isal_zlib.decompressobj(GZIP), 0
    try:
        for chunk in chunks:
            while piece := inflater.decompress(chunk, MIB):
                if (size := size + len(piece)) > limit:
                    raise UpstreamError(f"{host} sent more than {limit}")
                yield piece
                give_way()
                chunk = inflater.unconsumed_tail
    except isal_zlib.error as error:  # type: ignore[misc]
        raise UpstreamError(f"{host} sent a body that is not the gzip that it claims") from error
    if not inflater.eof:
        raise UpstreamError(f"{host} sent a body that ends early")

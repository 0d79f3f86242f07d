"""Moving a file that is too large to hold, at full speed or as a slow client."""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path

import aiohttp
from isal.isal_zlib import crc32

from benchmarks.client import FILE, Headers
from benchmarks.errors import require
from benchmarks.processes import MIB
from benchmarks.uploads import FORM, FORM_END

_SLOW_PIECES, _SLOW_PIECE, _SLOW_PAUSE = 100, 65536, 0.02
"""A slow client crawls for two seconds, in which a server could buffer a gigabyte, then hurries."""


def checksum(path: Path) -> int:
    """A CRC, since a stronger hash would make the client the bottleneck."""
    total = 0
    with path.open("rb") as file:
        while piece := file.read(MIB):
            total = crc32(piece, total)
    return total


async def download(session: aiohttp.ClientSession, url: str, expected: int, slow: bool) -> None:
    total = 0
    async with session.get(url, headers=FILE, read_bufsize=MIB) as response:
        require(response.status == 200, f"GET {url} gave {response.status}")
        for _ in range(_SLOW_PIECES if slow else 0):
            total = crc32(await response.content.read(_SLOW_PIECE), total)
            await asyncio.sleep(_SLOW_PAUSE)
        async for piece, _ in response.content.iter_chunks():
            total = crc32(piece, total)
    require(total == expected, f"{url} has the wrong bytes")


async def upload(
    session: aiohttp.ClientSession, url: str, credentials: Headers, start: bytes, path: Path
) -> None:
    async def body() -> AsyncIterator[bytes]:
        yield start
        with path.open("rb") as file:
            while piece := file.read(MIB):
                yield piece
        yield FORM_END

    length = {"Content-Length": str(len(start) + path.stat().st_size + len(FORM_END))}
    async with session.post(url, headers=FORM | credentials | length, data=body()) as response:
        require(response.status == 200, f"Upload gave {response.status}: {await response.text()}")

"""Sending an answer: conditions, ranges, and bodies in memory, on disk or still arriving."""

import asyncio
import logging
import re
import socket
import struct
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import BinaryIO

from aiohttp import hdrs, web

from wheelgate.core.errors import WheelgateError
from wheelgate.core.model import OnDisk, Streamed
from wheelgate.core.units import KIB
from wheelgate.gateway.http.responses import CachedResponse
from wheelgate.store.blobs.verification import CHECKED_FIRST, StoredBlob

log = logging.getLogger(__name__)
PIECE = 256 * KIB
_ONE_RANGE = re.compile(r"bytes=\s*([0-9]{0,19})-([0-9]{0,19})\s*", re.IGNORECASE)


def _is_known(request: web.BaseRequest, etag: str | None) -> bool:
    # A proxy that compresses or decompresses weakens the tag, so weak ones count.
    tags = request.headers.get(hdrs.IF_NONE_MATCH, "").split(",")
    return any(tag.strip().removeprefix("W/") in (etag, "*") for tag in tags)


def _asked_range(request: web.BaseRequest, answer: CachedResponse) -> range | None:
    """None for the whole. An empty range cannot be satisfied."""
    asked = _ONE_RANGE.fullmatch(request.headers.get(hdrs.RANGE, ""))
    if not asked or answer.size is None or "Accept-Ranges" not in answer.headers:
        return None
    first, last = asked.groups()
    if request.headers.get(hdrs.IF_RANGE, answer.etag) != answer.etag or not (first or last):
        return None
    if not first:
        return range(max(0, answer.size - int(last)), answer.size)
    if last and int(last) < int(first):
        return None
    return range(int(first), min(int(last) + 1, answer.size) if last else answer.size)


async def send(request: web.BaseRequest, answer: CachedResponse) -> web.StreamResponse:
    """Raises FileNotFoundError or Damaged, with nothing sent, for a stored file that is so."""
    if _is_known(request, answer.etag):
        return web.Response(status=304, headers=answer.headers)
    status, headers, start, stop = 200, dict(answer.headers), 0, answer.size
    if (part := _asked_range(request, answer)) is not None:
        if not part:
            return web.Response(status=416, headers={"Content-Range": f"bytes */{answer.size}"})
        status, start, stop = 206, part.start, part.stop
        headers["Content-Range"] = f"bytes {start}-{stop - 1}/{answer.size}"
    if stop is not None:
        headers["Content-Length"] = str(stop - start)
    if request.method == "HEAD":
        return web.StreamResponse(status=status, headers=headers)
    if answer.fits_one_write:
        return web.Response(status=status, headers=headers, body=bytes(answer.body[start:stop]))
    response = web.StreamResponse(status=status, headers=headers)
    if isinstance(answer.content, OnDisk):
        await _send_file(request, response, answer.content, start, stop or 0)
    elif isinstance(answer.content, Streamed):
        await _stream(request, response, answer.content.read(start, stop))
    else:
        await response.prepare(request)
        body = answer.body[start:stop]
        for offset in range(0, len(body), PIECE):
            await response.write(body[offset : offset + PIECE])
    return response


async def _send_file(
    request: web.BaseRequest, response: web.StreamResponse, file: OnDisk, start: int, stop: int
) -> None:
    with file.path.open("rb") as opened:
        if not isinstance(file, StoredBlob) or not file.begin_check(opened.fileno()):
            await response.prepare(request)
        elif stop - start <= CHECKED_FIRST:
            await file.confirm(opened.fileno())
            await response.prepare(request)
        else:  # Too large to wait for, so only its last byte waits.
            await response.prepare(request)
            await _send_part(request, opened, start, stop - 1)
            start = stop - 1
            try:
                await file.confirm(opened.fileno())
            except WheelgateError as error:
                log.warning("Broke off a download: %s", error)
                _break_off(request)
        await _send_part(request, opened, start, stop)


async def _send_part(request: web.BaseRequest, opened: BinaryIO, start: int, stop: int) -> None:
    if request.transport is None or request.transport.is_closing():
        raise ConnectionResetError
    loop = asyncio.get_running_loop()
    try:
        sent = await loop.sendfile(request.transport, opened, start, stop - start)
    except OSError:
        sent = 0
    if sent < stop - start:
        _break_off(request)


async def _stream(
    request: web.BaseRequest, response: web.StreamResponse, chunks: AsyncGenerator[bytes, None]
) -> None:
    async with aclosing(chunks):
        # A failure before the first chunk can still be given a status.
        first = await anext(chunks, b"")
        await response.prepare(request)
        try:
            await response.write(first)
            async for chunk in chunks:
                await response.write(chunk)
        except WheelgateError as error:
            log.warning("Broke off a download: %s", error)
            _break_off(request)


def _break_off(request: web.BaseRequest) -> None:
    """A reset, because to an HTTP/1.0 proxy a plain close looks like the end of the body."""
    if request.transport is not None:
        with suppress(OSError):
            connection = request.transport.get_extra_info("socket")
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        request.transport.abort()
    raise ConnectionResetError

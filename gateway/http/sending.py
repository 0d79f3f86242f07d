"""Sending a response: conditions, ranges, and bodies in memory, on disk or still arriving."""

import asyncio
import logging
import os
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import NoReturn

from aiohttp import hdrs, web

from wheelgate.core.errors import WheelgateError
from wheelgate.core.model import OnDisk, Streamed
from wheelgate.gateway.http.connection import connection_of
from wheelgate.gateway.http.responses import CachedResponse
from wheelgate.gateway.http.transfers import PIECE, reset, transfer_for
from wheelgate.store.blobs.verification import CHECKED_FIRST, StoredBlob

log = logging.getLogger(__name__)
_ONE_RANGE = re.compile(r"bytes=\s*([0-9]{0,19})-([0-9]{0,19})\s*", re.IGNORECASE)


def _asked_range(request: web.BaseRequest, cached: CachedResponse) -> range | None:
    """None for the whole. An empty range cannot be satisfied."""
    asked = _ONE_RANGE.fullmatch(request.headers.get(hdrs.RANGE, ""))
    if not asked or cached.size is None or "Accept-Ranges" not in cached.headers:
        return None
    first, last = asked.groups()
    if request.headers.get(hdrs.IF_RANGE, cached.etag) != cached.etag or not (first or last):
        return None
    if not first:
        return range(max(0, cached.size - int(last)), cached.size)
    if last and int(last) < int(first):
        return None
    return range(int(first), min(int(last) + 1, cached.size) if last else cached.size)


async def send(request: web.BaseRequest, cached: CachedResponse) -> web.StreamResponse:
    """Raises FileNotFoundError or Damaged, with nothing sent, for a stored file that is so."""
    if cached.matches(request.headers.get(hdrs.IF_NONE_MATCH, "")):
        return web.Response(status=304, headers=cached.headers)
    status, headers, start, stop = 200, dict(cached.headers), 0, cached.size
    if (part := _asked_range(request, cached)) is not None:
        if not part:
            return web.Response(status=416, headers={"Content-Range": f"bytes */{cached.size}"})
        status, start, stop = 206, part.start, part.stop
        headers["Content-Range"] = f"bytes {start}-{stop - 1}/{cached.size}"
    if stop is not None:
        headers["Content-Length"] = str(stop - start)
    if request.method == "HEAD":
        return web.StreamResponse(status=status, headers=headers)
    if cached.content is None and (stop or 0) - start <= PIECE // 4:
        return web.Response(status=status, headers=headers, body=bytes(cached.body[start:stop]))
    response = web.StreamResponse(status=status, headers=headers)
    if isinstance(cached.content, OnDisk):
        await _send_file(request, response, cached.content, start, stop or 0)
    elif isinstance(cached.content, Streamed):
        await _stream(request, response, cached.content.read(start, stop))
    else:
        await _send_range(request, response, cached.body, start, stop or 0)
    return response


async def _send_file(
    request: web.BaseRequest, response: web.StreamResponse, file: OnDisk, start: int, stop: int
) -> None:
    with file.path.open("rb", buffering=0) as opened:
        descriptor = opened.fileno()
        if isinstance(file, StoredBlob) and file.begin_check(descriptor):
            is_early = stop - start > CHECKED_FIRST
            if is_early:  # Too large to wait for, so only its last byte waits.
                await _send_range(request, response, descriptor, start, stop - 1)
                start = stop - 1
            try:
                await file.confirm(descriptor)
            except WheelgateError as error:
                if not is_early:
                    raise
                _break_off(request, error)
        await _send_range(request, response, descriptor, start, stop)


async def _send_range(
    request: web.BaseRequest,
    response: web.StreamResponse,
    body: memoryview | int,
    start: int,
    stop: int,
) -> None:
    """`body` may be an open file's descriptor."""
    await response.prepare(request)
    connection, is_complete = connection_of(request), asyncio.Future[bool]()
    own = os.dup(body) if isinstance(body, int) else body
    connection.send(transfer_for(connection.is_tls, b"", own, start, stop), is_complete.set_result)
    if not await asyncio.shield(is_complete):
        raise ConnectionResetError


def _break_off(request: web.BaseRequest, error: WheelgateError) -> NoReturn:
    log.warning("Broke off a download: %s", error)
    reset(connection_of(request).transport)
    raise ConnectionResetError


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
            _break_off(request, error)

"""Reading a request's body within limits of time and size."""

import asyncio
from collections.abc import AsyncIterator

from aiohttp import hdrs, web
from aiohttp.http_exceptions import HttpProcessingError

from wheelgate.auth.tokens import parse_lifetime
from wheelgate.core.errors import Invalid, TooLarge, TooSlow
from wheelgate.core.units import Size


async def body_chunks(request: web.BaseRequest, idle_timeout: float) -> AsyncIterator[bytes]:
    if request.headers.get(hdrs.EXPECT, "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    while not request.content.at_eof():
        try:
            async with asyncio.timeout(idle_timeout):
                chunk = await request.content.readany()
        except TimeoutError:
            raise TooSlow(f"No part of the request arrived for {idle_timeout:g} seconds") from None
        except (web.RequestPayloadError, HttpProcessingError) as error:
            raise Invalid("The request's body is malformed or cut short") from error
        if chunk:
            yield chunk


async def small_body(request: web.BaseRequest, limit: Size, idle_timeout: float) -> bytes:
    body = b""
    if (request.content_length or 0) <= limit:
        async for chunk in body_chunks(request, idle_timeout):
            if len(body := body + chunk) > limit:
                break
        else:
            return body
    raise TooLarge(f"The request's body is larger than {limit}")


def lifetime_of(expires: str | None, field: str = "expires") -> float | None:
    try:
        return parse_lifetime(expires or "never")
    except ValueError as error:
        raise Invalid(f"{field}: {error}") from error

"""What an upstream's own JSON API says of a release's vulnerabilities."""

import asyncio
from typing import Any
from urllib.parse import quote

import msgspec

from wheelgate.core.cpu import decode
from wheelgate.core.errors import UpstreamError
from wheelgate.core.names import NormalizedName
from wheelgate.core.units import MIB, Size
from wheelgate.upstream.http.client import Client
from wheelgate.upstream.pages.client import UpstreamPageClient

MAX_ANSWER = Size(16 * MIB)
TIMEOUT = 3.0


class _Release(msgspec.Struct):
    vulnerabilities: list[dict[str, Any]] | None = None


async def reported(
    client: Client, pages: UpstreamPageClient, project: NormalizedName, version: str
) -> list[dict[str, Any]] | None:
    """None if the upstream has no such API. Raises UpstreamError if it cannot say just now."""
    if client.offline or not pages.source.endswith("/simple/"):
        return None
    if await pages.are_down():
        raise UpstreamError("the upstream is down")
    url = f"{pages.source.removesuffix('simple/')}pypi/{project}/{quote(version, safe='')}/json"
    try:
        async with asyncio.timeout(TIMEOUT):
            body = await client.read(url, {"Accept": "application/json"}, MAX_ANSWER)
    except TimeoutError as error:
        raise UpstreamError("the upstream did not answer in time") from error
    if body is None:
        return None
    try:
        release = await decode(len(body), lambda: msgspec.json.decode(body, type=_Release))
    except (ValueError, RecursionError):
        return None
    return release.vulnerabilities

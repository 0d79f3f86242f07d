"""The response cache: rendered pages and small files, kept while their dependencies hold."""

import sys
from collections.abc import Callable, Coroutine, Hashable
from contextlib import suppress
from typing import Any

from aiohttp import hdrs, web
from cachetools import LRUCache

from wheelgate.core.invalidation import are_valid, revalidate
from wheelgate.core.model import Streamed
from wheelgate.core.single_flight import SingleFlight
from wheelgate.gateway.http.context import RequestContext
from wheelgate.gateway.http.responses import CachedResponse
from wheelgate.gateway.http.sending import send

MAX_REQUEST_KEYS = 100_000
MAX_REQUEST_KEY = 1024

RequestKey = tuple[bytes, str, str, str, str]
"""All of a request that can select a response: its target, Host, Accept, Accept-Encoding, and the
index that its host name stands for."""
Build = Callable[[], Coroutine[Any, Any, CachedResponse]]


class ResponseCache:
    """Responses by a key that their route chooses, and for the fast path by request."""

    def __init__(self, size: int) -> None:
        self.responses: LRUCache[Hashable, CachedResponse] = LRUCache(size, lambda r: r.weight)
        self.requests: dict[RequestKey, tuple[Hashable, str]] = {}
        """The key that the router found for a request, and the path to log."""
        self._building: SingleFlight[CachedResponse] = SingleFlight()

    async def get(self, key: Hashable, build: Build) -> CachedResponse:
        """For a principal who has passed the access check."""
        response = self.responses.get(key)
        if response is None or not await revalidate(response.dependencies):
            joined = key in self._building
            response = await self._building.share(key, lambda: self._build(key, build))
            if joined and not are_valid(response.dependencies):
                # That build began before this request, and may have missed a change before it.
                response = await self._building.share(key, lambda: self._build(key, build))
        return response

    async def serve(
        self, context: RequestContext, key: Hashable, build: Build
    ) -> web.StreamResponse:
        """Sends the response, and lets the fast path answer the same request from now on."""
        response = await self.get(key, build)
        self.allow_fast_path(context, key)
        return await send(context.request, response)

    def allow_fast_path(self, context: RequestContext, key: Hashable) -> None:
        """Only where nothing but the request's RequestKey went into the key."""
        target, headers = context.request.raw_path, context.request.headers
        names = (hdrs.HOST, hdrs.ACCEPT, hdrs.ACCEPT_ENCODING)
        host, accept, encoding = (sys.intern(",".join(headers.getall(n, ()))) for n in names)
        if target.isascii() and len(target + host + accept + encoding) <= MAX_REQUEST_KEY:
            if len(self.requests) >= MAX_REQUEST_KEYS:
                self.requests.clear()
            request = target.encode(), host, accept, encoding, context.mounted
            self.requests[request] = key, context.path

    def builds_under_way(self) -> int:
        return len(self._building)

    def forget(self, key: Hashable) -> None:
        self.responses.pop(key, None)

    async def _build(self, key: Hashable, build: Build) -> CachedResponse:
        self.forget(key)
        response = await build()
        if not isinstance(response.content, Streamed) and are_valid(response.dependencies):
            with suppress(ValueError):  # Larger than the whole cache.
                self.responses[key] = response
        return response

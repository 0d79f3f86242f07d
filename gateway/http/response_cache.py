"""The response cache: rendered pages and small files, kept while their dependencies hold."""

import sys
from collections.abc import Awaitable, Callable, Container, Coroutine, Hashable
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import Any

from aiohttp import hdrs, web
from cachetools import LRUCache

from wheelgate.core.invalidation import are_valid, revalidate
from wheelgate.core.model import Lookup, Streamed
from wheelgate.core.single_flight import SingleFlight
from wheelgate.gateway.http.context import RequestContext, Subject
from wheelgate.gateway.http.disk_cache import READ_INLINE, DiskCache, DiskEntry, Probe
from wheelgate.gateway.http.responses import HITS_TO_PROMOTE, CachedResponse
from wheelgate.gateway.http.sending import send

MAX_REQUEST_KEYS = 100_000
MAX_REQUEST_KEY = 1024
VIEW_SHARE = 8

RequestKey = tuple[bytes, str, str, str, str]
"""All of a request that can select a response: its target, Host, Accept, Accept-Encoding, and the
index that its host name stands for."""
Build = Callable[[], Coroutine[Any, Any, CachedResponse]]


Render = Callable[[], Awaitable[tuple[CachedResponse, Lookup]]]
Pool = LRUCache[Hashable, CachedResponse]


class ResponseCache:
    """Responses by a key that their route chooses, and for the fast path by request.

    Views have a pool of their own, since there is no end to how many can be asked for.
    """

    def __init__(self, size: int, disk: DiskCache) -> None:
        weight = attrgetter("weight")
        self._responses: Pool = LRUCache(size - size // VIEW_SHARE, weight)
        self._views: Pool = LRUCache(size // VIEW_SHARE, weight)
        self.requests: dict[RequestKey, tuple[Pool, Hashable, str]] = {}
        """Where the router found the response to a request, and the path to log."""
        self._view_requests: list[RequestKey] = []
        self._disk = disk
        self._building: SingleFlight[CachedResponse] = SingleFlight()

    async def get(self, key: Hashable, build: Build, is_view: bool = False) -> CachedResponse:
        """For a principal who has passed the access check."""
        pool = self._views if is_view else self._responses
        response = pool.get(key)
        if response is None and (entry := self._disk.entries.get(key)):
            response = await self._disk.read(entry)
            if response and (entry.file.size > READ_INLINE or self._is_hot(entry)):
                _keep(pool, key, response)
        if response is None or not await revalidate(response.dependencies):
            joined, work = key in self._building, partial(self._build, pool, key, build)
            response = await self._building.share(key, work)
            if joined and not are_valid(response.dependencies):
                # That build began before this request, and may have missed a change before it.
                response = await self._building.share(key, work)
        return response

    async def serve(
        self, context: RequestContext, key: Hashable, build: Build, is_view: bool = False
    ) -> web.StreamResponse:
        """Sends the response, and lets the fast path answer the same request from now on."""
        response = await self.get(key, build, is_view)
        self.allow_fast_path(context, key, is_view)
        return await send(context.request, response)

    def with_disk(self, key: Hashable, subject: Subject, probe: Probe, render: Render) -> Build:
        """The Build of a project's page, which is kept on disk as well."""
        is_outdated = key in self._responses or key in self._disk.entries

        async def build() -> CachedResponse:
            if not is_outdated and (restored := await self._disk.restore(key, subject, probe)):
                return restored
            response, found = await render()
            self._disk.add(key, response, found)
            return response

        return build

    def from_disk(self, key: Hashable) -> tuple[CachedResponse, bytes] | None:
        """For the fast path: a small page that is no longer in memory, and its `wire`."""
        try:
            entry = self._disk.entries[key]
        except KeyError:
            return None
        if entry.file.size > READ_INLINE or (wire := entry.file.read()) is None:
            return None
        if self._is_hot(entry):
            _keep(self._responses, key, entry.with_wire(wire))
        return entry.response, wire

    def allow_fast_path(
        self, context: RequestContext, key: Hashable, is_view: bool = False
    ) -> None:
        """Only where nothing but the request's RequestKey went into the key."""
        target, headers = context.request.raw_path, context.request.headers
        names = (hdrs.HOST, hdrs.ACCEPT, hdrs.ACCEPT_ENCODING)
        host, accept, encoding = (sys.intern(",".join(headers.getall(n, ()))) for n in names)
        request = target.encode(errors="replace"), host, accept, encoding, context.mounted
        if not target.isascii() or sum(map(len, request)) > MAX_REQUEST_KEY:
            return
        if len(self.requests) >= MAX_REQUEST_KEYS:
            self.requests.clear()
        if is_view:
            if len(self._view_requests) >= MAX_REQUEST_KEYS // VIEW_SHARE:
                while self._view_requests:
                    self.requests.pop(self._view_requests.pop(), None)
            self._view_requests.append(request)
        self.requests[request] = self._views if is_view else self._responses, key, context.path

    def inherit(self, old: "ResponseCache", indexes: Container[str]) -> None:
        """Keep the responses of these indexes through a reload.

        They are copied, since requests under way still add to the old cache. Which request gets
        which is learnt anew, since an address may now be another index's.
        """

        def is_kept(response: CachedResponse) -> bool:
            subject = response.subject
            return subject.project is not None and subject.index_name in indexes

        for pool, old_pool in (self._responses, old._responses), (self._views, old._views):
            for key, response in list(old_pool.items()):
                if is_kept(response):
                    _keep(pool, key, response)
        for key, entry in list(old._disk.entries.items()):
            if is_kept(entry.response):
                self._disk.entries[key] = entry

    def builds_under_way(self) -> int:
        return len(self._building)

    def forget(self, key: Hashable) -> None:
        self._responses.pop(key, None)
        self._views.pop(key, None)
        self._disk.forget(key)

    async def close(self) -> None:
        await self._disk.close()

    @staticmethod
    def _is_hot(entry: DiskEntry) -> bool:
        """Counts a hit. Bringing back every page that is read would only push others out."""
        entry.hits += 1
        return entry.hits % HITS_TO_PROMOTE == 0

    async def _build(self, pool: Pool, key: Hashable, build: Build) -> CachedResponse:
        self.forget(key)
        response = await build()
        if not isinstance(response.content, Streamed) and are_valid(response.dependencies):
            _keep(pool, key, response)
        return response


def _keep(pool: Pool, key: Hashable, response: CachedResponse) -> None:
    with suppress(ValueError):  # Larger than the whole pool.
        pool[key] = response

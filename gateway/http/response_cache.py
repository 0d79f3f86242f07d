"""The warm path: an access check, a look-up and a write."""

from collections.abc import Callable, Coroutine, Hashable
from contextlib import suppress
from typing import Any

from aiohttp import hdrs, web
from aiohttp.http_parser import RawRequestMessage
from cachetools import LRUCache
from multidict import CIMultiDictProxy

from wheelgate.auth.authenticator import Authenticator
from wheelgate.core.counters import Counters
from wheelgate.core.invalidation import are_valid, revalidate
from wheelgate.core.model import Streamed
from wheelgate.core.single_flight import SingleFlight
from wheelgate.gateway.http.responses import CachedResponse
from wheelgate.gateway.http.routing import RequestContext
from wheelgate.services.usage import Usage
from wheelgate.store.db.database import Database

MAX_SPELLINGS = 50_000
MAX_SPELLING = 1024
MAX_READERS = 256

RequestKey = tuple[str, str, str, str]
"""All of a request that can select an answer: its target, Host, Accept and Accept-Encoding."""


def _accepts(headers: CIMultiDictProxy[str]) -> tuple[str, str]:
    lines = headers.getall
    return ",".join(lines(hdrs.ACCEPT, ())), ",".join(lines(hdrs.ACCEPT_ENCODING, ()))


class ResponseCache:
    def __init__(
        self, size: int, db: Database, tokens: Authenticator, usage: Usage, counters: Counters
    ) -> None:
        self._answers: LRUCache[Hashable, CachedResponse] = LRUCache(
            size, lambda answer: answer.weight
        )
        self._keys: dict[RequestKey, Hashable] = {}
        self._building: SingleFlight[CachedResponse] = SingleFlight()
        self._is_behind = db.is_behind
        self._tokens = tokens
        self._usage = usage
        self._counters = counters
        self.routed_kinds: set[str] = set()
        """Kinds of request that must reach the router, to be limited or logged."""

    def instant(self, message: RawRequestMessage, now: float) -> bytes | bytearray | None:
        """The response to a GET, if it can be had with no I/O. None sends it to the router."""
        header = message.headers.get
        accepts = _accepts(message.headers)
        host = header(hdrs.HOST, "")
        try:
            answer = self._answers[self._keys[message.path, host, *accepts]]
        except KeyError:
            return None
        if self._is_behind() or header(hdrs.RANGE) or not answer.fits_one_write:
            return None
        if header(hdrs.X_FORWARDED_HOST, host) != host:
            return None
        for dependency in answer.dependencies:
            if dependency.expires <= now:
                return None
        kind, _, _, is_guarded = answer.subject
        if is_guarded and (
            self._tokens.remembered(header(hdrs.AUTHORIZATION), now) not in answer.readers
        ):
            return None
        counters = self._counters
        if (known := header(hdrs.IF_NONE_MATCH)) is not None:
            if known != answer.etag:
                return None
            counters["requests", kind, "304"] += 1
            return answer.not_modified(int(now))
        counters["requests", kind, "200"] += 1
        counters["sent_bytes", kind] += answer.size or 0
        if answer.download:
            self._usage.count(answer.download, header(hdrs.USER_AGENT, ""))
        return answer.wire(int(now))

    async def answer(
        self,
        context: RequestContext,
        key: Hashable,
        build: Callable[[], Coroutine[Any, Any, CachedResponse]],
        instant: bool = True,
    ) -> CachedResponse:
        """The prepared answer for `key`, for a caller who has passed the access check.

        Pass `instant=False` if anything but the request's Spelling went into the key.
        """
        answer = self._answers.get(key)
        if answer is None or not await revalidate(answer.dependencies):
            joined = key in self._building
            answer = await self._building.share(key, lambda: self._build(key, build))
            if joined and not are_valid(answer.dependencies):
                # That build began before this request, and may have missed a change before it.
                answer = await self._building.share(key, lambda: self._build(key, build))
        if instant and answer.fits_one_write and answer.subject.kind not in self.routed_kinds:
            self._remember(context.request, key)
            if len(answer.readers) >= MAX_READERS:
                answer.readers.clear()
            answer.readers.add(context.principal)
        return answer

    def under_way(self) -> int:
        return len(self._building)

    def forget(self, key: Hashable) -> None:
        self._answers.pop(key, None)

    async def _build(
        self, key: Hashable, build: Callable[[], Coroutine[Any, Any, CachedResponse]]
    ) -> CachedResponse:
        self.forget(key)
        answer = await build()
        if not isinstance(answer.content, Streamed) and are_valid(answer.dependencies):
            with suppress(ValueError):  # Larger than the whole cache.
                self._answers[key] = answer
        return answer

    def _remember(self, request: web.BaseRequest, key: Hashable) -> None:
        header = request.headers.get
        spelling = (request.raw_path, header(hdrs.HOST, ""), *_accepts(request.headers))
        is_plain = header(hdrs.X_FORWARDED_HOST, spelling[1]) == spelling[1]
        if is_plain and sum(map(len, spelling)) <= MAX_SPELLING:
            if len(self._keys) >= MAX_SPELLINGS:
                self._keys.clear()
            self._keys[spelling] = key

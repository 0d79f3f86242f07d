"""The negative cache: short-lived entries for a project not found or an upstream that is down."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from wheelgate.config.extras import require_extra

log = logging.getLogger(__name__)
T = TypeVar("T")

REDIS_TIMEOUT = 0.25
REDIS_COOLDOWN = 5.0
REDIS_CALLS_AT_ONCE = 32


class CircuitBreaker:
    """A circuit breaker for Redis: after a failure, calls are skipped for a while."""

    def __init__(self) -> None:
        self._open_until = 0.0
        self._slots = asyncio.Semaphore(REDIS_CALLS_AT_ONCE)

    async def call(self, work: Callable[[], Awaitable[T]]) -> T | None:
        """None when Redis cannot be asked."""
        from redis import RedisError  # An optional extra.

        if time.monotonic() < self._open_until:
            return None
        try:
            pending = work()
            async with self._slots, asyncio.timeout(REDIS_TIMEOUT):
                return await pending
        except (RedisError, OSError) as error:
            self._open_until = time.monotonic() + REDIS_COOLDOWN
            log.warning("Redis failed (%s); going on without it", type(error).__name__)
            return None


class NegativeCache:
    """Expiring keys, in memory or in Redis.

    Losing one costs a call to the upstream, never a wrong answer.
    """

    def __init__(self, redis: str | None = None) -> None:
        if redis:
            require_extra("redis", "redis")
        self._redis = redis
        self._breaker = CircuitBreaker()
        self._cache: Any = None

    def _open(self) -> Any:
        # Importing aiocache takes memory that a gateway with a healthy upstream may never need.
        import aiocache

        if self._cache is None and self._redis:
            from redis.asyncio import Redis  # An optional extra.

            self._cache = aiocache.RedisCache(namespace="wheelgate", timeout=None)
            self._cache.client = Redis.from_url(self._redis)
        elif self._cache is None:
            self._cache = aiocache.SimpleMemoryCache(timeout=None)
        return self._cache

    async def _call(self, work: Callable[[Any], Awaitable[T]]) -> T | None:
        cache = self._open()
        return await (self._breaker.call(lambda: work(cache)) if self._redis else work(cache))

    async def until(self, key: str) -> float | None:
        """When the entry expires, or None if it is not set."""
        if self._cache is None and not self._redis:
            return None
        return await self._call(lambda cache: cache.get(key))

    async def set(self, key: str, expires: float, now: float) -> None:
        if expires > now + 0.001:
            await self._call(lambda cache: cache.set(key, expires, ttl=float(expires - now)))

    async def clear(self, key: str) -> None:
        if self._cache is not None or self._redis:
            await self._call(lambda cache: cache.delete(key))

    async def close(self) -> None:
        if self._cache is not None:
            await (self._cache.client.aclose() if self._redis else self._cache.clear())

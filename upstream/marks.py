"""Short-lived notes that save a call: a project was not found, an upstream is down."""

from functools import cached_property
from typing import Any


class Marks:
    """Losing a mark costs a call to the upstream, never a wrong answer."""

    @cached_property
    def _cache(self) -> Any:
        from aiocache import SimpleMemoryCache

        return SimpleMemoryCache(timeout=None)

    async def until(self, key: str) -> float | None:
        """When the mark lapses, or None if it is not set."""
        expires: float | None = await self._cache.get(key)
        return expires

    async def set(self, key: str, expires: float, now: float) -> None:
        if expires > now:
            await self._cache.set(key, expires, ttl=expires - now)

    async def clear(self, key: str) -> None:
        await self._cache.delete(key)

    async def close(self) -> None:
        if "_cache" in vars(self):
            await self._cache.clear()

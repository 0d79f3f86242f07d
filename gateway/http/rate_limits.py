"""Rate limits: a budget for each kind of request, per token or else per address."""

import time
from functools import cached_property
from typing import Any

from msgspec import structs

from wheelgate.config.settings import RateLimits
from wheelgate.core.errors import RateLimited
from wheelgate.upstream.pages.negative_cache import CircuitBreaker


class RateLimiter:
    """Budgets are shared through Redis where there is one, and are each process's own otherwise."""

    def __init__(self, rates: RateLimits, redis: str | None) -> None:
        self.rates: dict[str, str] = {
            key: rate for key, rate in structs.asdict(rates).items() if rate
        }
        self._redis = redis
        self._breaker = CircuitBreaker()

    @cached_property
    def _items(self) -> dict[str, Any]:
        from limits import parse

        return {budget: parse(rate) for budget, rate in self.rates.items()}

    @cached_property
    def _local(self) -> Any:
        return _window("async+memory://")

    @cached_property
    def _shared(self) -> Any:
        return _window(f"async+{self._redis}", implementation="redispy")

    async def spend(self, budget: str, who: str) -> None:
        if budget not in self.rates:
            return
        item = self._items[budget]

        async def wait_in(window: Any) -> float:
            if await window.hit(item, budget, who):
                return 0
            return max(
                1.0, float((await window.get_window_stats(item, budget, who))[0]) - time.time()
            )

        wait = await self._breaker.call(lambda: wait_in(self._shared)) if self._redis else None
        if wait := await wait_in(self._local) if wait is None else wait:
            raise RateLimited(
                f"Too many requests: rate_limit.{budget} is {self.rates[budget]}", wait
            )


def _window(url: str, **options: str) -> Any:
    from limits.aio.strategies import SlidingWindowCounterRateLimiter
    from limits.storage import storage_from_string

    return SlidingWindowCounterRateLimiter(storage_from_string(url, **options))

"""Rate limits: a budget for each kind of request, per token or else per address."""

import re
import time
from functools import cached_property
from typing import Any

from msgspec import structs

from wheelgate.auth.principals import Principal
from wheelgate.config.settings import RateLimits
from wheelgate.core.errors import RateLimited
from wheelgate.upstream.pages.negative_cache import CircuitBreaker

MAX_RESERVED = 100
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class Budget:
    """A sliding window of counts in this process.

    A shared one counts in Redis, and spends here only what it has reserved there.
    """

    def __init__(self, rate: str, is_shared: bool) -> None:
        self.rate = rate
        self.limit, *multiple = map(int, re.findall(r"\d+", rate))
        self.seconds = _SECONDS[rate.lstrip("0123456789/ ")[0].lower()] * (multiple or [1])[0]
        self.reserved: dict[str, int] | None = {} if is_shared else None
        self._ends = 0.0
        self._current: dict[str, int] = {}
        self._previous: dict[str, int] = {}

    def try_spend(self, principal: Principal, address: str, now: float) -> bool:
        """With no I/O. If it says no, RateLimiter.spend has the last word."""
        who = principal.key if principal.is_known else f" {address}"
        if now >= self._ends:
            self._slide(now)
        if self.reserved is None:
            return self.count(who, now)
        left = self.reserved.get(who, 0)
        if left:
            self.reserved[who] = left - 1
        return left > 0

    def count(self, who: str, now: float) -> bool:
        used = self._current.get(who, 0) + 1
        if used + self._previous.get(who, 0) * (self._ends - now) / self.seconds > self.limit:
            return False
        self._current[who] = used
        return True

    def wait(self, who: str, now: float) -> float:
        """How long until one more fits."""
        room, earlier = self.limit - self._current.get(who, 0) - 1, self._previous.get(who, 0)
        if room < 0 or not earlier:
            return self._ends - now + self.seconds / self.limit
        return self._ends - now - self.seconds * room / earlier

    def _slide(self, now: float) -> None:
        self._previous = self._current if now < self._ends + self.seconds else {}
        self._current, self._ends = {}, (now // self.seconds + 1) * self.seconds
        if self.reserved:
            self.reserved.clear()


class RateLimiter:
    """The budgets. They are shared through Redis where there is one, and while it answers."""

    def __init__(self, rates: RateLimits, redis: str | None) -> None:
        given = structs.asdict(rates).items()
        self.budgets = {kind: Budget(rate, bool(redis)) for kind, rate in given if rate}
        self._redis = redis
        self._breaker = CircuitBreaker()

    async def spend(self, kind: str, principal: Principal, address: str) -> None:
        """Raises RateLimited."""
        budget, now = self.budgets.get(kind), time.time()
        if budget is None or budget.try_spend(principal, address, now):
            return
        who, wait = principal.key if principal.is_known else f" {address}", None
        if self._redis:
            wait = await self._breaker.call(lambda: self._reserve(kind, budget, who))
        if wait is None:
            wait = 0 if budget.count(who, now) else max(1, budget.wait(who, now))
        if wait:
            raise RateLimited(f"Too many requests: rate_limit.{kind} is {budget.rate}", wait)

    async def _reserve(self, kind: str, budget: Budget, who: str) -> float:
        """Takes a thousandth of the limit at a time. Returns how long to wait, or 0."""
        from limits import RateLimitItemPerSecond  # Needed only with Redis.

        item = RateLimitItemPerSecond(budget.limit, budget.seconds)
        for cost in dict.fromkeys((min(MAX_RESERVED, budget.limit // 1000 or 1), 1)):
            if await self._shared.hit(item, kind, who, cost=cost):
                if cost > 1 and budget.reserved is not None:
                    budget.reserved[who] = budget.reserved.get(who, 0) + cost - 1
                return 0
        resets_at = float((await self._shared.get_window_stats(item, kind, who))[0])
        return max(1.0, resets_at - time.time())

    @cached_property
    def _shared(self) -> Any:
        from limits.aio.strategies import SlidingWindowCounterRateLimiter
        from limits.storage import storage_from_string

        storage = storage_from_string(f"async+{self._redis}", implementation="redispy")
        return SlidingWindowCounterRateLimiter(storage)

"""Cache dependencies, which say how long something derived from an index stays true.

Whatever reads stored state first takes a dependency on it, and a change invalidates that. Rendered
bytes keep the dependencies of all that went into them, so they are checked with no database call.
"""

import math
import time
from collections.abc import Awaitable, Callable


class CacheDependency:
    """One source of a cached value. It is valid until it expires or is invalidated."""

    __slots__ = ("__weakref__", "expires", "renew")

    def __init__(
        self, expires: float = math.inf, revalidate: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        self.expires = expires
        self.renew = revalidate
        """Revalidates an expired source. If it changed, that invalidates another dependency."""

    def invalidate(self) -> None:
        self.expires = 0.0

    @property
    def is_invalid(self) -> bool:
        return self.renew is None and self.expires <= time.time()


Dependencies = tuple[CacheDependency, ...]


def are_valid(dependencies: Dependencies) -> bool:
    return not any(dependency.is_invalid for dependency in dependencies)


async def revalidate(dependencies: Dependencies) -> bool:
    """Revalidate what has expired, and say whether all the dependencies are still valid."""
    for dependency in dependencies:
        if (
            dependency.renew is not None
            and dependency.expires <= time.time()
            and are_valid(dependencies)
        ):
            await dependency.renew()
    return are_valid(dependencies)

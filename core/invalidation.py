"""How long something derived from an index stays true.

Whatever reads stored state first takes a stamp for it, and a change voids the stamp. Rendered bytes
keep the stamps of all that went into them, so they are checked with no database call.
"""

import math
import time
from collections.abc import Awaitable, Callable


class CacheDependency:
    __slots__ = ("__weakref__", "expires", "renew")

    def __init__(
        self, expires: float = math.inf, revalidate: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        self.expires = expires
        self.renew = revalidate
        """Revalidates an expired source. If the source changed, that voids another stamp."""

    def invalidate(self) -> None:
        self.expires = 0.0

    @property
    def is_invalid(self) -> bool:
        return self.renew is None and self.expires <= time.time()


Dependencies = tuple[CacheDependency, ...]


def are_valid(dependencies: Dependencies) -> bool:
    return not any(dependency.is_invalid for dependency in dependencies)


async def revalidate(dependencies: Dependencies) -> bool:
    """Revalidate what has expired, and say whether the lease still holds."""
    for dependency in dependencies:
        if (
            dependency.renew is not None
            and dependency.expires <= time.time()
            and are_valid(dependencies)
        ):
            await dependency.renew()
    return are_valid(dependencies)

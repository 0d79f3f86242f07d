"""How long something derived from an index stays true.

Whatever reads stored state first takes a stamp for it, and a change voids the stamp. Rendered bytes
keep the stamps of all that went into them, so they are checked with no database call.
"""

import math
import time
from collections.abc import Awaitable, Callable


class Stamp:
    __slots__ = ("__weakref__", "expires", "renew")

    def __init__(
        self, expires: float = math.inf, renew: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        self.expires = expires
        self.renew = renew
        """Revalidates an expired source. If the source changed, that voids another stamp."""

    def void(self) -> None:
        self.expires = 0.0

    @property
    def is_void(self) -> bool:
        return self.renew is None and self.expires <= time.time()


Lease = tuple[Stamp, ...]


def holds(lease: Lease) -> bool:
    return not any(stamp.is_void for stamp in lease)


async def renew(lease: Lease) -> bool:
    """Revalidate what has expired, and say whether the lease still holds."""
    for stamp in lease:
        if stamp.renew is not None and stamp.expires <= time.time() and holds(lease):
            await stamp.renew()
    return holds(lease)

"""Keeping long computation from stalling the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

INLINE_FILES = 300
"""Work on this many files takes about a millisecond, which is less than a thread would cost."""
BYTES_PER_FILE = 400

# More threads would only take the interpreter from the loop more often. The second is there so
# that a page is not kept waiting by the root list.
_threads = ThreadPoolExecutor(2, "compute")


async def compute(files: float, work: Callable[[], T]) -> T:
    """Run `work`, whose cost is about that of handling so many files."""
    if files <= INLINE_FILES:
        return work()
    return await asyncio.get_running_loop().run_in_executor(_threads, work)

"""Threads for CPU-bound work, so that it does not stall the event loop."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

INLINE_FILES = 300
"""Work on this many files takes about a millisecond, which is less than a thread would cost."""
BYTES_PER_FILE = 400
SLICE = 0.002
LONGEST_PAUSE = 0.05

# More threads would only take the interpreter from the loop more often. The second is there so
# that a page is not kept waiting by the root list.
_threads = ThreadPoolExecutor(2, "compute")
# Pages are decoded one at a time, beside that work. In one queue with it, every large page that was
# asked for would be in memory before the first had been sent.
_decoder = ThreadPoolExecutor(1, "decode")
_current = threading.local()


async def compute(files: float, work: Callable[[], T], threads: Executor = _threads) -> T:
    """Run `work`, whose cost is about that of handling so many files."""
    if files <= INLINE_FILES:
        return work()
    loop = asyncio.get_running_loop()

    def run() -> T:
        _current.loop, _current.slice_ends = loop, time.monotonic() + SLICE
        return work()

    return await loop.run_in_executor(threads, run)


async def decode(size: float, work: Callable[[], T]) -> T:
    """Run `work`, which makes a page out of so many bytes."""
    return await compute(size / BYTES_PER_FILE, work, _decoder)


def yield_to_loop() -> None:
    """In `compute`'s thread, after each slice of time: wait for one whole pass of the loop.

    Otherwise the loop has to win the interpreter back after every socket call, and falls behind.
    """
    loop = getattr(_current, "loop", None)
    if loop is not None and time.monotonic() >= _current.slice_ends:
        loop_ran = threading.Event()
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(loop.call_soon, loop_ran.set)
            loop_ran.wait(LONGEST_PAUSE)
        _current.slice_ends = time.monotonic() + SLICE

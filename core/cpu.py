"""Threads for CPU-bound work, so that it does not stall the event loop."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

INLINE_FILES = 300
"""Work on this many files takes about a millisecond, which is less than a thread would cost."""
BYTES_PER_FILE = 400
SLICE = 0.002
LONGEST_PAUSE = 0.05

LARGE_FILES = 3000
HUGE_FILES = 100_000
PER_TURN = 2

# A thread for each size of work, so that small work never waits behind large. More threads would
# only take the interpreter from the loop more often.
_small, _large, _huge = (ThreadPoolExecutor(1, name) for name in ("small", "large", "huge"))
_current = threading.local()


class _Pacer:
    """Lets a few tasks through in each turn of one loop.

    Work that has begun goes first, so that a burst is not all half done, and in memory, at once.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.passed = 0
        self.begun: deque[asyncio.Future[None]] = deque()
        self.new: deque[asyncio.Future[None]] = deque()

    def next_turn(self) -> None:
        self.passed = 0
        while (waiting := self.begun or self.new) and self.passed < PER_TURN:
            if not (waiter := waiting.popleft()).done():
                waiter.set_result(None)
                self.passed += 1
        if self.passed:
            self.loop.call_soon(self.next_turn)


async def pace(is_new: bool = False) -> None:
    """Call it before a millisecond's work that hundreds of tasks may come to at once.

    The loop reads no socket until all that is ready has run, so they would stall every client.
    """
    loop, pacer = asyncio.get_running_loop(), getattr(_current, "pacer", None)
    if pacer is None or pacer.loop is not loop:
        pacer = _current.pacer = _Pacer(loop)
    if not pacer.passed:
        loop.call_soon(pacer.next_turn)
    if pacer.passed < PER_TURN:
        pacer.passed += 1
    else:
        (pacer.new if is_new else pacer.begun).append(waiter := loop.create_future())
        await waiter


async def compute(files: float, work: Callable[[], T]) -> T:
    """Run `work`, whose cost is about that of handling so many files."""
    if files <= INLINE_FILES:
        if files > INLINE_FILES / 30:
            await pace()
        return work()
    threads = _small if files <= LARGE_FILES else _large if files <= HUGE_FILES else _huge
    loop = asyncio.get_running_loop()

    def run() -> T:
        _current.loop, _current.slice_ends = loop, time.monotonic() + SLICE
        return work()

    return await loop.run_in_executor(threads, run)


async def decode(size: float, work: Callable[[], T]) -> T:
    """Run `work`, which makes a page out of so many bytes."""
    return await compute(size / BYTES_PER_FILE, work)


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

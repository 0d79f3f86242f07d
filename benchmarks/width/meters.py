"""Measuring a server while something else happens to it."""

import asyncio
import itertools
import time
from collections.abc import Awaitable
from statistics import median
from typing import TypeVar

from benchmarks import wrk
from benchmarks.client import JSON_PAGE, Answer, Headers, fetch, new_session
from benchmarks.figures import p99
from benchmarks.servers import Server
from benchmarks.width.lab import Figure, Figures

T = TypeVar("T")
_PROBE_INTERVAL = 0.002


async def rate(label: str, checked: list[Answer], headers: Headers = JSON_PAGE) -> Figure:
    return Figure(label, (await wrk.repeat(checked, headers, seconds=1)).rate, "req/s")


async def with_probes(
    warm_url: str, work: Awaitable[T], from_due: bool = True
) -> tuple[T, list[Figure]]:
    """Ask for a warm page on a fixed schedule until `work` is done.

    Each wait counts from when its request was due, so a stall weighs as much as it lasts.
    Without `from_due` it counts from when it was sent: a steady 5 ms then builds up no backlog.
    """
    waits = []
    async with new_session() as session:
        await fetch(session, warm_url)
        started = time.perf_counter()
        task = asyncio.ensure_future(work)
        try:
            for due in itertools.count(started, _PROBE_INTERVAL):
                await asyncio.sleep(due - time.perf_counter())
                answer = await fetch(session, warm_url)
                waits.append((time.perf_counter() - due if from_due else answer.seconds) * 1000)
                if task.done() and time.perf_counter() < due + 2 * _PROBE_INTERVAL:
                    break
        finally:
            task.cancel()
    return task.result(), [
        Figure("warm page meanwhile, p99", p99(waits), "ms"),
        Figure("warm page meanwhile, worst", max(waits), "ms"),
    ]


async def with_memory(label: str, server: Server, work: Awaitable[None]) -> list[Figure]:
    """How long `work` takes, and the most that it adds to the server's RSS."""
    before = peak = server.daemon.rss_mib()
    started = time.perf_counter()
    task = asyncio.ensure_future(work)
    while not task.done():
        await asyncio.wait([task], timeout=0.05)
        peak = max(peak, server.daemon.rss_mib())
    task.result()
    return [
        Figure(label, time.perf_counter() - started, "s"),
        Figure(f"{label}, added RSS", peak - before, "MiB"),
    ]


async def compared(pages: dict[str, tuple[Answer, Headers]]) -> Figures:
    """Medians of three rounds taken in turn, and the second as a share of the first."""
    rounds = [[await rate(k, [page], asks) for k, (page, asks) in pages.items()] for _ in range(3)]
    first, second = (median(figure.value for figure in each) for each in zip(*rounds, strict=True))
    for label, value in zip(pages, (first, second), strict=True):
        yield Figure(label, value, "req/s")
    yield Figure("the second against the first", second / first * 100, "%")

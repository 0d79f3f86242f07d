"""Measuring a server while something else happens to it."""

import asyncio
import json
import sys
import time
from asyncio.subprocess import PIPE
from collections.abc import Awaitable
from statistics import median
from typing import TypeVar

from benchmarks import probe, wrk
from benchmarks.client import JSON_PAGE, Answer, Headers
from benchmarks.errors import require
from benchmarks.figures import p99
from benchmarks.servers import Server
from benchmarks.width.lab import Figure, Figures

T = TypeVar("T")


async def rate(label: str, checked: list[Answer], headers: Headers = JSON_PAGE) -> Figure:
    return Figure(label, (await wrk.repeat(checked, headers, seconds=1)).rate, "req/s")


async def with_probes(warm_url: str, work: Awaitable[T]) -> tuple[T, list[Figure]]:
    """Ask for a warm page every 2 ms, one request at a time, until `work` is done."""
    command = sys.executable, probe.__file__, warm_url, json.dumps(JSON_PAGE)
    process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE)
    try:
        require(bool(process.stdout and await process.stdout.readline()), "The probe did not start")
        result = await work
    finally:
        printed, _ = await process.communicate(b"\n")
    require(process.returncode == 0, f"The probe of {warm_url} failed")
    waits = json.loads(printed)
    return result, [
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

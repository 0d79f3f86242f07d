"""Workloads under a company's settings: TLS, tokens, limits, logs and many projects."""

import asyncio
import random
from collections.abc import Callable

from benchmarks import generated, wrk
from benchmarks.client import JSON_PAGE, Answer, fetch
from benchmarks.errors import require
from benchmarks.figures import Sample
from benchmarks.rig import Rig
from benchmarks.servers import Server, Wheelgate
from benchmarks.workloads import BASELINE, Samples, all_pages, rates, warm_pages

_MANY = generated.log_normal(12_000, median=60, mean=250)
_FEW = _MANY[120::240]
"""Fifty with the same spread of sizes."""
_LONGEST_PASS = 30


async def over_tls(workload: Callable[[Rig, str], Samples], rig: Rig, name: str) -> Samples:
    """The server keeps its cache, which takes a peer half a minute to fill, and stays on TLS."""
    server = await rig.server(name)
    if not server.certificate:
        await server.restart(rig.certificate)
    async for sample in workload(rig, name):
        yield sample


async def guarded_pages(rig: Rig, name: str) -> Samples:
    if name == BASELINE:
        samples = warm_pages(JSON_PAGE, rig, Wheelgate.name)
    else:
        settings = 'access_log = true\nrate_limit.listing = "100000000/minute"'
        server = await rig.extra("guarded", settings)
        headers = JSON_PAGE | await server.credentials("read:*:*")
        pages, _ = await all_pages(rig, server, headers)
        samples = rates(rig, name, pages, headers)
    async for sample in samples:
        yield sample


async def pages_with_ids(rig: Rig, name: str) -> Samples:
    """As behind a proxy, which gives each request an id: see rotate.lua."""
    ids = {} if name == BASELINE else {"X-Request-Id": "each"}
    async for sample in warm_pages(JSON_PAGE | ids, rig, Wheelgate.name):
        yield sample


async def _generated_pages(rig: Rig, server: Server, projects: list[str]) -> list[Answer]:
    turns = asyncio.Semaphore(8)

    async def get(project: str) -> Answer:
        async with turns:
            answer = await fetch(rig.session, server.page(project))
        is_whole = answer.body.count(b'"filename"') == generated.file_count(project)
        require(is_whole, f"{answer.url} is incomplete")
        return answer

    shuffled = random.Random(0).sample(projects, len(projects))
    return await asyncio.gather(*map(get, shuffled))


async def _filled(rig: Rig, name: str) -> tuple[Server, list[Answer]]:
    """A server that has been asked once for each of its pages, and its answers."""
    label, projects = ("few", _FEW) if name == BASELINE else ("many", _MANY)
    server = await rig.extra(label)
    if server not in rig.answers:
        rig.answers[server] = await _generated_pages(rig, server, projects)
        await server.daemon.settle(patience=60)
    return server, rig.answers[server]


async def many_projects(rig: Rig, name: str) -> Samples:
    _, pages = await _filled(rig, name)
    while True:
        load = await wrk.repeat(pages, JSON_PAGE, rig.seconds, order="random")
        yield Sample(load.rate, load.p99_ms)


async def after_restart(rig: Rig, name: str) -> Samples:
    if name == BASELINE:
        async for sample in many_projects(rig, name):
            yield sample
    server, pages = await _filled(rig, name)
    await server.restart()
    load = await wrk.repeat(pages, JSON_PAGE, _LONGEST_PASS, order="once")
    await _generated_pages(rig, server, _FEW)
    yield Sample(load.rate, load.p99_ms)

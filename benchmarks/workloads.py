"""What each row does to one server.

A workload is an async generator: it prepares and checks, then yields a sample for each round
that is asked of it. One that is too slow to repeat ends early.
"""

import asyncio
import itertools
import math
import platform
import sys
import time
from collections.abc import AsyncGenerator
from pathlib import Path

from benchmarks import uploads, wrk
from benchmarks.catalog import Catalog
from benchmarks.client import FILE, JSON_PAGE, Answer, Headers, check_file, check_page, fetch
from benchmarks.errors import require
from benchmarks.figures import Sample, p99
from benchmarks.installers import time_install
from benchmarks.paths import WORK
from benchmarks.processes import MIB
from benchmarks.rig import Rig
from benchmarks.servers import Server, Wheelgate
from benchmarks.synthetic import add_project, wheel_name

Samples = AsyncGenerator[Sample, None]

NO_PROXY = "no proxy"
BASELINE = "our baseline"
"""The column of a row that compares wheelgate with itself."""
DISTANCE = 0.1
UPLOAD_CLIENTS = 4
UPLOAD_PROJECTS = 20
_WHEELS = {"bench-small": 100_000, "bench-medium": 2 * MIB, "bench-large": 64 * MIB}


def synthetic_catalog() -> Catalog:
    catalog = Catalog(WORK / "sets" / "synthetic").create()
    for project, padding in _WHEELS.items():
        if not (catalog.pages / f"{project}.json").exists():
            add_project(catalog, project, padding=padding)
    return catalog


async def all_pages(rig: Rig, server: Server, headers: Headers) -> tuple[list[Answer], float]:
    """Every page, checked, and the time that it took to get them, 8 at a time."""
    turns = asyncio.Semaphore(8)

    async def get(project: str) -> Answer:
        async with turns:
            return await fetch(rig.session, server.page(project), headers)

    started = time.perf_counter()
    answers = await asyncio.gather(*map(get, rig.projects.pins))
    seconds = time.perf_counter() - started
    for project, answer in zip(rig.projects.pins, answers, strict=True):
        check_page(answer, headers, rig.projects.catalog.entries(project))
    return answers, seconds


async def _installed(rig: Rig, name: str) -> Server:
    server = await rig.server(name)
    if server not in rig.installed:
        await time_install("uv", server.simple, rig.projects, rig.scratch)
        rig.installed.add(server)
        await rig.settle(name)
    return server


async def rates(rig: Rig, name: str, checked: list[Answer], headers: Headers) -> Samples:
    await rig.settle(name)
    while True:
        load = await wrk.repeat(checked, headers, rig.seconds)
        # A round that misses some of the pages says nothing of their mix.
        enough = len(checked) + wrk.CONNECTIONS
        if load.requests < enough:
            await rig.settle(name)
            load = await wrk.repeat(checked, headers, min(20, math.ceil(enough / load.rate)))
            yield Sample(load.rate, load.p99_ms)
            return
        yield Sample(load.rate, load.p99_ms)


async def _checked_file(rig: Rig, server: Server, project: str, file: Path) -> Answer:
    """`file` is a wheel or its metadata."""
    wheel = file.name.removesuffix(".metadata")
    page = await fetch(rig.session, server.page(project))
    url = page.file_url(wheel) + file.name.removeprefix(wheel)
    require(url.startswith(f"{server.origin}/"), f"{wheel} is linked to another server")
    # The first answer may be a redirect to the upstream while the server fills its cache.
    async with rig.session.get(url, headers=FILE) as first:
        await first.read()
    await server.daemon.settle()
    answer = await fetch(rig.session, url, FILE)
    check_file(answer, file.read_bytes())
    return answer


async def _checked_wheel(rig: Rig, server: Server, project: str) -> Answer:
    file = rig.synthetic.files / wheel_name(project, "1.0")
    return await _checked_file(rig, server, project, file)


async def cold_pages(rig: Rig, name: str) -> Samples:
    while True:
        _, seconds = await all_pages(rig, await rig.fresh(name), JSON_PAGE)
        yield Sample(seconds)
        if name != Wheelgate.name:
            return


async def cold_install(tool: str, rig: Rig, name: str) -> Samples:
    while True:
        source = rig.upstream if name == NO_PROXY else await rig.fresh(name)
        async with rig.upstream.delayed(DISTANCE):
            seconds = await time_install(tool, source.simple, rig.projects, rig.scratch)
        if isinstance(source, Server):
            rig.installed.add(source)
        yield Sample(seconds)
        if name != Wheelgate.name:
            return


async def warm_install(tool: str, rig: Rig, name: str) -> Samples:
    server = await _installed(rig, name)
    # Untimed: in a long run a peer's pages expire, and it would be measured cold.
    await time_install(tool, server.simple, rig.projects, rig.scratch)
    await rig.settle(name)
    while True:
        yield Sample(await time_install(tool, server.simple, rig.projects, rig.scratch))


async def pip_through_view(rig: Rig, name: str) -> Samples:
    """A peer has no views, and serves its full pages."""
    server = await _installed(rig, name)
    index = server.simple
    if name == Wheelgate.name:
        python = f"{sys.version_info.major}.{sys.version_info.minor}"
        system = "linux" if platform.machine() == "x86_64" else f"linux-{platform.machine()}"
        index = f"{server.origin}/main/for/{python}-{system}/simple/"
        for project in rig.projects.pins:
            await fetch(rig.session, f"{index}{project}/")
        await rig.settle(name)
    while True:
        yield Sample(await time_install("pip", index, rig.projects, rig.scratch))


async def memory(rig: Rig, name: str) -> Samples:
    server = await _installed(rig, name)
    pages, _ = await all_pages(rig, server, JSON_PAGE)
    await wrk.repeat(pages, JSON_PAGE, rig.seconds)
    await rig.settle(name)
    yield Sample(server.daemon.rss_mib())


async def warm_pages(headers: Headers, rig: Rig, name: str) -> Samples:
    pages, _ = await all_pages(rig, await rig.server(name), headers)
    async for sample in rates(rig, name, pages, headers):
        yield sample


async def small_page(headers: Headers, rig: Rig, name: str) -> Samples:
    entries = rig.projects.catalog.entries
    project = min(rig.projects.pins, key=lambda project: abs(len(entries(project)) - 50))
    page = await fetch(rig.session, (await rig.server(name)).page(project))
    check_page(page, headers, entries(project))
    async for sample in rates(rig, name, [page], headers):
        yield sample


async def hosted_page(rig: Rig, name: str) -> Samples:
    server = await rig.server(name)
    files = uploads.releases("bench-hosted", 100, 1000)
    await uploads.send(rig.session, server.upload_url, await server.credentials(), [files])
    page = await fetch(rig.session, server.page("bench-hosted"))
    check_page(page, JSON_PAGE, (file.entry for file in files))
    async for sample in rates(rig, name, [page], JSON_PAGE):
        yield sample


async def metadata(rig: Rig, name: str) -> Samples:
    held = rig.projects.catalog.files.glob("*.metadata")
    by_size = sorted(held, key=lambda path: (path.stat().st_size, path.name))
    file = by_size[len(by_size) // 2]
    project = file.name.partition("-")[0].lower().replace("_", "-").replace(".", "-")
    answer = await _checked_file(rig, await rig.server(name), project, file)
    async for sample in rates(rig, name, [answer], FILE):
        yield sample


async def small_wheel(rig: Rig, name: str) -> Samples:
    answer = await _checked_wheel(rig, await rig.server(name), "bench-small")
    async for sample in rates(rig, name, [answer], FILE):
        yield sample


async def medium_wheel(rig: Rig, name: str) -> Samples:
    answer = await _checked_wheel(rig, await rig.server(name), "bench-medium")
    while True:
        load = await wrk.repeat([answer], FILE, rig.seconds, connections=8)
        yield Sample(load.size / MIB / load.seconds, load.p99_ms)


async def large_wheel(rig: Rig, name: str) -> Samples:
    server = await rig.server(name)
    answer = await _checked_wheel(rig, server, "bench-large")
    while True:
        before = server.daemon.cpu_seconds()
        load = await wrk.repeat([answer], FILE, rig.seconds, connections=4)
        yield Sample(load.size / MIB / (server.daemon.cpu_seconds() - before), load.p99_ms)


async def upload_rate(rig: Rig, name: str) -> Samples:
    server = await rig.server(name)
    credentials = await server.credentials()
    for turn in itertools.count():
        projects = [f"bench-upload-{turn}-{number}" for number in range(UPLOAD_PROJECTS)]
        releases = (uploads.releases(project, 30, 50_000) for project in projects)
        files = list(itertools.chain.from_iterable(zip(*releases, strict=True)))
        queues = [files[client::UPLOAD_CLIENTS] for client in range(UPLOAD_CLIENTS)]
        started = time.perf_counter()
        sent = await uploads.send(rig.session, server.upload_url, credentials, queues)
        rate = len(sent) / (time.perf_counter() - started)
        for project in projects:
            expected = (upload.entry for upload, _ in sent if upload.project == project)
            check_page(await fetch(rig.session, server.page(project)), JSON_PAGE, expected)
        yield Sample(rate, p99([seconds for _, seconds in sent]) * 1000)

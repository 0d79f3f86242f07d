"""Measure what heavy requests cost the others: the wait for a page, and the server's memory."""

import argparse
import asyncio
import socket
from collections.abc import Awaitable
from contextlib import ExitStack
from typing import TypeVar

import aiohttp

from benchmarks import environments, generated, report
from benchmarks.client import JSON_PAGE, Answer, fetch
from benchmarks.errors import require
from benchmarks.figures import number
from benchmarks.options import add_selection
from benchmarks.processes import become_client, check_machine, run_main
from benchmarks.servers import Server
from benchmarks.width.lab import Figure, Figures, Lab, Outcome, Scenario, measure, took
from benchmarks.width.meters import with_probes

T = TypeVar("T")
WARM, COLD = generated.name(0, 50), generated.name(1, 50)
_NAMES = 700_000


async def _watch(server: Server, work: Awaitable[T]) -> tuple[T, list[Figure]]:
    """What `work` gives, a warm page's waits meanwhile, and the server's memory."""
    before = server.daemon.rss_mib()
    server.daemon.reset_peak_rss()
    result, waits = await with_probes(server.page(WARM), work)
    peak = server.daemon.peak_rss_mib()
    return result, [*waits, Figure("peak RSS", peak, "MiB"), Figure("added", peak - before, "MiB")]


async def _with_cold_page(lab: Lab, server: Server, *heavy: Awaitable[Answer]) -> list[Answer]:
    """The answers to `heavy`, after that to a small cold page asked for while they run."""

    async def cold() -> Answer:
        await asyncio.sleep(0.1)
        answer = await lab.get(server.page(COLD))
        _check(answer, COLD)
        return answer

    return await asyncio.gather(cold(), *heavy)


def _check(answer: Answer, project: str) -> None:
    require(len(answer.links()) == generated.file_count(project), f"{answer.url} is incomplete")


async def _serve(lab: Lab, names: int = 0) -> Server:
    catalog = lab.catalog()
    catalog.add_names(f"name-{n * 2654435761 % 2**32:x}" for n in range(names))
    server = await lab.serve(await lab.upstream(catalog))
    _check(await lab.get(server.page(WARM)), WARM)
    return server


async def cold_misses(lab: Lab, count: int) -> Figures:
    server = await _serve(lab)
    projects = [generated.name(2 + n, 200) for n in range(count)]
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(connector=connector, auto_decompress=False) as session:

        async def burst() -> list[Answer]:
            return await asyncio.gather(*(fetch(session, server.page(each)) for each in projects))

        answers, figures = await _watch(server, burst())
    for answer, project in zip(answers, projects, strict=True):
        _check(answer, project)
    for figure in (took("slowest miss", max(answers, key=lambda a: a.seconds)), *figures):
        yield figure


async def stalled_readers(lab: Lab, count: int) -> Figures:
    server, project = await _serve(lab), generated.name(2, 10_000)
    page = await lab.get(server.page(project))
    _check(page, project)
    await server.daemon.settle()
    headers = "".join(f"{name}: {value}\r\n" for name, value in JSON_PAGE.items())
    request = f"GET {server.simple_path}{project}/ HTTP/1.1\r\nHost: 127.0.0.1\r\n{headers}\r\n"
    loop = asyncio.get_running_loop()

    async def stall() -> None:
        with ExitStack() as readers:
            for _ in range(count):
                reader = readers.enter_context(socket.socket())
                reader.setblocking(False)
                # A network's segments: with loopback's, the kernel would buffer the whole page.
                reader.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1460)
                reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
                await loop.sock_connect(reader, ("127.0.0.1", server.port))
                await loop.sock_sendall(reader, request.encode())
                status = await asyncio.wait_for(loop.sock_recv(reader, 12), 30)
                require(status == b"HTTP/1.1 200", f"A reader got {status!r}")
            await asyncio.sleep(1)

    _, figures = await _watch(server, stall())
    for figure in (Figure("the page, compressed", len(page.wire) / 1000, "kB"), *figures):
        yield figure


async def version_json(lab: Lab, count: int) -> Figures:
    server, project = await _serve(lab), generated.name(2, 30_000)
    _check(await lab.get(server.page(project)), project)
    await server.daemon.settle()
    versions = [f"0.{n}" for n in range(count)]
    asked = (lab.get(f"{server.origin}/main/pypi/{project}/{v}/json") for v in versions)
    (cold, *answers), figures = await _watch(server, _with_cold_page(lab, server, *asked))
    for answer, version in zip(answers, versions, strict=True):
        require(answer.json()["info"]["version"] == version, f"{answer.url} is another version")
    slowest = took("slowest version", max(answers, key=lambda answer: answer.seconds))
    for figure in (slowest, took("small cold page meanwhile", cold), *figures):
        yield figure


async def root_lists(lab: Lab, names: int) -> Figures:
    server = await _serve(lab, names)
    # Fetched through another index, so that only the two renders are left to do.
    await lab.get(f"{server.origin}/pypi/simple/")
    await server.daemon.settle()
    asked = (lab.get(server.simple, JSON_PAGE | {"Accept": form}) for form in _ROOT_FORMS)
    (cold, *answers), figures = await _watch(server, _with_cold_page(lab, server, *asked))
    for answer in answers:
        require(answer.body.count(b"name-") >= names, f"{answer.url} is incomplete")
    slowest = took("slower root list", max(answers, key=lambda answer: answer.seconds))
    for figure in (slowest, took("small cold page meanwhile", cold), *figures):
        yield figure


_ROOT_FORMS = (JSON_PAGE["Accept"], "text/html")
CASES = {
    "cold-misses": Scenario(cold_misses, (500,), "cold pages of 200 files at once"),
    "stalled-readers": Scenario(stalled_readers, (300,), "clients stop reading a large page"),
    "version-json": Scenario(version_json, (24,), "versions of a 30,000-file project, as JSON"),
    "root-lists": Scenario(root_lists, (_NAMES,), "names, rendered as JSON and HTML at once"),
}


def lines(name: str, outcome: Outcome) -> list[tuple[str, str]]:
    (size,) = CASES[name].sizes
    return [
        (f"**{name}: {size:,} {CASES[name].counting}**", ""),
        *((label, number(by_size[size])) for label, by_size in outcome.figures.items()),
        *((failure, "") for failure in outcome.failures),
    ]


async def main(options: argparse.Namespace) -> int:
    check_machine()
    await environments.install("wheelgate")
    become_client()
    outcomes, rows = {}, [("Case", "Figure"), ("---", "---:")]
    for name in options.only:
        outcomes[name] = await measure(CASES[name])
        rows += (made := lines(name, outcomes[name]))
        print(*(f"{label.strip('*'):<44}{value:>10}" for label, value in made), "", sep="\n")
    print(f"Raw results: {report.save('neighbours', outcomes)}")
    if options.write:
        table = "\n".join(f"| {label} | {value} |" for label, value in rows)
        report.write_section("neighbours", f"{table}\n\n{report.machine()}.")
    return int(any(outcome.failures for outcome in outcomes.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.neighbours", description=__doc__)
    add_selection(parser, "--only", CASES)
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    run_main(main(parser.parse_args()))

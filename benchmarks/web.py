"""Time search among 100,000 projects, and the page of a project with 10,000 files."""

import random
import tempfile
import time
from contextlib import AsyncExitStack, closing
from pathlib import Path
from statistics import median

from sqlalchemy import Connection

from benchmarks import environments, report
from benchmarks.client import new_session
from benchmarks.errors import require
from benchmarks.paths import WORK
from benchmarks.processes import become_client, check_machine, run_main
from benchmarks.synthetic import add_project, wheel_name
from benchmarks.width.lab import Lab
from wheelgate.config.loading import load
from wheelgate.core.model import File, Page
from wheelgate.core.names import NormalizedName
from wheelgate.formats.packed_pages import digest_of, pack
from wheelgate.store.db import schema
from wheelgate.store.store import open_store
from wheelgate.store.tables import pages

PROJECTS, HOSTED, FILES = 100_000, 10_000, 10_000
ROUNDS = 15
_HTML = {"Accept": "text/html"}
_STEMS = ("data", "flask", "test", "cloud", "torch", "auth", "graph", "async", "cli", "geo")
_WORDS = ("library", "for", "fast", "parsing", "client", "tools", "with", "simple", "models")


def _name(number: int) -> str:
    return f"{_STEMS[number % len(_STEMS)]}-{number * 2654435761 % 2**32:x}"


def _seed(connection: Connection, source: str) -> None:
    """In no order, as a cache fills. Every cached project has a summary and the same ten files."""
    pick = random.Random(0)
    rows = [
        {"project": _name(n), "summary": " ".join(pick.choices(_WORDS, k=9)).capitalize()}
        for n in range(PROJECTS)
    ]
    names = (wheel_name("seeded", f"1.{number}") for number in range(10))
    files = [File(name, "pypi", f"{source}{name}", {"sha256": "0" * 64}) for name in names]
    head = {"index_name": "pypi", "source": source, "checked_at": time.time(), "gone": False}
    hosted, cached = rows[:HOSTED], rows[HOSTED:]
    packed = {r["project"]: pack(Page(NormalizedName(r["project"]), files)) for r in cached}
    connection.execute(schema.hosted_projects.insert().values(index_name="local"), hosted)
    connection.execute(
        schema.page_heads.insert().values(head),
        [row | {"digest": digest_of(packed[row["project"]])} for row in cached],
    )
    connection.execute(
        schema.page_bodies.insert().values(index_name="pypi"),
        [{"project": name, "body": pages.compress(body)} for name, body in packed.items()],
    )


async def _time(lab: Lab, label: str, url: str, expected: str) -> None:
    answers = [await lab.get(url, _HTML) for _ in range(ROUNDS + 1)]
    require(all(expected.encode() in each.body for each in answers), f"{url} lacks {expected!r}")
    first, *rest = (each.seconds * 1000 for each in answers)
    print(f"{label:<40}{first:>10.1f}{median(rest):>10.1f}{max(rest):>10.1f}", flush=True)


async def main() -> int:
    check_machine()
    await environments.install("wheelgate")
    become_client()
    async with AsyncExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="run-", dir=WORK))
        lab = Lab(Path(scratch), await stack.enter_async_context(new_session()), stack)
        catalog = lab.catalog()
        held = add_project(catalog, "wide", FILES)
        server = lab.configure(await lab.upstream(catalog))
        with closing(open_store(load(server.config, environ={}))) as store:
            await store.db.write_nondurable(_seed, server.upstream)
        await server.start()
        await server.daemon.settle()
        before, exact = server.daemon.rss_mib(), _name(PROJECTS - 1)
        print(f"{'ms':<40}{'first':>10}{'median':>10}{'slowest':>10}")
        for label, path, expected in (
            ("home", "/", "90,000 projects"),
            ("search: an exact name", f"/-/search?q={exact}", f">{exact}</a>"),
            ("search: a word in 10,000 names", "/-/search?q=flask", ">flask-"),
            ("search: a letter in most names", "/-/search?q=a", "Next"),
            ("search: a word in most summaries", "/-/search?q=parsing", "Next"),
            ("search: two words", "/-/search?q=torch+models", ">torch-"),
            ("search: no match", "/-/search?q=nowhere", "No hosted or cached"),
            ("search: two words, no match", "/-/search?q=library+nowhere", "No hosted or cached"),
            (f"project of {FILES:,} files", "/-/indexes/main/projects/wide", held.name),
        ):
            await _time(lab, label, server.origin + path, expected)
        print(f"\nRSS: {before:.0f} MiB before any page, {server.daemon.rss_mib():.0f} MiB after")
    print(f"{report.machine()}.")
    return 0


if __name__ == "__main__":
    run_main(main())

"""What a scenario is, and what it has to work with."""

import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import aiohttp

from benchmarks.catalog import Catalog
from benchmarks.client import JSON_PAGE, Answer, Headers, fetch, new_session
from benchmarks.errors import FAILURES, describe
from benchmarks.paths import WORK
from benchmarks.servers import Wheelgate
from benchmarks.upstream import Upstream, run_upstream


class Figure(NamedTuple):
    label: str
    value: float
    unit: str


Figures = AsyncIterator[Figure]


def took(label: str, answer: Answer) -> Figure:
    return Figure(label, answer.seconds * 1000, "ms")


@dataclass(frozen=True)
class Lab:
    """One scenario at one size. What it starts is stopped, and what it writes removed."""

    scratch: Path
    session: aiohttp.ClientSession
    stack: AsyncExitStack

    def catalog(self) -> Catalog:
        return Catalog(Path(tempfile.mkdtemp(dir=self.scratch))).create()

    async def upstream(self, *catalogs: Catalog) -> Upstream:
        return await self.stack.enter_async_context(run_upstream(self.scratch, *catalogs))

    def configure(self, upstream: Upstream, settings: str = "", tables: str = "") -> Wheelgate:
        """A server that has not started yet."""
        server = Wheelgate(self.scratch, upstream.simple, settings, tables)
        self.stack.callback(server.close)
        return server

    async def serve(self, upstream: Upstream, settings: str = "", tables: str = "") -> Wheelgate:
        server = self.configure(upstream, settings, tables)
        await server.start()
        await server.daemon.settle()
        return server

    async def get(self, url: str, headers: Headers = JSON_PAGE, status: int = 200) -> Answer:
        return await fetch(self.session, url, headers, status=status)


@dataclass(frozen=True)
class Scenario:
    run: Callable[[Lab, int], Figures]
    sizes: tuple[int, ...]
    counting: str
    needs_tools: bool = False


SCENARIOS: dict[str, Scenario] = {}


def scenario(usual: int | None = None, counting: str = "", needs_tools: bool = False) -> Callable:
    """Register an async generator of figures. With no usual size it runs once."""

    def register(run: Callable[[Lab, int], Figures]) -> Callable[[Lab, int], Figures]:
        sizes = (usual, usual * 10) if usual else (0,)
        SCENARIOS[run.__name__.replace("_", "-")] = Scenario(run, sizes, counting, needs_tools)
        return run

    return register


@dataclass
class Outcome:
    figures: dict[str, dict[int, float]] = field(default_factory=dict)
    """By label, then by size."""
    failures: list[str] = field(default_factory=list)


async def measure(scenario: Scenario) -> Outcome:
    outcome = Outcome()
    for size in scenario.sizes:
        async with AsyncExitStack() as stack:
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="run-", dir=WORK))
            lab = Lab(Path(scratch), await stack.enter_async_context(new_session()), stack)
            try:
                async for label, value, unit in scenario.run(lab, size):
                    outcome.figures.setdefault(f"{label} ({unit})", {})[size] = value
            except FAILURES as error:
                outcome.failures.append(f"Failed at {size:,}: {describe(error)}")
    return outcome

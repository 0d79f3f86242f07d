"""The rows of the table, their targets, and measuring one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from benchmarks import workloads as do
from benchmarks.client import HTML_PAGE, JSON_PAGE
from benchmarks.errors import FAILURES, describe
from benchmarks.figures import Cell
from benchmarks.rig import Rig
from benchmarks.servers import SERVERS

LEVEL = 0.95
"""The ratio that counts as level: rounds of the same server differ by about this much."""


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    unit: str
    target: float
    """How many times better than the best peer."""
    workload: Callable[[Rig, str], do.Samples]
    needs: str | None = None
    no_slower_than: str | None = None
    """Another of wheelgate's own rows."""
    with_no_proxy: bool = False

    @property
    def less_is_better(self) -> bool:
        return self.unit in ("s", "MiB")


# In running order. The last cold row leaves the warm servers for the rest, and memory is read
# before the other rows add to it.
# fmt: off
ROWS = {row.name: row for row in (
    Row("cold-pages", "Cold pages, 8 at a time", "s", 2, do.cold_pages),
    Row("cold-pip", "Cold pip download, upstream 100 ms away", "s", 3,
        partial(do.cold_install, "pip"), with_no_proxy=True),
    Row("cold-uv", "Cold uv pip install, upstream 100 ms away", "s", 4,
        partial(do.cold_install, "uv"), with_no_proxy=True),
    Row("memory", "Memory after an install and a page load", "MiB", 2, do.memory),
    Row("json", "Warm pages in turn, JSON", "req/s", 8, partial(do.warm_pages, JSON_PAGE)),
    Row("html", "Warm pages in turn, HTML", "req/s", 8, partial(do.warm_pages, HTML_PAGE),
        no_slower_than="json"),
    Row("small-page", "Small warm page", "req/s", 8, do.small_page),
    Row("hosted-page", "Hosted page of 100 files", "req/s", 8, do.hosted_page,
        needs="hosting", no_slower_than="small-page"),
    Row("metadata", "Core metadata", "req/s", 2, do.metadata, needs="metadata"),
    Row("small-wheel", "100 kB wheel", "req/s", 2, do.small_wheel),
    Row("large-wheel", "64 MiB wheel", "MiB per CPU s", LEVEL, do.large_wheel),
    Row("warm-pip", "Warm pip download", "s", LEVEL, partial(do.warm_install, "pip")),
    Row("warm-uv", "Warm uv pip install", "s", LEVEL, partial(do.warm_install, "uv")),
    Row("uploads", "Uploads of 50 kB, 4 clients", "files/s", 2, do.upload_rate, needs="hosting"),
)}
# fmt: on


async def measure(row: Row, rig: Rig, servers: list[str], rounds: int) -> dict[str, Cell]:
    """The servers take turns within each round, so that a noisy spell hits them all."""
    cells = {name: Cell() for name in servers if row.with_no_proxy or name != do.NO_PROXY}
    running = {
        name: row.workload(rig, name)
        for name in cells
        if name == do.NO_PROXY or row.needs not in SERVERS[name].lacks
    }
    for _ in range(rounds):
        for name, workload in running.items():
            try:
                if sample := await anext(workload, None):
                    cells[name].samples.append(sample)
                    await rig.settle(name)
            except FAILURES as error:
                cells[name].failure = describe(error)
                rig.drop(name)
    return cells

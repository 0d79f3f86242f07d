"""The rows of the table, their targets, and measuring one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from benchmarks import deployed
from benchmarks import workloads as do
from benchmarks.client import HTML_PAGE, JSON_PAGE, LAST_PAGE, UNCOMPRESSED_PAGE
from benchmarks.errors import FAILURES, describe
from benchmarks.figures import Cell
from benchmarks.rig import Rig
from benchmarks.servers import SERVERS, Peryx, Wheelgate

LEVEL = 0.95
"""The ratio that counts as level: rounds of the same server differ by about this much."""
FAR_BEHIND = 2
"""A peer this many times worse than another gets no more rounds: it cannot be the best."""
_PEERS = tuple(name for name in SERVERS if name != Wheelgate.name)
_PERYX = (Peryx.name,)
_OURSELVES = (do.BASELINE,)


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    unit: str
    target: float | None
    """How many times better than the best of `against`."""
    workload: Callable[[Rig, str], do.Samples]
    needs: str | None = None
    with_no_proxy: bool = False
    against: tuple[str, ...] = _PEERS

    @property
    def less_is_better(self) -> bool:
        return self.unit in ("s", "MiB")


# In running order. The last cold row leaves the warm servers for the rest, memory is read
# before the other rows add to it, and the servers stay on TLS once they have moved to it.
# fmt: off
ROWS = {row.name: row for row in (
    Row("cold-pages", "Cold pages, 8 at a time", "s", 2.5, do.cold_pages),
    Row("cold-pip", "Cold pip download, upstream 100 ms away", "s", 3.5,
        partial(do.cold_install, "pip"), with_no_proxy=True),
    Row("cold-uv", "Cold uv pip install, upstream 100 ms away", "s", 4.5,
        partial(do.cold_install, "uv"), with_no_proxy=True),
    Row("memory", "Memory after an install and a page load", "MiB", 2.5, do.memory),
    Row("json", "Warm pages in turn, JSON", "req/s", 18, partial(do.warm_pages, JSON_PAGE)),
    Row("html", "Warm pages in turn, HTML", "req/s", 100, partial(do.warm_pages, HTML_PAGE)),
    Row("small-page", "Small warm page", "req/s", 25, partial(do.small_page, JSON_PAGE)),
    Row("hosted-page", "Hosted page of 100 files", "req/s", 100, do.hosted_page, needs="hosting"),
    Row("metadata", "Core metadata", "req/s", 5, do.metadata, needs="metadata"),
    Row("small-wheel", "100 kB wheel", "req/s", 3.5, do.small_wheel),
    Row("large-wheel", "64 MiB wheel", "MiB per CPU s", LEVEL, do.large_wheel),
    Row("warm-pip", "Warm pip download", "s", LEVEL, partial(do.warm_install, "pip")),
    Row("warm-uv", "Warm uv pip install", "s", LEVEL, partial(do.warm_install, "uv")),
    Row("view-pip", "Warm pip through a target view", "s", 2, do.pip_through_view,
        against=_PERYX),
    Row("uploads", "Uploads of 50 kB to 20 projects, 4 clients", "files/s", 3, do.upload_rate,
        against=_PERYX),
    Row("medium-wheel", "2 MiB wheel", "MiB/s", LEVEL, do.medium_wheel, against=_PERYX),
    Row("connections", "A connection for each page", "req/s", 6,
        partial(do.small_page, LAST_PAGE), against=_PERYX),
    Row("no-gzip", "Pages to a client that refuses gzip", "req/s", 4,
        partial(do.warm_pages, UNCOMPRESSED_PAGE), against=_PERYX),
    Row("guarded", "Pages with a token, rate limit and access log", "req/s", 0.75,
        deployed.guarded_pages, against=_OURSELVES),
    Row("request-ids", "Pages with a new X-Request-Id on each request", "req/s", 0.75,
        deployed.pages_with_ids, against=_OURSELVES),
    Row("tls-pages", "Pages over TLS", "req/s", 10,
        partial(deployed.over_tls, partial(do.warm_pages, JSON_PAGE)), against=_PERYX),
    Row("tls-wheel", "2 MiB wheel over TLS", "MiB/s", 2.5,
        partial(deployed.over_tls, do.medium_wheel), against=_PERYX),
    Row("tls-handshakes", "A TLS handshake for each page", "req/s", LEVEL,
        partial(deployed.over_tls, partial(do.small_page, LAST_PAGE)), against=_PERYX),
    Row("many-projects", "12,000 projects in random order", "req/s", 0.5,
        deployed.many_projects, against=_OURSELVES),
    Row("restart", "Their first pass after a restart", "req/s", None,
        deployed.after_restart, against=_OURSELVES),
)}
# fmt: on


def _far_behind(row: Row, cells: dict[str, Cell]) -> set[str]:
    costs = {
        name: cell.value if row.less_is_better else 1 / cell.value
        for name, cell in cells.items()
        if name in row.against and cell.value
    }
    return {name for name, cost in costs.items() if cost > FAR_BEHIND * min(costs.values())}


async def measure(row: Row, rig: Rig, servers: list[str], rounds: int) -> dict[str, Cell]:
    """The servers take turns within each round, so that a noisy spell hits them all."""
    wanted = {Wheelgate.name, *row.against, *([do.NO_PROXY] if row.with_no_proxy else [])}
    offered = [*servers, do.BASELINE] if Wheelgate.name in servers else servers
    cells = {name: Cell() for name in offered if name in wanted}
    running = {
        name: row.workload(rig, name)
        for name in cells
        if name not in SERVERS or row.needs not in SERVERS[name].lacks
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
        for name in _far_behind(row, cells):
            running.pop(name, None)
    return cells

"""Comparing wheelgate's figures with the best peer's and with the targets."""

from dataclasses import dataclass

from benchmarks.figures import Cell
from benchmarks.rows import LEVEL, ROWS, Row
from benchmarks.servers import SERVERS, Wheelgate

Results = dict[str, dict[str, Cell]]
"""By row, then by server."""


@dataclass(frozen=True)
class Verdict:
    row: Row
    outcome: str
    ratio: float | None = None
    """Above 1 when wheelgate is the better."""
    best_peer: str | None = None

    @property
    def target(self) -> str:
        target = "level" if self.row.target == LEVEL else times(self.row.target, "g")
        other = self.row.no_slower_than
        return f"{target}, and level with our {other}" if other else target

    @property
    def comparison(self) -> str:
        return f"{times(self.ratio)} {self.best_peer}" if self.ratio else ""


def times(ratio: float, form: str = ".2f") -> str:
    return f"{ratio:{form}}\N{MULTIPLICATION SIGN}"


def judge(name: str, results: Results) -> Verdict:
    row, cells = ROWS[name], results[name]
    ours = cells.get(Wheelgate.name, Cell())
    peers = {
        server: cell.value
        for server, cell in cells.items()
        if server in SERVERS and cell is not ours and cell.value
    }
    if not ours.value or not peers:
        return Verdict(row, "failed" if ours.failure else "not compared")
    best = (min if row.less_is_better else max)(peers, key=peers.__getitem__)
    ratio = peers[best] / ours.value if row.less_is_better else ours.value / peers[best]
    outcome = "met" if ratio >= row.target else "missed"
    own = results.get(row.no_slower_than or "", {}).get(Wheelgate.name, Cell()).value
    if outcome == "met" and own and ours.value < own * LEVEL:
        outcome = f"missed: {times(ours.value / own)} our {row.no_slower_than}"
    elif outcome == "met" and row.no_slower_than and not own:
        outcome = f"met, without our {row.no_slower_than}"
    if failed := [server for server in SERVERS if cells.get(server, Cell()).failure]:
        outcome = f"undecided: {' and '.join(failed)} failed"
    return Verdict(row, outcome, ratio, best)

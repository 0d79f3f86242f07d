"""Comparing wheelgate's figures with the best peer's and with the targets."""

from dataclasses import dataclass

from benchmarks.figures import Cell
from benchmarks.rows import LEVEL, ROWS, Row
from benchmarks.servers import Wheelgate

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
        if self.row.target is None:
            return "none"
        return "level" if self.row.target == LEVEL else times(self.row.target, "g")

    @property
    def comparison(self) -> str:
        return f"{times(self.ratio)} {self.best_peer}" if self.ratio else ""


def times(ratio: float, form: str = ".2f") -> str:
    return f"{ratio:{form}}\N{MULTIPLICATION SIGN}"


def judge(name: str, results: Results) -> Verdict:
    row, cells = ROWS[name], results[name]
    ours = cells.get(Wheelgate.name, Cell())
    peers = {
        server: cell.value for server, cell in cells.items() if server in row.against and cell.value
    }
    if not ours.value or not peers:
        return Verdict(row, "failed" if ours.failure else "not compared")
    best = (min if row.less_is_better else max)(peers, key=peers.__getitem__)
    ratio = peers[best] / ours.value if row.less_is_better else ours.value / peers[best]
    outcome = "reported" if row.target is None else "met" if ratio >= row.target else "missed"
    if failed := [server for server in row.against if cells.get(server, Cell()).failure]:
        outcome = f"undecided: {' and '.join(failed)} failed"
    return Verdict(row, outcome, ratio, best)

"""Requests, hit rate and bytes saved, computed from the hourly counters."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from wheelgate.core.counters import Series
from wheelgate.core.times import iso

HOUR = 3600
Counted = tuple[int, Series, float]


class Period(NamedTuple):
    """A reporting period: a number of steps, each so many seconds long."""

    step: int
    steps: int

    def start(self, now: float) -> int:
        return (int(now) // self.step - self.steps + 1) * self.step


PERIODS = {"24h": Period(HOUR, 24), "7d": Period(6 * HOUR, 28), "30d": Period(24 * HOUR, 30)}


class Traffic(Struct):
    """The traffic totals for one span of time."""

    start: str
    requests: int
    """For listings, files and uploads. Health checks and the like are not counted."""
    errors: int
    hit_rate: float | None
    """The share of pages and files that were answered with no fetch."""
    bytes_saved: int
    """Bytes of files sent, less those fetched."""


def summed(start: int, rows: Iterable[Counted]) -> Traffic:
    sums: defaultdict[str, float] = defaultdict(float)
    for _, series, value in rows:
        match series:
            case ("requests", kind, status) if kind != "other":
                sums["requests"] += value
                sums["errors"] += value * status.startswith("5")
                sums["reads"] += value * (
                    kind != "uploads" and status in ("200", "206", "304", "404")
                )
            case ("cache_misses", _):
                sums["misses"] += value
            case ("sent_bytes", "files"):
                sums["saved"] += value
            case ("upstream_bytes", _):
                sums["saved"] -= value
    rate = max(0.0, 1 - sums["misses"] / sums["reads"]) if sums["reads"] else None
    saved = max(0, int(sums["saved"]))
    return Traffic(iso(start), int(sums["requests"]), int(sums["errors"]), rate, saved)


def by_step(period: Period, now: float, rows: Iterable[Counted]) -> list[Traffic]:
    steps = defaultdict(list)
    for row in rows:
        steps[row[0] // period.step * period.step].append(row)
    starts = range(period.start(now), int(now) + 1, period.step)
    return [summed(start, steps[start]) for start in starts]

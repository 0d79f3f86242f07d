"""Counting what happens, cheaply enough for the warm path."""

from collections import defaultdict

Series = tuple[str, ...]
"""A metric's name and then its label values. No label is ever a project name."""

Tally = defaultdict[Series, float]

LATENCY_BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, float("inf"))


def new_tally() -> Tally:
    return defaultdict(float)


def count_latency(tally: Tally, index: str, seconds: float) -> None:
    bound = next(bound for bound in LATENCY_BUCKETS if seconds <= bound)
    tally["upstream_latency", index, str(bound)] += 1
    tally["upstream_seconds", index] += seconds

"""Measurements, and how they are summed up and written."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median


@dataclass(frozen=True)
class Sample:
    value: float
    p99_ms: float | None = None


@dataclass
class Cell:
    """One server's rounds in one row."""

    samples: list[Sample] = field(default_factory=list)
    failure: str | None = None

    @property
    def value(self) -> float | None:
        if self.failure or not self.samples:
            return None
        return median(sample.value for sample in self.samples)

    @property
    def p99_ms(self) -> float | None:
        known = [sample.p99_ms for sample in self.samples if sample.p99_ms is not None]
        return median(known) if known else None

    def __str__(self) -> str:
        if self.value is None:
            return "failed" if self.failure else "n/a"
        return number(self.value) + (f" (p99 {number(self.p99_ms)} ms)" if self.p99_ms else "")


def p99(values: Sequence[float]) -> float:
    return sorted(values)[math.ceil(len(values) * 0.99) - 1]


def number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"

"""The geometry of a bar chart, in a box of 100 by 100 that the page stretches."""

from collections.abc import Sequence
from typing import NamedTuple

_FILLED = 0.72
_SMALLEST = 1.5
"""So that a little can be told from nothing."""


class Bar(NamedTuple):
    """One bar, in percent of the chart."""

    x: float
    width: float
    height: float
    value: float | None


class Chart(NamedTuple):
    """The bars, and the value at the top of the scale."""

    bars: list[Bar]
    top: float


def chart(values: Sequence[float | None], top: float = 0) -> Chart:
    top, step = top or max(value or 0 for value in values), 100 / len(values)
    bars = [
        Bar(
            round(step * (place + (1 - _FILLED) / 2), 2),
            round(step * _FILLED, 2),
            round(max(_SMALLEST, 100 * value / top), 2) if value else 0,
            value,
        )
        for place, value in enumerate(values)
    ]
    return Chart(bars, top)

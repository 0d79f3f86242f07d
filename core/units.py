"""Durations and sizes as people write them."""

import re
from typing import Self

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_BYTES = {
    "": 1,
    "b": 1,
    **{f"{prefix}b": 1000**power for power, prefix in enumerate("kmgt", 1)},
    **{f"{prefix}ib": 1024**power for power, prefix in enumerate("kmgt", 1)},
}
_QUANTITY = re.compile(r"\s*([0-9]{1,15}(?:\.[0-9]{1,9})?)\s*([a-z]*)\s*")

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB
DAY = 86400


def _measure(text: object, units: dict[str, float] | dict[str, int], expected: str) -> float:
    match = _QUANTITY.fullmatch(str(text).lower())
    if match is None or match[2] not in units:
        raise ValueError(f"{text!r} is not {expected}")
    return float(match[1]) * units[match[2]]


class Duration(float):
    """A length of time, in seconds."""

    @classmethod
    def parse(cls, text: object) -> Self:
        return cls(_measure(text, _SECONDS, 'a duration such as "30s", "5m" or "7d"'))

    def __str__(self) -> str:
        for unit in "dhm":
            if self and self % _SECONDS[unit] == 0:
                return f"{self / _SECONDS[unit]:g}{unit}"
        return f"{self:g}s"


class Size(int):
    """An amount of data, in bytes."""

    @classmethod
    def parse(cls, text: object) -> Self:
        return cls(_measure(text, _BYTES, 'a size such as "500MB" or "50GiB"'))

    def __str__(self) -> str:
        for power, unit in ((4, "TiB"), (3, "GiB"), (2, "MiB"), (1, "KiB")):
            if self >= 1024**power:
                return f"{round(self / 1024**power, 1):g} {unit}"
        return f"{int(self)} B"

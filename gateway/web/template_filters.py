"""Numbers, times and addresses as the templates show them."""

import time
from collections.abc import Callable, Mapping
from urllib.parse import urlencode

from wheelgate.core.times import epoch
from wheelgate.core.units import DAY, Size

_SPANS = (("day", DAY), ("hour", 3600), ("minute", 60))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def span(seconds: float) -> str:
    unit, size = next((each for each in _SPANS if seconds >= 2 * each[1]), ("second", 1))
    return counted(round(seconds / size), unit)


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{round(share * 100, 1):g}%"


def with_query(query: Mapping[str, str], **changes: object) -> str:
    """A link to the same page with some parameters changed. None removes one."""
    merged = {**query, "done": None, "count": None, "to": None, **changes}
    kept = {name: value for name, value in merged.items() if value is not None}
    return "?" + urlencode(kept, errors="replace")


FILTERS: dict[str, Callable[..., str]] = {
    "counted": counted,
    "span": span,
    "percent": percent,
    "number": "{:,}".format,
    "size": lambda size: "" if size is None else str(Size(size)),
    "minute": lambda moment: f"{moment[:10]} {moment[11:16]}",
    "from_now": lambda moment: span(max(0, epoch(moment) - time.time())),
}

"""The counters of every process, summed by the hour, for the charts."""

import time
from collections.abc import Mapping

from sqlalchemy import Connection, func, select

from wheelgate.core.counters import Series
from wheelgate.core.units import DAY
from wheelgate.store.db.schema import counters
from wheelgate.store.db.statements import upsert

DOWNLOADS_KEPT = 8 * DAY
"""Longer periods begin at midnight, so the daily counts serve them."""
_IS_DOWNLOADS = counters.c.series.startswith("downloads ")


def add(connection: Connection, now: float, increases: Mapping[Series, float]) -> None:
    hour = int(now) // 3600 * 3600
    rows = ({"hour": hour, "series": " ".join(key), "value": n} for key, n in increases.items())
    upsert(connection, counters, *rows, replace=[], add=("value",))


def since(connection: Connection, moment: float) -> list[tuple[int, Series, float]]:
    """The start of each hour, a series, and how much it rose in that hour."""
    query = select(counters).where(counters.c.hour > moment - 3600, ~_IS_DOWNLOADS)
    rows = connection.execute(query)
    return [(row.hour, tuple(row.series.split(" ")), row.value) for row in rows]


def add_downloads(
    connection: Connection, now: float, counts: Mapping[tuple[str, str], int]
) -> None:
    """By layer and project."""
    add(connection, now, {("downloads", *key): count for key, count in counts.items()})


def downloads(connection: Connection, start: int, stop: int) -> dict[tuple[str, ...], int]:
    """By layer and project, in the hours from `start` up to `stop`."""
    c = counters.c
    query = select(c.series, func.sum(c.value)).where(c.hour >= start, c.hour < stop, _IS_DOWNLOADS)
    rows = connection.execute(query.group_by(c.series))
    return {tuple(series.split(" ")[1:]): int(count) for series, count in rows}


def forget_before(connection: Connection, moment: float) -> None:
    is_old = counters.c.hour < time.time() - DOWNLOADS_KEPT
    connection.execute(counters.delete().where(is_old, _IS_DOWNLOADS))
    connection.execute(counters.delete().where(counters.c.hour < moment))

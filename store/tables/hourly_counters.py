"""The counters of every process, summed by the hour, for the charts."""

from collections.abc import Mapping

from sqlalchemy import Connection, select

from wheelgate.core.counters import Series
from wheelgate.store.db.schema import counters
from wheelgate.store.db.statements import upsert


def add(connection: Connection, now: float, increases: Mapping[Series, float]) -> None:
    hour = int(now) // 3600 * 3600
    rows = ({"hour": hour, "series": " ".join(key), "value": n} for key, n in increases.items())
    upsert(connection, counters, *rows, replace=[], add=("value",))


def since(connection: Connection, moment: float) -> list[tuple[int, Series, float]]:
    """The start of each hour, a series, and how much it rose in that hour."""
    rows = connection.execute(select(counters).where(counters.c.hour > moment - 3600))
    return [(row.hour, tuple(row.series.split(" ")), row.value) for row in rows]


def forget_before(connection: Connection, moment: float) -> None:
    connection.execute(counters.delete().where(counters.c.hour < moment))

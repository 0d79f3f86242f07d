"""Download counts, by day."""

import time
from collections import Counter
from collections.abc import Mapping

from sqlalchemy import Connection, func, select

from wheelgate.core.names import NormalizedName, printable
from wheelgate.core.times import iso
from wheelgate.store.db.schema import downloads
from wheelgate.store.db.statements import upsert
from wheelgate.store.tables import hourly_counters, state

MAX_AGENTS = 1000
"""Distinct user agents in a day. Any more are counted together."""
OTHER_AGENTS = "other"

Download = tuple[str, str, str]
"""A layer, a project and a filename."""


def add(connection: Connection, day: str, counts: Mapping[tuple[Download, str], int]) -> None:
    known = set((state.get(connection, "agents", dict[str, list[str]]) or {}).get(day, ()))
    merged: Counter[tuple[str, ...]] = Counter()
    for (download, given), count in counts.items():
        agent = printable(given)
        if len(known) < MAX_AGENTS:
            known.add(agent)
        merged[day, *download, agent if agent in known else OTHER_AGENTS] += count
    state.put(connection, "agents", {day: sorted(known)})
    names = [column.name for column in downloads.columns]
    rows = (dict(zip(names, (*key, count), strict=True)) for key, count in merged.items())
    upsert(connection, downloads, *rows, replace=[], add=("downloads",))
    by_project: Counter[tuple[str, str]] = Counter()
    for ((layer, project, _), _), count in counts.items():
        by_project[layer, project] += count
    if day == iso(now := time.time())[:10]:
        hourly_counters.add_downloads(connection, now, by_project)


def between(
    connection: Connection, first: str, last: str
) -> list[tuple[str, NormalizedName, str, str, int]]:
    """The layer, project, filename, agent and count, summed over these days."""
    c = downloads.c
    key = (c.index_name, c.project, c.filename, c.agent)
    query = select(*key, func.sum(c.downloads)).where(c.day.between(first, last)).group_by(*key)
    return [(row[0], row[1], row[2], row[3], int(row[4])) for row in connection.execute(query)]


def days(connection: Connection) -> list[str]:
    """By seeking from each to the next, since a day may have a great many rows."""
    found = [""]
    while day := connection.scalar(
        select(func.min(downloads.c.day)).where(downloads.c.day > found[-1])
    ):
        found.append(day)
    return found[1:]


def forget_before(connection: Connection, day: str) -> None:
    connection.execute(downloads.delete().where(downloads.c.day < day))

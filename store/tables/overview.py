"""Queries of short lists and totals, for the overview pages."""

from collections import Counter

from sqlalchemy import Connection, func, select

from wheelgate.core.names import ROOT, NormalizedName
from wheelgate.core.times import iso
from wheelgate.core.units import DAY
from wheelgate.store.db.schema import (
    downloads,
    hosted_files,
    hosted_projects,
    misses,
    page_heads,
    removals,
)
from wheelgate.store.tables import hourly_counters
from wheelgate.store.tables.hosted import HostedFile
from wheelgate.store.tables.misses import Miss
from wheelgate.store.tables.scope import Scope, within


def project_counts(connection: Connection, scope: Scope) -> dict[str, int]:
    counts = dict.fromkeys(scope, 0)
    for table in (hosted_projects, page_heads):
        query = (
            select(table.c.index_name, func.count())
            .where(within(table, scope), table.c.project != ROOT)
            .group_by(table.c.index_name)
        )
        counts |= {row[0]: row[1] for row in connection.execute(query)}
    return counts


def top_downloads(
    connection: Connection, scope: Scope, start: int
) -> list[tuple[str, NormalizedName, int]]:
    """The projects downloaded since an hour, the most first.

    Whole days come from the daily counts, and the hours before them from the hourly ones.
    Those are narrowed to the indexes of `scope` but not to its projects, which the caller checks.
    """
    c, midnight = downloads.c, start + -start % int(DAY)
    totals = Counter(hourly_counters.downloads(connection, start, midnight))
    query = (
        select(c.index_name, c.project, func.sum(c.downloads))
        .where(c.day >= iso(midnight)[:10], within(downloads, scope))
        .group_by(c.index_name, c.project)
    )
    for layer, project, count in connection.execute(query):
        totals[layer, project] += int(count)
    found = [(key[0], NormalizedName(key[1]), n) for key, n in totals.items() if key[0] in scope]
    return sorted(found, key=lambda row: (-row[2], row[1]))


def newest_removals(
    connection: Connection, scope: Scope, limit: int
) -> list[tuple[str, NormalizedName, str, float]]:
    query = select(removals).where(within(removals, scope)).order_by(removals.c.at.desc())
    return [(row[0], row[1], row[2], row[3]) for row in connection.execute(query.limit(limit))]


def newest_misses(connection: Connection, scope: Scope, limit: int) -> list[Miss]:
    query = select(misses).where(within(misses, scope)).order_by(misses.c.at.desc())
    return list(map(Miss._make, connection.execute(query.limit(limit))))


def deleted_since(
    connection: Connection, indexes: list[str], project: NormalizedName, moment: float
) -> list[HostedFile]:
    c = hosted_files.c
    query = select(hosted_files).where(
        c.project == project, c.index_name.in_(indexes), c.deleted_at > moment, ~c.purged
    )
    return list(map(HostedFile._make, connection.execute(query)))

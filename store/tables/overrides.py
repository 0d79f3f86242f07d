"""Files that are hidden or yanked as seen through one index, whoever holds them."""

from collections import defaultdict
from typing import NamedTuple

from sqlalchemy import Connection, select

from wheelgate.core.names import NormalizedName
from wheelgate.store.db.changes import OVERRIDES, invalidate
from wheelgate.store.db.schema import overrides
from wheelgate.store.db.statements import matching, upsert


class Override(NamedTuple):
    """A row of `overrides`, in the order of its columns."""

    project: NormalizedName
    index_name: str
    filename: str
    hidden: bool = False
    yanked: str | None = None


ByProject = dict[tuple[str, NormalizedName], dict[str, Override]]


def every(connection: Connection) -> ByProject:
    found: ByProject = defaultdict(dict)
    for row in map(Override._make, connection.execute(select(overrides))):
        found[row.index_name, row.project][row.filename] = row
    return dict(found)


def of_project(connection: Connection, index: str, project: NormalizedName) -> dict[str, Override]:
    query = select(overrides).where(matching(overrides, "index_name", "project"))
    rows = connection.execute(query, {"index_name": index, "project": project})
    return {row.filename: Override._make(row) for row in rows}


def save(connection: Connection, *changed: Override) -> None:
    """Write their journal rows in the same transaction: that invalidates the project's pages."""
    kept = [each._asdict() for each in changed if each.hidden or each.yanked is not None]
    upsert(connection, overrides, *kept)
    if ended := [each._asdict() for each in changed if not each.hidden and each.yanked is None]:
        key = ("project", "index_name", "filename")
        connection.execute(overrides.delete().where(matching(overrides, *key)), ended)
    invalidate(connection, OVERRIDES)

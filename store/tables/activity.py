"""Queries of the journal and the audit log, newest first."""

from typing import Literal, NamedTuple

from sqlalchemy import Connection, select

from wheelgate.core.names import NormalizedName
from wheelgate.store.db.schema import audit, journal
from wheelgate.store.tables.scope import Scope, within

Log = Literal["journal", "audit"]


class Filter(NamedTuple):
    """Which rows are wanted. An empty field lets everything through."""

    index_name: str = ""
    project: str = ""
    actor: str = ""
    before: int | None = None


class Row(NamedTuple):
    """An entry of either log."""

    id: int
    at: int | None
    actor: str | None
    action: str
    index_name: str | None
    project: NormalizedName | None
    via: str | None
    version: str | None = None


def newest(
    connection: Connection, log: Log, scope: Scope | None, wanted: Filter, limit: int
) -> list[Row]:
    table, key = (journal, journal.c.serial) if log == "journal" else (audit, audit.c.id)
    columns = (table.c[name] for name in Row._fields[1:] if name in table.c)
    query = select(key, *columns).order_by(key.desc()).limit(limit)
    if scope is not None:
        query = query.where(within(table, scope))
    if wanted.before is not None:
        query = query.where(key < wanted.before)
    for name in ("index_name", "project", "actor"):
        if value := getattr(wanted, name):
            query = query.where(table.c[name] == value)
    return [Row(*row) for row in connection.execute(query)]

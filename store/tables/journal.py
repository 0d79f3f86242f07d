"""The one journal that all local changes share. A row's key is its serial."""

import secrets
import time
from collections.abc import Collection, Iterable
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from wheelgate.core.actors import Actor
from wheelgate.core.names import NormalizedName
from wheelgate.formats.changelog import PAGE_ROWS, ChangelogPage, Row
from wheelgate.store.db.changes import LOCAL, invalidate
from wheelgate.store.db.schema import journal
from wheelgate.store.db.statements import last_id, matching
from wheelgate.store.tables import state

_IDENTITY = "journal-identity"
_INSERT = journal.insert()
_NEWEST = select(func.max(journal.c.serial)).where(matching(journal, "project"))


class Entry(NamedTuple):
    """A change to append to the journal."""

    index_name: str
    project: NormalizedName
    version: str | None
    action: str


def head(connection: Connection) -> int:
    return last_id(connection, journal)


def identity(connection: Connection) -> str:
    """Changes when the data is restored, since serials may then come round again."""
    return state.get(connection, _IDENTITY, str) or ""


def renew_identity(connection: Connection) -> None:
    state.put(connection, _IDENTITY, secrets.token_hex(8))


def append(connection: Connection, actor: Actor, entries: Iterable[Entry]) -> None:
    """Call it in the transaction that makes the change."""
    shared = {"at": int(time.time()), "actor": actor.name, "via": actor.via}
    rows = [
        {"serial": serial, **entry._asdict(), **shared}
        for serial, entry in enumerate(entries, head(connection) + 1)
    ]
    if rows:
        connection.execute(_INSERT, rows)
    for project in {str(row["project"]) for row in rows}:
        invalidate(connection, LOCAL, project)


def project_serial(connection: Connection, project: NormalizedName) -> int | None:
    serial: int | None = connection.scalar(_NEWEST, {"project": project})
    return serial


def page(connection: Connection, indexes: Collection[str], cursor: int) -> ChangelogPage:
    columns = journal.c
    query = (
        select(
            columns.project,
            columns.version,
            func.coalesce(columns.at, 0),
            columns.action,
            columns.serial,
        )
        .where(columns.serial > cursor, columns.index_name.in_(indexes))
        .order_by(columns.serial)
        .limit(PAGE_ROWS)
    )
    rows = list(map(Row._make, connection.execute(query)))
    return ChangelogPage(cursor, head(connection), rows)

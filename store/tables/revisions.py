"""The revisions of the applied settings. The newest is in force."""

from typing import NamedTuple

from sqlalchemy import Connection, literal, select

from wheelgate.store.db.changes import invalidate
from wheelgate.store.db.schema.applied import settings_revisions

SETTINGS = "+settings"
"""Their scope in the feed of changes."""


class Revision(NamedTuple):
    """A row of `settings_revisions`, in the order of its columns."""

    id: int
    at: float
    actor: str
    via: str | None
    summary: str
    document: str


_c = settings_revisions.c
_NEWEST_FIRST = select(settings_revisions).order_by(_c.id.desc())


def newest(connection: Connection) -> Revision | None:
    row = connection.execute(_NEWEST_FIRST.limit(1)).first()
    return Revision._make(row) if row else None


def get(connection: Connection, number: int) -> Revision | None:
    row = connection.execute(_NEWEST_FIRST.where(_c.id == number)).first()
    return Revision._make(row) if row else None


def history(connection: Connection) -> list[Revision]:
    """Newest first, without their documents."""
    query = select(_c.id, _c.at, _c.actor, _c.via, _c.summary, literal("")).order_by(_c.id.desc())
    return list(map(Revision._make, connection.execute(query)))


def add(connection: Connection, revision: Revision) -> None:
    connection.execute(settings_revisions.insert(), revision._asdict())
    invalidate(connection, SETTINGS)

"""Queries of the events and the journal, newest first."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, func, select

from wheelgate.core.event_kinds import FILE_KINDS, KINDS, READERS_KINDS
from wheelgate.store.db.schema import journal
from wheelgate.store.db.schema.event_log import events
from wheelgate.store.tables.events import StoredEvent, fetch
from wheelgate.store.tables.scope import Scope, within

Log = Literal["events", "audit", "journal"]
"""`audit` is the events that say more than the journal does."""


class Filter(NamedTuple):
    """Which rows are wanted. An empty field lets everything through."""

    index_name: str = ""
    project: str = ""
    actor: str = ""
    kind: str = ""
    token: str = ""
    """The name or id of the token that was acted on."""
    before: int | None = None


class JournalRow(NamedTuple):
    """An entry of the journal."""

    serial: int
    at: int | None
    actor: str | None
    action: str
    index_name: str
    project: str
    version: str | None
    via: str | None


def in_journal(
    connection: Connection, scope: Scope | None, wanted: Filter, limit: int
) -> list[JournalRow]:
    c = journal.c
    query = select(*(c[name] for name in JournalRow._fields)).order_by(c.serial.desc())
    query = query.where(*_shared(connection, journal, scope, wanted)).limit(limit)
    if wanted.index_name:
        query = query.where(c.index_name == wanted.index_name)
    return list(map(JournalRow._make, connection.execute(query)))


def in_events(
    connection: Connection, log: Log, scope: Scope | None, wanted: Filter, limit: int
) -> list[StoredEvent]:
    """With a `scope`, only what a reader of those projects may see."""
    c, index = events.c, wanted.index_name
    where = list(_shared(connection, events, scope, wanted))
    if scope is not None:
        where.append(c.kind.in_(READERS_KINDS))
    if log == "audit":
        where.append(c.kind.not_in(FILE_KINDS) | (c.reason.is_not(None) & (c.kind != "yank")))
    if index and (scope is None or index in scope):
        where.append((c.index_name == index) | (c.through == index))
    elif index:
        return []
    if wanted.kind:
        where.append(c.kind == wanted.kind)
    if token := wanted.token:
        where.append(c.kind.in_([kind for kind in KINDS if kind.startswith("token_")]))
        has_id = c.details.contains(f'"id":"{token}"', autoescape=True)
        where.append((func.lower(c.subject) == token.lower()) | has_id)
    return fetch(connection, select(events).where(*where).order_by(c.id.desc()).limit(limit))


def _shared(
    connection: Connection, table: Table, scope: Scope | None, wanted: Filter
) -> Iterator[ColumnElement[bool]]:
    if scope is not None:
        yield within(table, scope)
    if wanted.before is not None:
        yield next(iter(table.primary_key)) < wanted.before
    if wanted.project:
        yield table.c.project == wanted.project
    if not wanted.actor.isascii():  # SQLite's lower() knows only ASCII.
        names = connection.scalars(select(table.c.actor).distinct())
        folded = wanted.actor.casefold()
        yield table.c.actor.in_([name for name in names if name and name.casefold() == folded])
    elif wanted.actor:
        yield func.lower(table.c.actor) == wanted.actor.lower()

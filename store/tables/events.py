"""The ordered record of what happened."""

import time
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, Select, select

from wheelgate.core.actors import Actor
from wheelgate.core.event_kinds import EventKind
from wheelgate.core.names import printable
from wheelgate.store.db.schema.event_log import events
from wheelgate.store.db.statements import last_id

_INSERT = events.insert()


class NewEvent(NamedTuple):
    """An event to append."""

    kind: EventKind
    index_name: str | None = None
    through: str | None = None
    """The overlay that was asked."""
    project: str | None = None
    version: str | None = None
    subject: str | None = None
    """The token, person or rule acted on."""
    reason: str | None = None
    details: Mapping[str, object] = {}


class StoredEvent(NamedTuple):
    """A row of `events`, in the order of its columns."""

    id: int
    kind: EventKind
    at: float | None
    actor: str | None
    via: str | None
    index_name: str | None
    through: str | None
    project: str | None
    version: str | None
    subject: str | None
    reason: str | None
    details: dict[str, Any]


def head(connection: Connection) -> int:
    return last_id(connection, events)


def append(connection: Connection, actor: Actor, new: Iterable[NewEvent]) -> None:
    """Call it in the transaction that makes the change."""
    if not (new := list(new)):
        return
    shared = {"at": time.time(), "actor": actor.name, "via": actor.via}
    rows = [
        {
            **event._asdict(),
            **shared,
            "id": number,
            "through": None if event.through == event.index_name else event.through,
            "subject": event.subject and printable(event.subject),
            "reason": printable(event.reason) if event.reason else None,
            "details": msgspec.json.encode(event.details).decode(),
        }
        for number, event in enumerate(new, head(connection) + 1)
    ]
    connection.execute(_INSERT, rows)


def record(
    connection: Connection,
    /,
    kind: EventKind,
    actor: Actor,
    *,
    index: str | None = None,
    through: str | None = None,
    project: str | None = None,
    version: str | None = None,
    subject: str | None = None,
    reason: str | None = None,
    **details: object,
) -> None:
    """Append one event."""
    event = NewEvent(kind, index, through, project, version, subject, reason, details)
    append(connection, actor, [event])


def fetch(connection: Connection, query: Select[Any]) -> list[StoredEvent]:
    rows = connection.execute(query)
    return [StoredEvent._make((*row[:-1], msgspec.json.decode(row[-1]))) for row in rows]


def after(
    connection: Connection, cursor: int, limit: int, kinds: Collection[str] = ()
) -> list[StoredEvent]:
    """Oldest first. There is one writer at a time, so none can appear behind a cursor."""
    query = select(events).where(events.c.id > cursor).order_by(events.c.id).limit(limit)
    return fetch(connection, query.where(events.c.kind.in_(kinds)) if kinds else query)

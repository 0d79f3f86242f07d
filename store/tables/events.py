"""The ordered record of what happened."""

import time

import msgspec
from sqlalchemy import Connection

from wheelgate.core.actors import Actor
from wheelgate.core.event_kinds import EventKind
from wheelgate.store.db.schema.event_log import events
from wheelgate.store.db.statements import last_id

_INSERT = events.insert()


def record(
    connection: Connection,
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
    """Call it in the transaction that makes the change.

    `through` is the overlay that was asked, and `subject` the token, person or rule acted on.
    """
    row = {
        "id": last_id(connection, events) + 1,
        "kind": kind,
        "at": time.time(),
        "actor": actor.name,
        "via": actor.via,
        "index_name": index,
        "through": through,
        "project": project,
        "version": version,
        "subject": subject,
        "reason": reason,
        "details": msgspec.json.encode(details).decode(),
    }
    connection.execute(_INSERT, row)

"""The audit log: who changed what, for the changes that have no journal row."""

import time

from sqlalchemy import Connection

from wheelgate.core.actors import Actor
from wheelgate.core.names import printable
from wheelgate.store.db.schema import audit
from wheelgate.store.db.statements import last_id


def record(
    connection: Connection,
    actor: Actor,
    action: str,
    index: str | None = None,
    project: str | None = None,
) -> None:
    row = {
        "id": last_id(connection, audit) + 1,
        "at": int(time.time()),
        "actor": actor.name,
        "via": actor.via,
        "action": printable(action),
        "index_name": index,
        "project": project,
    }
    connection.execute(audit.insert(), row)

"""Browsers that are signed in. Each is stored under the hash of its cookie."""

import time
from typing import NamedTuple

from sqlalchemy import Connection, select

from wheelgate.store.db.schema import sessions
from wheelgate.store.db.statements import upsert

MAX_PER_HOLDER = 50
_c = sessions.c


class Session(NamedTuple):
    """A row of `sessions`, in the order of its columns."""

    key: str
    holder: str
    """The id of a person, or of the token that was signed in with."""
    is_person: bool
    expires_at: float


def get(connection: Connection, key: str) -> Session | None:
    query = select(sessions).where(_c.key == key, _c.expires_at > time.time())
    row = connection.execute(query).first()
    return Session._make(row) if row else None


def add(connection: Connection, new: Session) -> None:
    """Also drops its holder's oldest, so that signing in cannot fill the table."""
    newest_first = select(_c.key).where(_c.holder == new.holder).order_by(_c.expires_at.desc())
    for key in connection.scalars(newest_first).all()[MAX_PER_HOLDER - 1 :]:
        remove(connection, key)
    upsert(connection, sessions, new._asdict())


def take(connection: Connection, key: str) -> Session | None:
    found = get(connection, key)
    remove(connection, key)
    return found


def remove(connection: Connection, key: str) -> None:
    connection.execute(sessions.delete().where(_c.key == key))


def remove_all(connection: Connection, holder: str) -> None:
    connection.execute(sessions.delete().where(_c.holder == holder))


def forget_before(connection: Connection, moment: float) -> None:
    connection.execute(sessions.delete().where(_c.expires_at < moment))

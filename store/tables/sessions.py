"""Web sessions. Each is stored under the hash of its cookie."""

import time

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, select

from wheelgate.store.db.schema import state as table
from wheelgate.store.tables import state

MAX_PER_TOKEN = 50
_PREFIX = "web-session "


class Session(Struct, frozen=True):
    """A signed-in browser: the token that it stands for, and when it expires."""

    token_digest: str
    expires_at: float


def get(connection: Connection, key: str) -> Session | None:
    found = state.get(connection, _PREFIX + key, Session)
    return found if found and time.time() < found.expires_at else None


def add(connection: Connection, key: str, new: Session) -> None:
    """Also drops the expired, and a token's oldest, so that signing in cannot fill the table."""
    rows = connection.execute(select(table).where(table.c.key.startswith(_PREFIX)))
    stored = {row.key: msgspec.json.decode(row.value, type=Session) for row in rows}
    siblings = [name for name, each in stored.items() if each.token_digest == new.token_digest]
    siblings.sort(key=lambda name: stored[name].expires_at, reverse=True)
    expired = [name for name, each in stored.items() if each.expires_at <= time.time()]
    for name in {*expired, *siblings[MAX_PER_TOKEN - 1 :]}:
        state.remove(connection, name)
    state.put(connection, _PREFIX + key, new)


def remove(connection: Connection, key: str) -> None:
    state.remove(connection, _PREFIX + key)

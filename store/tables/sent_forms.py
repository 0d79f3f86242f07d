"""The forms that were sent in the last minute, and their answers."""

import time

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, select

from wheelgate.store.db.schema import state as table
from wheelgate.store.tables import state

KEPT_FOR = 60
_PREFIX = "sent-form "


class SentForm(Struct):
    """When it came, and its encrypted answer once there is one."""

    at: float
    answer: bytes | None = None


def get(connection: Connection, key: str) -> SentForm | None:
    return state.get(connection, _PREFIX + key, SentForm)


def claim(connection: Connection, key: str) -> bool:
    """Whether this is the first to be sent."""
    forget_old(connection)
    is_first = get(connection, key) is None
    if is_first:
        state.put(connection, _PREFIX + key, SentForm(time.time()))
    return is_first


def finish(connection: Connection, key: str, answer: bytes | None) -> None:
    """With no `answer` it did nothing, and may be tried again."""
    if answer is None:
        state.remove(connection, _PREFIX + key)
    else:
        state.put(connection, _PREFIX + key, SentForm(time.time(), answer))


def forget_old(connection: Connection) -> None:
    for key, value in connection.execute(
        select(table).where(table.c.key.startswith(_PREFIX))
    ).all():
        if msgspec.json.decode(value, type=SentForm).at < time.time() - KEPT_FOR:
            state.remove(connection, key)

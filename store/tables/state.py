"""Small named values: cursors, totals, keys and the journal's identity."""

from typing import TypeVar

import msgspec
from sqlalchemy import Connection, select

from wheelgate.store.db.schema import state
from wheelgate.store.db.statements import matching, upsert

T = TypeVar("T")
_GET = select(state.c.value).where(matching(state, "key"))
_REMOVE = state.delete().where(matching(state, "key"))


def get(connection: Connection, key: str, kind: type[T]) -> T | None:
    value = connection.scalar(_GET, {"key": key})
    return None if value is None else msgspec.json.decode(value, type=kind)


def under(connection: Connection, prefix: str, kind: type[T], containing: str = "") -> dict[str, T]:
    """The values whose keys have a prefix, by the rest of the key. It scans the table."""
    query = select(state).where(state.c.key.startswith(prefix, autoescape=True))
    if containing:
        query = query.where(state.c.value.contains(containing, autoescape=True))
    return {
        key.removeprefix(prefix): msgspec.json.decode(value, type=kind)
        for key, value in connection.execute(query)
        if key.startswith(prefix)  # SQLite's LIKE ignores case.
    }


def put(connection: Connection, key: str, value: object) -> None:
    upsert(connection, state, {"key": key, "value": msgspec.json.encode(value).decode()})


def remove(connection: Connection, key: str) -> None:
    connection.execute(_REMOVE, {"key": key})

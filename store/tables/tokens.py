"""Access tokens. Only their hashes are stored."""

from typing import NamedTuple

from sqlalchemy import Connection, select

from wheelgate.store.db.changes import TOKENS, invalidate
from wheelgate.store.db.schema import tokens


class Token(NamedTuple):
    """A row of `tokens`, in the order of its columns."""

    name: str
    digest: str
    grants: str
    """Separated by spaces."""
    created_at: float
    expires_at: float | None


def every(connection: Connection) -> list[Token]:
    return list(map(Token._make, connection.execute(select(tokens).order_by(tokens.c.name))))


def exists(connection: Connection, name: str) -> bool:
    return connection.scalar(select(tokens.c.name).where(tokens.c.name == name)) is not None


def add(connection: Connection, token: Token) -> None:
    connection.execute(tokens.insert(), token._asdict())
    invalidate(connection, TOKENS)


def remove(connection: Connection, name: str) -> None:
    connection.execute(tokens.delete().where(tokens.c.name == name))
    invalidate(connection, TOKENS)

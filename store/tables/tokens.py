"""Access tokens. Only their hashes are stored."""

from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, or_, select

from wheelgate.store.db.changes import TOKENS, invalidate
from wheelgate.store.db.schema import tokens
from wheelgate.store.db.statements import matching, upsert
from wheelgate.store.tables import sessions

SHARED, JOB = "", "+job"
"""The owners that are not a person's id."""


class Token(NamedTuple):
    """A row of `tokens`, in the order of its columns."""

    id: str
    name: str
    owner: str
    digest: str
    grants: str
    """Separated by spaces, as are `roles`. With neither, it has all that its owner has."""
    roles: str
    created_at: float
    expires_at: float | None
    used_at: float | None = None
    parent: str | None = None
    """The id of the token that made it."""
    claims: str | None = None
    """Of the ID token that a job got it with, as JSON."""
    is_literal: bool = False
    """Its grants were written out for the layers that overlays then had, and reach no others."""


_c = tokens.c
_BY_ID = select(tokens).where(matching(tokens, "id"))
_ID_OF = select(_c.id).where(matching(tokens, "digest"))
_BY_NAME = select(tokens).where(matching(tokens, "owner", "name"))
_NOTE_USE = (
    tokens.update()
    .where(_c.id == bindparam("of"), or_(_c.used_at.is_(None), _c.used_at < bindparam("at")))
    .values(used_at=bindparam("at"))
)


def get(connection: Connection, token_id: str) -> Token | None:
    row = connection.execute(_BY_ID, {"id": token_id}).first()
    return Token._make(row) if row else None


def id_of(connection: Connection, digest: str) -> str | None:
    found: str | None = connection.scalar(_ID_OF, {"digest": digest})
    return found


def named(connection: Connection, owner: str, name: str) -> Token | None:
    row = connection.execute(_BY_NAME, {"owner": owner, "name": name}).first()
    return Token._make(row) if row else None


def owned_by(connection: Connection, owners: list[str] | None) -> list[Token]:
    """With no `owners`, every token but those of jobs."""
    wanted = _c.owner != JOB if owners is None else _c.owner.in_(owners)
    query = select(tokens).where(wanted).order_by(_c.owner, _c.name)
    return list(map(Token._make, connection.execute(query)))


def save(connection: Connection, token: Token) -> None:
    upsert(connection, tokens, token._asdict())
    invalidate(connection, TOKENS, token.id)


def remove(connection: Connection, token: Token) -> list[Token]:
    """With its sessions, and every token that was made with it. Returns all that were removed."""
    removed = [token]
    for each in removed:
        children = connection.execute(select(tokens).where(_c.parent == each.id))
        removed += map(Token._make, children)
        connection.execute(tokens.delete().where(_c.id == each.id))
        sessions.remove_all(connection, each.id)
        invalidate(connection, TOKENS, each.id)
    return removed


def note_uses(connection: Connection, times: Mapping[str, float]) -> None:
    connection.execute(_NOTE_USE, [{"of": token_id, "at": at} for token_id, at in times.items()])


def forget_jobs_before(connection: Connection, moment: float) -> None:
    connection.execute(tokens.delete().where(_c.owner == JOB, _c.expires_at < moment))

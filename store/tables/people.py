"""People who have signed in through a provider."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, func, or_, select

from wheelgate.store.db.changes import PEOPLE, invalidate
from wheelgate.store.db.schema import people, sessions, tokens
from wheelgate.store.db.statements import matching, upsert

_c = people.c
_BY_ID = select(people).where(matching(people, "id"))


class Person(NamedTuple):
    """A row of `people`, in the order of its columns."""

    id: str
    name: str
    provider: str
    """`sso` or `ldap`."""
    subject: str
    """The provider's lasting name for them. A user name can pass to someone else."""
    groups: str
    """One to a line."""
    signed_in_at: float
    checked_at: float
    """When the provider last confirmed them and their groups."""
    is_gone: bool = False
    is_disabled: bool = False
    refresh_token: str | None = None


def get(connection: Connection, person_id: str) -> Person | None:
    row = connection.execute(_BY_ID, {"id": person_id}).first()
    return Person._make(row) if row else None


def find(connection: Connection, name: str | None) -> list[Person]:
    """By name, in any letter case, or by id. With no `name`, everyone."""
    query = select(people).order_by(_c.name, _c.id)
    if name is not None:
        query = query.where(
            or_(func.lower(_c.name) == name.lower(), _c.name == name, _c.id == name)
        )
    return list(map(Person._make, connection.execute(query)))


def names(connection: Connection) -> dict[str, str]:
    return {row.id: row.name for row in connection.execute(select(_c.id, _c.name))}


def due(
    connection: Connection, providers: Collection[str], checked_before: float, now: float
) -> list[Person]:
    """Those who still have a token or a session."""
    has_token = select(tokens.c.id).where(
        tokens.c.owner == _c.id, or_(tokens.c.expires_at.is_(None), tokens.c.expires_at > now)
    )
    has_session = select(sessions.c.key).where(
        sessions.c.holder == _c.id, sessions.c.expires_at > now
    )
    query = select(people).where(
        _c.checked_at < checked_before,
        _c.provider.in_(providers),
        ~_c.is_gone,
        ~_c.is_disabled,
        or_(has_token.exists(), has_session.exists()),
    )
    return list(map(Person._make, connection.execute(query)))


def save(connection: Connection, person: Person) -> None:
    old = get(connection, person.id)
    upsert(connection, people, person._asdict())
    # A mere confirmation need not: a principal is worked out again before it would lapse.
    times = {"signed_in_at": 0.0, "checked_at": 0.0, "refresh_token": None}
    if old is None or old._asdict() | times != person._asdict() | times:
        invalidate(connection, PEOPLE, person.id)

"""People: recording what a provider says of them, and disabling them."""

import hashlib
import time
from typing import Literal, NamedTuple

from msgspec import Struct
from sqlalchemy import Connection

from wheelgate.auth.principals import Principal
from wheelgate.auth.roles import Roles
from wheelgate.core.actors import Actor
from wheelgate.core.errors import Forbidden, NotFound
from wheelgate.core.event_kinds import EventKind
from wheelgate.core.grants import Action
from wheelgate.core.names import printable
from wheelgate.core.times import iso
from wheelgate.store.db.database import Database
from wheelgate.store.tables import events, people, sessions, tokens
from wheelgate.store.tables.people import Person

PROVIDER = Actor("identity provider")


class Identity(NamedTuple):
    """What a provider says of a person."""

    provider: Literal["sso", "ldap"]
    subject: str
    """Never passes to another person, and includes which provider it is at."""
    name: str
    groups: list[str]
    refresh_token: str | None = None

    @property
    def person_id(self) -> str:
        return hashlib.sha256(f"{self.provider} {self.subject}".encode()).hexdigest()[:16]


class PersonView(Struct):
    """A person as an admin sees them."""

    name: str
    id: str
    provider: str
    state: Literal["active", "gone", "disabled"]
    groups: list[str]
    roles: list[str]
    signed_in: str
    checked: str
    """When the provider last confirmed them."""


class People:
    """The service that keeps people's records."""

    def __init__(self, db: Database, roles: Roles) -> None:
        self._db = db
        self._roles = roles

    async def sign_in(self, identity: Identity) -> str:
        """For someone who has just proved who they are. Returns their id."""

        def write(connection: Connection) -> None:
            old, now = people.get(connection, identity.person_id), time.time()
            if old and old.is_disabled:
                raise Forbidden("This account is disabled")
            new = Person(identity.person_id, "", identity.provider, identity.subject, "", now, now)
            people.save(
                connection,
                _updated(new._replace(refresh_token=old and old.refresh_token), identity),
            )

        await self._db.write(write)
        return identity.person_id

    async def confirm(self, checked: Person, identity: Identity | None) -> None:
        """Record a later check. With no `identity` the provider no longer knows them.

        Their tokens then stop, but stay: a refresh token that merely ran out looks the same, and
        signing in again brings them back.
        """

        def write(connection: Connection) -> None:
            person = people.get(connection, checked.id)
            if person is None or person.signed_in_at != checked.signed_in_at:
                return  # They have signed in since, which is newer.
            if identity:
                people.save(connection, _updated(person, identity))
                return
            people.save(connection, person._replace(is_gone=True, refresh_token=None))
            sessions.remove_all(connection, person.id)
            events.record(connection, "user_gone", PROVIDER, subject=person.name, id=person.id)

        await self._db.write(write)

    async def keep_refresh_token(self, checked: Person, refresh_token: str) -> None:
        def write(connection: Connection) -> None:
            person = people.get(connection, checked.id)
            if person and person.refresh_token == checked.refresh_token:
                people.save(connection, person._replace(refresh_token=refresh_token))

        if refresh_token != checked.refresh_token:
            await self._db.write(write)

    async def visible(self, principal: Principal, name: str | None = None) -> list[PersonView]:
        principal.require(Action.ADMIN, None)
        return list(map(self._view, await self._db.read(people.find, name and printable(name))))

    async def set_disabled(
        self, principal: Principal, name: str, is_disabled: bool
    ) -> list[PersonView]:
        """Everyone with that name or id. Disabling also revokes their tokens, for good."""

        def write(connection: Connection) -> list[Person]:
            found = people.find(connection, printable(name))
            if not found:
                raise NotFound(f"Nobody named {name[:64]!r} has signed in")
            found = [person._replace(is_disabled=is_disabled) for person in found]
            for person in found:
                people.save(connection, person)
                if is_disabled:
                    sessions.remove_all(connection, person.id)
                    for token in tokens.owned_by(connection, [person.id]):
                        for each in tokens.remove(connection, token):
                            events.record(
                                connection,
                                "token_revoke",
                                principal.actor,
                                subject=each.name,
                                id=each.id,
                            )
                kind: EventKind = "user_disable" if is_disabled else "user_enable"
                events.record(connection, kind, principal.actor, subject=person.name, id=person.id)
            return found

        principal.require(Action.ADMIN, None)
        return list(map(self._view, await self._db.write(write)))

    def _view(self, person: Person) -> PersonView:
        groups = person.groups.splitlines()
        return PersonView(
            person.name,
            person.id,
            person.provider,
            "disabled" if person.is_disabled else "gone" if person.is_gone else "active",
            groups,
            self._roles.of_groups(groups),
            iso(person.signed_in_at),
            iso(person.checked_at),
        )


def _updated(person: Person, identity: Identity) -> Person:
    def line(text: str) -> str:
        return " ".join(printable(text).split())[:500]

    return person._replace(
        name=line(identity.name)[:100] or person.id,
        groups="\n".join(sorted(set(filter(None, map(line, identity.groups))))),
        checked_at=time.time(),
        is_gone=False,
        refresh_token=identity.refresh_token or person.refresh_token,
    )

"""From a stored token or person to the principal that they are now."""

import math
import time
from dataclasses import replace

import msgspec

from wheelgate.auth.principals import ANONYMOUS, OPERATOR, Principal, refused
from wheelgate.auth.roles import Roles
from wheelgate.config.settings import Settings
from wheelgate.core.grants import Grant
from wheelgate.store.db.changes import PEOPLE, TOKENS
from wheelgate.store.db.database import Database
from wheelgate.store.tables import people, tokens
from wheelgate.store.tables.tokens import SHARED, Token

CHECK_EVERY = 3600.0
"""How often a person's groups are read again, at the least."""


class PrincipalResolver:
    """Reads a few rows by their keys, so its cost does not grow with the number of tokens."""

    def __init__(self, db: Database, settings: Settings, roles: Roles) -> None:
        self._db = db
        self._roles = roles
        providers = {"sso": settings.sso, "ldap": settings.ldap}
        self._graces = {name: each.outage_grace for name, each in providers.items() if each}

    async def person(self, person_id: str, issued_at: float | None = None) -> Principal:
        """A token that was `issued_at` some time has only the roles that it is young enough for."""
        dependency, now = self._db.watch(PEOPLE, person_id), time.time()
        person = await self._db.read(people.get, person_id)
        if person is None or person.is_disabled or person.provider not in self._graces:
            return refused("This account is disabled")
        lapses = person.checked_at + CHECK_EVERY + self._graces[person.provider]
        if person.is_gone or now >= lapses:
            return refused("The identity provider has not confirmed this account; sign in again")
        roles = self._roles.of_groups(person.groups.splitlines())
        grants, until = self._roles.grants(roles, issued_at, now)
        return Principal(
            person.name,
            grants,
            via=f"person {person.id}",
            key=f"person {person.id}",
            person=person.id,
            valid_until=min(until, lapses),
            dependencies=(dependency,),
        )

    async def token(self, token_id: str, digest: str | None = None) -> Principal:
        """With a `digest`, only if that is still the token's."""
        dependency = self._db.watch(TOKENS, token_id)
        token = await self._db.read(tokens.get, token_id)
        if token is None or digest not in (None, token.digest):
            return ANONYMOUS
        expires = token.expires_at or math.inf
        if time.time() >= expires:
            return refused("This token has expired")
        own = self._own(token, expires)
        owner = None
        if token.owner != SHARED and not token.claims:
            owner = await self.person(token.owner, token.created_at)
        # A parent's ceiling is its owner, so the chain ends in them.
        ceiling = await self.token(token.parent) if token.parent else owner
        for each in filter(None, (own, owner, ceiling)):
            if not each.is_known:
                return each
        own.token, own.dependencies = token.id, (dependency,)
        if owner:
            own.name, own.person = owner.name, owner.person
            own.via = f"{owner.via}, token {token.name} {token.id}"
        return _under(own, ceiling) if ceiling else own

    def _own(self, token: Token, expires: float) -> Principal:
        if token.claims:
            return self._roles.job(msgspec.json.decode(token.claims), expires)
        listed = tuple(map(Grant.parse, token.grants.split()))
        from_roles, until = self._roles.grants(token.roles.split(), token.created_at, time.time())
        grants = (listed if token.is_literal else self._roles.expand(listed)) + from_roles
        is_unlimited = token.owner != SHARED and not (token.grants or token.roles)
        return Principal(
            token.name,
            OPERATOR.grants if is_unlimited else grants,
            via=f"token {token.id}",
            key=f"token {token.id}",
            expires=expires,
            valid_until=min(expires, until),
        )


def _under(own: Principal, ceiling: Principal) -> Principal:
    return replace(
        own,
        ceiling=ceiling,
        expires=min(own.expires, ceiling.expires),
        valid_until=min(own.valid_until, ceiling.valid_until),
        dependencies=own.dependencies + ceiling.dependencies,
    )

"""Making, listing, rotating and revoking tokens."""

import hashlib
import math
import re
import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct
from sqlalchemy import Connection

from wheelgate.auth.principals import OPERATOR, Principal
from wheelgate.auth.roles import Roles
from wheelgate.config.graph import IndexGraph
from wheelgate.config.identity_validation import parse_grant
from wheelgate.core.actors import Actor
from wheelgate.core.batches import yielding
from wheelgate.core.cpu import compute
from wheelgate.core.errors import Conflict, Forbidden, Invalid, NotFound, Unauthenticated
from wheelgate.core.grants import Action, Grant
from wheelgate.core.names import NormalizedName, printable
from wheelgate.core.times import iso
from wheelgate.core.units import Duration
from wheelgate.store.db.database import Database
from wheelgate.store.tables import events, people, sessions, tokens
from wheelgate.store.tables.tokens import SHARED, Token

_TOKEN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,63}")
SYSTEM_ACTORS = ("anonymous", "import", "retention", "signal", "unverified")
"""Those in the journal and the logs whose names a token could otherwise have."""
MAX_LIFETIME = 100 * 365 * 86400


MAX_PER_PERSON = 200
MAX_DEPTH = 8


class TokenView(Struct):
    """A token as it is listed, without its secret."""

    name: str
    grants: list[str]
    """With no grants and no roles, a person's token can do all that they can."""
    created: str
    expires: str | None
    id: str
    owner: str | None
    """A person's name; None for a shared token."""
    roles: list[str]
    last_used: str | None
    parent: str | None
    """The id of the token that made it, and that it ends with."""
    expired: bool
    last_admin: bool = False
    """No other shared token that can manage tokens would outlast its revocation."""


class NewSecret(NamedTuple):
    """A token's secret, which cannot be had again, and what is stored of it."""

    secret: str
    token: Token


def digest_of(secret: str) -> str:
    # The secret is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def parse_lifetime(text: str) -> float | None:
    """None for `never`, which gets as long a life as is allowed. Raises ValueError."""
    return None if text.strip().lower() == "never" else Duration.parse(text)


def new_token(name: str, owner: str = SHARED, expires_at: float | None = None) -> NewSecret:
    """With no grants yet."""
    secret = f"wg_{secrets.token_hex(32)}"
    token = Token(
        secrets.token_hex(6), name, owner, digest_of(secret), "", "", time.time(), expires_at
    )
    return NewSecret(secret, token)


def save_token(connection: Connection, actor: Actor, token: Token) -> None:
    if tokens.named(connection, token.owner, token.name):
        raise Conflict(f"A token named {token.name} exists; revoke it or choose another name")
    if token.parent and not tokens.get(connection, token.parent):
        raise Unauthenticated("This token has been revoked")
    if token.owner != SHARED and len(tokens.owned_by(connection, [token.owner])) >= MAX_PER_PERSON:
        raise Conflict(f"A person has at most {MAX_PER_PERSON} tokens; revoke one")
    tokens.save(connection, token)
    rights = " ".join([*token.grants.split(), *(f"role {name}" for name in token.roles.split())])
    rights = rights or "all of its owner"
    events.record(connection, "token_create", actor, subject=token.name, id=token.id, rights=rights)


class Tokens:
    """The service that makes, lists, rotates and revokes tokens.

    A person manages their own, and an admin the shared ones, which belong to nobody.
    """

    def __init__(self, db: Database, graph: IndexGraph, roles: Roles) -> None:
        self._db = db
        self._graph = graph
        self._roles = roles

    async def create(
        self,
        principal: Principal,
        name: str,
        grants: Iterable[str] = (),
        lifetime: float | None = None,
        roles: Iterable[str] = (),
        shared: bool = False,
    ) -> NewSecret:
        """It is the principal's own if they are a person, unless it is to be `shared`."""
        owner = SHARED if shared else principal.person or SHARED
        if owner == SHARED:
            _require_lasting_admin(principal)
        _check_name(name)
        parsed = [parse_grant(self._graph, text) for text in grants]
        roles = list(dict.fromkeys(roles))
        for role in roles:
            if role not in self._roles.by_name:
                raise Invalid(f"There is no role named {role[:64]!r}")
        if owner == SHARED and not (parsed or roles):
            raise Invalid("A token needs at least one grant or role")
        for action, index, project in (*parsed, *self._roles.grants(roles, None, 0)[0]):
            if not principal.may(action, index, NormalizedName(project)):
                lacking = Grant(action, index, project)
                raise Forbidden(f"A token cannot have {lacking}, which its maker does not have")
        longest = math.inf if parsed or not roles else self._roles.longest_life(roles)
        if owner != SHARED:
            longest = min(longest, await self._longest_for(owner))
        secret, token = new_token(name, owner, _expiry(principal, lifetime, longest))
        listed = " ".join(dict.fromkeys(map(str, parsed)))
        token = token._replace(grants=listed, roles=" ".join(roles), parent=principal.token)
        await self._db.write(save_token, principal.actor, token)
        return NewSecret(secret, token)

    async def visible(
        self, principal: Principal, user: str | None = None, of_everyone: bool = True
    ) -> list[TokenView]:
        """A person's own, and for an admin the shared ones and everyone's, or else `user`'s."""
        is_admin = principal.may(Action.ADMIN, None)
        if principal.person is None or user:
            principal.require(Action.ADMIN, None)

        def read(connection: Connection) -> tuple[Sequence[Token], dict[str, str]]:
            if is_admin and of_everyone and not user:
                return tokens.owned_by(connection, None), people.names(connection)
            found = people.find(connection, printable(user or principal.person or ""))
            if user and not found:
                raise NotFound(f"Nobody named {user[:64]!r} has signed in")
            names = {each.id: each.name for each in found}
            shared = [SHARED] if is_admin and not user else []
            return tokens.owned_by(connection, [*names, *shared]), names

        listed, names = await self._db.read(read)
        views = await compute(len(listed), lambda: [_view(t, names) for t in yielding(listed)])
        admins = {v.id: v for v in views if v.owner is None and self._is_admin(v) and not v.expired}
        roots = [view for view in admins.values() if view.parent not in admins]
        if len(roots) == 1:
            roots[0].last_admin = True
        return views

    def _is_admin(self, token: TokenView) -> bool:
        grants = (*map(Grant.parse, token.grants), *self._roles.grants(token.roles, None, 0)[0])
        return Principal("", grants).may(Action.ADMIN, None)

    async def revoke(self, principal: Principal, name: str) -> Sequence[Token]:
        """`name` may be an id. Returns that token, and those that were made with it."""

        def revoke(connection: Connection) -> Sequence[Token]:
            token = _find(connection, principal, name)
            if not (principal.may(Action.ADMIN, None) or _controls(connection, principal, token)):
                raise Forbidden("A token can revoke only itself and those that it made")
            removed = tokens.remove(connection, token)
            for each in removed:
                events.record(
                    connection, "token_revoke", principal.actor, subject=each.name, id=each.id
                )
            return removed

        return await self._db.write(revoke)

    async def rotate(self, principal: Principal, name: str) -> NewSecret:
        """A new secret in place of the old. Its life starts again, unless a token asks."""

        def rotate(connection: Connection) -> NewSecret:
            token = _find(connection, principal, name)
            # Whoever rotates a token has its secret, and so all of its rights and its life.
            if not _controls(connection, principal, token):
                raise Forbidden("Only its owner, the token itself or its maker can rotate a token")
            secret, fresh = new_token(token.name)
            token = token._replace(digest=fresh.digest)
            if principal.token is None:
                life = token.expires_at and token.expires_at - token.created_at
                now = fresh.created_at
                token = token._replace(created_at=now, expires_at=life and now + life)
            tokens.save(connection, token)
            sessions.remove_all(connection, token.id)
            events.record(
                connection, "token_rotate", principal.actor, subject=token.name, id=token.id
            )
            return NewSecret(secret, token)

        return await self._db.write(rotate)

    async def _longest_for(self, person_id: str) -> float:
        person = await self._db.read(people.get, person_id)
        roles = self._roles.of_groups(person.groups.splitlines()) if person else []
        if not roles:
            raise Forbidden("None of your groups has a role here, so a token could do nothing")
        return self._roles.longest_life(roles)


def _require_lasting_admin(principal: Principal) -> None:
    principal.require(Action.ADMIN, None)
    if principal.key.startswith("job "):
        raise Forbidden("A job cannot make tokens, as they would outlive it")


def _check_name(name: str) -> None:
    if not _TOKEN_NAME.fullmatch(name):
        raise Invalid("A token's name is 1 to 64 letters, digits and ._@-")
    if name.lower() in SYSTEM_ACTORS:
        raise Invalid(f"The name {name} stands for wheelgate itself in the logs; choose another")


def _expiry(maker: Principal, lifetime: float | None, longest: float) -> float | None:
    """With no `lifetime`, as late as is allowed."""
    now, depth, ancestor = time.time(), 0, maker.ceiling
    while ancestor:
        depth, ancestor = depth + 1, ancestor.ceiling
    if depth >= MAX_DEPTH:
        raise Forbidden(f"Tokens can be made with tokens only {MAX_DEPTH} deep")
    if lifetime is None:
        latest = min(now + longest, maker.expires)
        return None if latest == math.inf else latest
    if not 0 < lifetime <= MAX_LIFETIME:
        raise Invalid("A token's lifetime must be more than zero and at most 100 years")
    if lifetime > longest:
        raise Invalid(f"Its roles allow a token to last at most {Duration(longest)}")
    if now + lifetime > maker.expires:
        raise Invalid(
            f"A token cannot outlive the one that makes it, which ends {iso(maker.expires)}"
        )
    return now + lifetime


def _find(connection: Connection, principal: Principal, name: str) -> Token:
    """The principal's own of that name, else for an admin a shared one, else any with that id."""
    is_admin = principal.may(Action.ADMIN, None)
    if principal.person is None:
        principal.require(Action.ADMIN, None)
    if _TOKEN_NAME.fullmatch(name):
        owners = [*filter(None, [principal.person]), *([SHARED] if is_admin else [])]
        by_name = (tokens.named(connection, owner, name) for owner in owners)
        token = tokens.get(connection, name) or next(filter(None, by_name), None)
        if token and (is_admin or token.owner == principal.person):
            return token
    raise NotFound(f"There is no token named {name[:64]!r}")


def _controls(connection: Connection, principal: Principal, token: Token) -> bool:
    if principal.token is None:
        is_lasting = principal is OPERATOR or principal.person is not None
        return is_lasting and token.owner in (principal.person, SHARED)
    ancestor: Token | None = token
    while ancestor and ancestor.id != principal.token:
        ancestor = tokens.get(connection, ancestor.parent) if ancestor.parent else None
    return ancestor is not None


def _view(token: Token, names: Mapping[str, str]) -> TokenView:
    return TokenView(
        token.name,
        token.grants.split(),
        iso(token.created_at),
        iso(token.expires_at) if token.expires_at else None,
        token.id,
        names.get(token.owner),
        token.roles.split(),
        iso(token.used_at) if token.used_at else None,
        token.parent,
        (token.expires_at or math.inf) <= time.time(),
    )

"""Making, listing and revoking tokens."""

import hashlib
import re
import secrets
import time
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from msgspec import Struct
from sqlalchemy import Connection

from wheelgate.auth.principals import Action, Grant, Principal
from wheelgate.config.graph import IndexGraph
from wheelgate.core.errors import Conflict, Invalid, NotFound
from wheelgate.core.times import iso
from wheelgate.store.db.database import Database
from wheelgate.store.tables import audit, tokens
from wheelgate.store.tables.tokens import Token

_TOKEN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,63}")
SYSTEM_ACTORS = ("anonymous", "import", "retention", "signal", "unverified")
"""Those in the journal and the logs whose names a token could otherwise have."""
MAX_LIFETIME = 100 * 365 * 86400


class TokenView(Struct):
    """A token as it is listed, without its secret."""

    name: str
    grants: list[str]
    created: str
    expires: str | None


def digest_of(secret: str) -> str:
    # The secret is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def expand(graph: IndexGraph, grant: Grant) -> Iterator[Grant]:
    """Access is checked layer by layer, so a grant that names an overlay is given on its layers."""
    name = grant.index_glob
    if name.strip("*") and not any(fnmatchcase(index, name) for index in graph):
        raise Invalid(f"The grant {grant} names no index; there are {', '.join(graph)}")
    yield grant
    for layer in graph.tree(name)[1:] if name in graph else ():
        takes_uploads = layer == graph.upload_target(name)
        yield Grant(grant.action if takes_uploads else Action.READ, layer, grant.project_glob)


def new_token(name: str, grants: Iterable[Grant], lifetime: float | None) -> tuple[str, Token]:
    secret, now = f"wg_{secrets.token_hex(32)}", time.time()
    listed = " ".join(dict.fromkeys(map(str, grants)))
    return secret, Token(name, digest_of(secret), listed, now, lifetime and now + lifetime)


def save_token(connection: Connection, actor: str, token: Token) -> None:
    if tokens.exists(connection, token.name):
        raise Conflict(f"A token named {token.name} exists; revoke it or choose another name")
    tokens.add(connection, token)
    audit.record(connection, actor, f"create token {token.name} with {token.grants}")


async def create_token(
    db: Database,
    graph: IndexGraph,
    principal: Principal,
    name: str,
    grants: Iterable[str],
    lifetime: float | None = None,
) -> tuple[str, Token]:
    """The secret, which cannot be had again, and what is stored of it."""
    principal.require(Action.ADMIN, None)
    if not _TOKEN_NAME.fullmatch(name):
        raise Invalid("A token's name is 1 to 64 letters, digits and ._@-")
    if name.lower() in SYSTEM_ACTORS:
        raise Invalid(f"The name {name} stands for wheelgate itself in the logs; choose another")
    if lifetime is not None and not 0 < lifetime <= MAX_LIFETIME:
        raise Invalid("A token's lifetime must be more than zero and at most 100 years")
    expanded = [each for text in grants for each in expand(graph, Grant.parse(text))]
    if not expanded:
        raise Invalid("A token needs at least one grant")
    secret, token = new_token(name, expanded, lifetime)
    await db.write(save_token, principal.name, token)
    return secret, token


async def list_tokens(db: Database, principal: Principal) -> list[TokenView]:
    principal.require(Action.ADMIN, None)
    return [
        TokenView(
            t.name, t.grants.split(), iso(t.created_at), iso(t.expires_at) if t.expires_at else None
        )
        for t in await db.read(tokens.every)
    ]


async def revoke_token(db: Database, principal: Principal, name: str) -> None:
    def revoke(connection: Connection) -> None:
        if not _TOKEN_NAME.fullmatch(name) or not tokens.exists(connection, name):
            raise NotFound(f"There is no token named {name[:64]!r}")
        tokens.remove(connection, name)
        audit.record(connection, principal.name, f"revoke token {name}")

    principal.require(Action.ADMIN, None)
    await db.write(revoke)

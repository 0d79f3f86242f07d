"""Authentication: from a request's credentials to a principal."""

import base64
import math
import time

from sqlalchemy import Connection

from wheelgate.auth.principals import ANONYMOUS, Action, Grant, Principal
from wheelgate.auth.tokens import digest_of
from wheelgate.core.errors import StorageError
from wheelgate.core.names import NormalizedName
from wheelgate.store.db.cached_query import CachedQuery
from wheelgate.store.db.changes import TOKENS
from wheelgate.store.db.database import Database
from wheelgate.store.tables import tokens

TRUSTED_FOR = 15.0
"""How long tokens are believed while the database cannot say whether any was revoked."""

CACHED_HEADERS = 4096


def secrets_in(authorization: str) -> tuple[str, ...]:
    scheme, _, value = authorization.strip().partition(" ")
    if scheme.lower() == "bearer":
        return (value.strip(),)
    try:
        decoded = base64.b64decode(value).decode(errors="replace")
    except ValueError:
        return ()
    user, _, password = decoded.partition(":")
    # `https://TOKEN@host/` sends the token as the user name.
    return (password or user,) if scheme.lower() == "basic" else ()


def _principals(connection: Connection) -> dict[str, Principal]:
    return {
        token.digest: Principal(
            token.name, tuple(map(Grant.parse, token.grants.split())), token.expires_at or math.inf
        )
        for token in tokens.every(connection)
    }


class Authenticator:
    """Finds the principal for an Authorization header, and caches it until tokens change."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._principals = CachedQuery(db, TOKENS, _principals)
        self._dependency = self._principals.dependency
        self._by_header: dict[str, Principal] = {}

    def cached_principal(self, authorization: str | None, now: float) -> Principal | None:
        """With no I/O: the principal cached for this header, if it is still valid."""
        principal = self._by_header.get(authorization or "")
        is_current = now < self._dependency.expires and now < self._db.confirmed_at + TRUSTED_FOR
        return principal if principal and is_current and now < principal.expires else None

    async def identify(self, authorization: str | None) -> Principal:
        """A wrong or expired token is no token. Raises StorageError when that cannot be told."""
        if not authorization:
            return ANONYMOUS
        if principal := self.cached_principal(authorization, time.time()):
            return principal
        for secret in secrets_in(authorization):
            principal = await self.by_digest(digest_of(secret))
            if principal.is_known:
                if len(self._by_header) >= CACHED_HEADERS:
                    self._by_header.clear()
                self._by_header[authorization] = principal
                return principal
        return ANONYMOUS

    async def by_digest(self, digest: str) -> Principal:
        if time.time() >= self._db.confirmed_at + TRUSTED_FOR:
            await self._db.catch_up()
        principal = (await self._principals.get()).get(digest, ANONYMOUS)
        if self._dependency is not self._principals.dependency:
            self._dependency, self._by_header = self._principals.dependency, {}
        return principal if time.time() < principal.expires else ANONYMOUS


class Unverified(Principal):
    """A principal whose credentials cannot be checked now, so may do only what anyone may."""

    def refusal(
        self, action: Action, index: str | None, project: NormalizedName | None
    ) -> StorageError:
        return StorageError("Tokens cannot be checked while the database is unavailable")

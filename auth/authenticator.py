"""Authentication: from a request's credentials to a principal."""

import base64
import time
from collections.abc import Awaitable, Callable

from wheelgate.auth.principals import ANONYMOUS, Principal, refused
from wheelgate.auth.resolver import PrincipalResolver
from wheelgate.auth.roles import Claims, Roles
from wheelgate.auth.tokens import digest_of
from wheelgate.core.errors import StorageError, Unauthenticated
from wheelgate.core.grants import Action
from wheelgate.core.names import NormalizedName
from wheelgate.store.db.database import Database
from wheelgate.store.tables import sessions, tokens

TRUSTED_FOR = 15.0
"""How long credentials are believed while the database cannot say what was revoked or blocked."""

CACHED_HEADERS = 20_000

VerifyIdToken = Callable[[str], Awaitable[Claims]]
"""Checks a workload's ID token. Raises Unauthenticated with the reason, or Unavailable."""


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


class Authenticator:
    """Finds the principal for an Authorization header, and caches it until it may have changed."""

    def __init__(
        self,
        db: Database,
        resolver: PrincipalResolver,
        roles: Roles,
        verify_id_token: VerifyIdToken | None = None,
    ) -> None:
        self._db = db
        self._resolver = resolver
        self._roles = roles
        self._verify_id_token = verify_id_token
        self._by_header: dict[str, Principal] = {}
        self._uses: dict[str, float] = {}
        self._noted_at = 0.0

    def cached_principal(self, authorization: str, now: float) -> Principal | None:
        """With no I/O: the principal cached for this header, if it is still valid."""
        principal = self._by_header.get(authorization)
        if principal is None or now >= principal.valid_until:
            return None
        if now >= self._db.confirmed_at + TRUSTED_FOR:
            return None
        for dependency in principal.dependencies:
            if dependency.expires <= now:
                return None
        principal.used_at = now
        return principal

    async def identify(self, authorization: str | None) -> Principal:
        """Wrong credentials count as none. Raises StorageError when that cannot be told."""
        if not authorization:
            return ANONYMOUS
        if principal := self.cached_principal(authorization, time.time()):
            return principal
        self._retire(authorization)
        secret = next(iter(secrets_in(authorization)), "")
        principal = await self.by_secret(secret) if secret else ANONYMOUS
        if principal.is_known:
            if len(self._by_header) >= CACHED_HEADERS:
                self._retire(next(iter(self._by_header)))
            self._by_header[authorization] = principal
        return principal

    async def by_secret(self, secret: str) -> Principal:
        """For a token's secret, or a workload's ID token."""
        await self._db.require_current(TRUSTED_FOR)
        if self._verify_id_token and secret.count(".") == 2:
            try:
                claims = await self._verify_id_token(secret)
            except Unauthenticated as error:
                return refused(str(error))
            return self._roles.job(claims, claims["exp"])
        digest = digest_of(secret)
        token_id = await self._db.read(tokens.id_of, digest)
        return self._used(await self._resolver.token(token_id, digest)) if token_id else ANONYMOUS

    async def by_session(self, key: str) -> Principal:
        """Its holder is looked up each time, so a session ends with them."""
        await self._db.require_current(TRUSTED_FOR)
        session = await self._db.read(sessions.get, key)
        if session is None:
            return ANONYMOUS
        resolve = self._resolver.person if session.is_person else self._resolver.token
        return self._used(await resolve(session.holder))

    async def note_uses(self) -> None:
        """Store when each token was last used, and let go of principals that have lapsed."""
        since, now = self._noted_at, time.time()
        for header, principal in list(self._by_header.items()):
            if principal.token and principal.used_at >= since:
                self._uses[principal.token] = principal.used_at
            if now >= principal.valid_until:
                del self._by_header[header]
        uses, self._uses, self._noted_at = self._uses, {}, now
        try:
            if uses:
                await self._db.write_nondurable(tokens.note_uses, uses)
        except StorageError:
            self._uses = uses | self._uses
            raise

    def _used(self, principal: Principal) -> Principal:
        if principal.token:
            principal.used_at = self._uses[principal.token] = time.time()
        return principal

    def _retire(self, header: str) -> None:
        if (principal := self._by_header.pop(header, None)) and principal.token:
            self._uses[principal.token] = principal.used_at


class Unverified(Principal):
    """A principal whose credentials cannot be checked now, so may do only what anyone may."""

    def refusal(
        self, action: Action, index: str | None, project: NormalizedName | None
    ) -> StorageError:
        return StorageError("Tokens cannot be checked while the database is unavailable")

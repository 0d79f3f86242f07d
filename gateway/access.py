"""From a request's credentials to a caller, and which indexes that caller may read."""

import base64
import math
import time
from collections.abc import Collection

from sqlalchemy import Connection

from config.errors import ConfigError
from config.settings import LOCAL_KINDS, Settings
from gateway.grants import ANONYMOUS, Action, Caller, Grant
from gateway.tokens import digest_of
from protocol.errors import StorageError
from protocol.names import Name
from store import tokens
from store.changes import TOKENS
from store.database import Database
from store.watched import Watched

TRUSTED_FOR = 15.0
"""How long tokens are believed while the database cannot say whether any was revoked."""
REMEMBERED_HEADERS = 4096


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


def _callers(connection: Connection) -> dict[str, Caller]:
    return {
        token.digest: Caller(
            token.name, tuple(map(Grant.parse, token.grants.split())), token.expires_at or math.inf
        )
        for token in tokens.every(connection)
    }


class Authenticator:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._callers = Watched(db, TOKENS, _callers)
        self._stamp = self._callers.stamp
        self._by_header: dict[str, Caller] = {}

    def remembered(self, authorization: str | None, now: float) -> Caller | None:
        """With no I/O: the caller, if this header has named one and that still holds."""
        caller = self._by_header.get(authorization or "")
        is_current = now < self._stamp.expires and now < self._db.confirmed_at + TRUSTED_FOR
        return caller if caller and is_current and now < caller.expires else None

    async def identify(self, authorization: str | None) -> Caller:
        """A wrong or expired token is no token. Raises StorageError when that cannot be told."""
        if not authorization:
            return ANONYMOUS
        if caller := self.remembered(authorization, time.time()):
            return caller
        for secret in secrets_in(authorization):
            caller = await self.by_digest(digest_of(secret))
            if caller.is_known:
                if len(self._by_header) >= REMEMBERED_HEADERS:
                    self._by_header.clear()
                self._by_header[authorization] = caller
                return caller
        return ANONYMOUS

    async def by_digest(self, digest: str) -> Caller:
        if time.time() >= self._db.confirmed_at + TRUSTED_FOR:
            await self._db.catch_up()
        caller = (await self._callers.get()).get(digest, ANONYMOUS)
        if self._stamp is not self._callers.stamp:
            self._stamp, self._by_header = self._callers.stamp, {}
        return caller if time.time() < caller.expires else ANONYMOUS


class Unverified(Caller):
    """Has credentials that cannot be checked now, so may do only what anyone may."""

    def refusal(self, action: Action, index: str | None, project: Name | None) -> StorageError:
        return StorageError("Tokens cannot be checked while the database is unavailable")


class Access:
    """Which layers under each index need a token."""

    def __init__(self, settings: Settings, with_credentials: Collection[str]) -> None:
        def is_private(name: str) -> bool:
            index = settings.index[name]
            if index.anonymous_read is not None:
                return not index.anonymous_read
            return index.kind in LOCAL_KINDS or name in with_credentials

        self._private = {
            name: list(filter(is_private, settings.tree(name))) for name in settings.index
        }

        for name, layers in self._private.items():
            if layers and settings.index[name].anonymous_read:
                raise ConfigError(
                    f"index.{name}.anonymous_read has no effect, as its layer {layers[0]} needs a "
                    "token; set it on that layer to open it"
                )
        exposed = [name for name, index in settings.index.items() if index.exposed]
        self._ways_in = {
            layer: [name for name in exposed if layer in settings.tree(name)]
            for layer in settings.index
        }

    def may_see(self, caller: Caller, layer: str, project: Name | None = None) -> bool:
        """Whether the caller can read this layer's project through some index that has a URL."""
        return any(self.may_read(caller, index, project) for index in self._ways_in.get(layer, ()))

    def is_guarded(self, index: str) -> bool:
        return bool(self._private[index])

    def may_read(self, caller: Caller, index: str, project: Name | None = None) -> bool:
        """With no project, the whole catalog."""
        return all(caller.may(Action.READ, layer, project) for layer in self._private[index])

    def require_read(self, caller: Caller, index: str, project: Name | None = None) -> None:
        """Decided before anything is looked up, so a refusal says nothing of what exists."""
        for layer in self._private[index]:
            caller.require(Action.READ, layer, project)

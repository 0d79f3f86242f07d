"""The key that signs pages for PEP 381 clients. It is in the database, so all nodes share it."""

import asyncio

from sqlalchemy import Connection

from wheelgate.auth.principals import Principal
from wheelgate.core.actors import Actor
from wheelgate.core.grants import Action
from wheelgate.core.invalidation import CacheDependency
from wheelgate.core.single_flight import SingleFlight
from wheelgate.formats.pep381 import ServerKey, fingerprint
from wheelgate.store.db.cached_query import CachedQuery
from wheelgate.store.db.changes import invalidate
from wheelgate.store.db.database import Database
from wheelgate.store.tables import events, state

_KEY = "+server-key"


def _read(connection: Connection) -> list[str] | None:
    return state.get(connection, _KEY, list[str])


def current_fingerprint(connection: Connection) -> str:
    return fingerprint(_read(connection))


class ServerKeys:
    """The service that reads, creates and replaces the signing key."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._numbers = CachedQuery(db, _KEY, _read)
        self._making: SingleFlight[None] = SingleFlight()

    async def current(self) -> tuple[ServerKey, CacheDependency]:
        """The current key, created on first use."""
        while (numbers := await self._numbers.get()) is None:
            await self._making.share(None, lambda: self._make(Actor("first use"), replace=False))
        return ServerKey(numbers), self._numbers.dependency

    async def roll_over(self, principal: Principal) -> None:
        principal.require(Action.ADMIN, None)
        await self._make(principal.actor, replace=True)

    async def _make(self, actor: Actor, replace: bool) -> None:
        def save(connection: Connection, key: ServerKey) -> None:
            if replace or _read(connection) is None:
                state.put(connection, _KEY, key.numbers)
                events.record(connection, "server_key", actor, subject=fingerprint(key.numbers))
            invalidate(connection, _KEY)

        await self._db.write(save, await asyncio.to_thread(ServerKey.generate))

"""The key that signs pages for PEP 381 clients. It is in the database, so all nodes share it."""

import asyncio

from sqlalchemy import Connection

from protocol.flights import Flights
from protocol.freshness import Stamp
from protocol.pep381 import ServerKey, fingerprint
from store import audit, state
from store.changes import announce
from store.database import Database
from store.watched import Watched

_KEY = "+server-key"


def _read(connection: Connection) -> list[str] | None:
    return state.get(connection, _KEY, list[str])


def current_fingerprint(connection: Connection) -> str:
    return fingerprint(_read(connection))


class ServerKeys:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._numbers = Watched(db, _KEY, _read)
        self._making: Flights[None] = Flights()

    async def current(self) -> tuple[ServerKey, Stamp]:
        """Made on first use."""
        while (numbers := await self._numbers.get()) is None:
            await self._making.share(None, lambda: self._make("first use", replace=False))
        return ServerKey(numbers), self._numbers.stamp

    async def roll_over(self, actor: str) -> None:
        await self._make(actor, replace=True)

    async def _make(self, actor: str, replace: bool) -> None:
        def save(connection: Connection, key: ServerKey) -> None:
            if replace or _read(connection) is None:
                state.put(connection, _KEY, key.numbers)
                audit.record(connection, actor, f"make server key {fingerprint(key.numbers)}")
            announce(connection, _KEY)

        await self._db.write(save, await asyncio.to_thread(ServerKey.generate))

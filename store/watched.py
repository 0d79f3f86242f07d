"""A small part of the database that each process keeps in memory."""

from collections.abc import Callable
from typing import Generic, TypeVar

from sqlalchemy import Connection

from protocol.flights import Flights
from protocol.freshness import Stamp
from store.database import Database

T = TypeVar("T")


class Watched(Generic[T]):
    """Read again after each change to its scope."""

    def __init__(self, db: Database, scope: str, read: Callable[[Connection], T]) -> None:
        self.stamp = Stamp(0)
        self._db = db
        self._scope = scope
        self._read = read
        self._loading: Flights[None] = Flights()

    async def get(self) -> T:
        while self.stamp.is_void:
            await self._loading.share(None, self._load)
        return self._value

    async def _load(self) -> None:
        stamp = self._db.watch(self._scope)
        self._value = await self._db.read(self._read)
        self.stamp = stamp

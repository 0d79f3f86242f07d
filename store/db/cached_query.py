"""A small part of the database that each process keeps in memory."""

from collections.abc import Callable
from typing import Generic, TypeVar

from sqlalchemy import Connection

from wheelgate.core.invalidation import CacheDependency
from wheelgate.core.single_flight import SingleFlight
from wheelgate.store.db.database import Database

T = TypeVar("T")


class CachedQuery(Generic[T]):
    """A query's result, kept in memory and read again after each change to its scope."""

    def __init__(self, db: Database, scope: str, read: Callable[[Connection], T]) -> None:
        self.dependency = CacheDependency(0)
        self.db = db
        self._scope = scope
        self._read = read
        self._loading: SingleFlight[None] = SingleFlight()

    async def get(self) -> T:
        while self.dependency.is_invalid:
            await self._loading.share(None, self._load)
        return self._value

    async def _load(self) -> None:
        dependency = self.db.watch(self._scope)
        self._value = await self.db.read(self._read)
        self.dependency = dependency

"""One index's pages in the database, and in memory while the database takes no writes."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from cachetools import LRUCache
from sqlalchemy import Connection

from wheelgate.core.errors import StorageError
from wheelgate.core.model import Page
from wheelgate.core.names import NormalizedName
from wheelgate.core.serials import is_stale
from wheelgate.core.units import MIB
from wheelgate.store.db.database import Database
from wheelgate.store.tables import pages
from wheelgate.store.tables.pages import PageInfo

UNSAVED_BYTES = 32 * MIB


class StoredPage(NamedTuple):
    """A page in each of its forms, so that a new one is not decoded again to be served."""

    head: PageInfo
    packed: bytes
    page: Page | None = None


class StoredPages:
    def __init__(self, index: str, source: str, db: Database) -> None:
        self._index = index
        self._source = source
        self._db = db
        self._unsaved: LRUCache[NormalizedName, StoredPage] = LRUCache(
            UNSAVED_BYTES, lambda version: min(len(version.packed) + 1000, UNSAVED_BYTES)
        )
        # Never evicted: a serial that was served is a floor, whether or not its page is kept.
        self._unsaved_floors: dict[NormalizedName, int] = {}

    def is_unsaved(self, project: NormalizedName) -> bool:
        return project in self._unsaved

    def is_outdated(self, head: PageInfo) -> bool:
        """Whether a newer page was served that could not be stored."""
        return is_stale(head.serial, self._unsaved_floors.get(head.project))

    async def head(self, project: NormalizedName) -> PageInfo | None:
        stored = await self._db.read(pages.info, self._index, project, self._source)
        unsaved = self._newer_than(project, stored)
        return unsaved.head if unsaved else stored

    async def head_and_floor(self, project: NormalizedName) -> tuple[PageInfo | None, int | None]:
        def read(connection: Connection) -> tuple[PageInfo | None, int | None]:
            head = pages.info(connection, self._index, project, self._source)
            return head, pages.floor(connection, self._source, project)

        stored, floor = await self._db.read(read)
        if project in self._unsaved_floors:
            floor = max(floor or 0, self._unsaved_floors[project])
        unsaved = self._newer_than(project, stored)
        return unsaved.head if unsaved else stored, floor

    async def load(self, project: NormalizedName) -> StoredPage | None:
        """None for a damaged page too."""
        loaded = await self._db.read(pages.load, self._index, project, self._source)
        return self._newer_than(project, loaded and loaded[0]) or (loaded and StoredPage(*loaded))

    def _newer_than(self, project: NormalizedName, stored: PageInfo | None) -> StoredPage | None:
        unsaved = self._unsaved.get(project)
        if unsaved is None or stored is None:
            return unsaved

        def order(head: PageInfo) -> tuple[int, float]:
            return -1 if head.serial is None else head.serial, head.checked_at

        if order(unsaved.head) >= order(stored):
            return unsaved
        del self._unsaved[project]
        return None

    async def save(self, version: StoredPage, write: Callable[[Connection], bool]) -> bool:
        """False if `write` or the floor refuses it. If the write fails, it is kept in memory."""
        head = version.head
        if self.is_outdated(head):
            return False
        try:
            saved = await self._db.write_nondurable(write)
        except StorageError:
            _, floor = await self.head_and_floor(head.project)
            if is_stale(head.serial, floor):
                return False
            self._unsaved[head.project] = version._replace(page=None)
            if head.serial is not None:
                self._unsaved_floors[head.project] = head.serial
            return True
        if saved and not self.is_outdated(head):
            self.drop_unsaved(head.project)
        return saved

    async def confirm(self, head: PageInfo) -> PageInfo:
        if (unsaved := self._unsaved.get(head.project)) and unsaved.head.digest == head.digest:
            self._unsaved[head.project] = unsaved._replace(head=head)
        with suppress(StorageError):
            await self._db.write_nondurable(pages.confirm, head)
        return head

    def drop_unsaved(self, project: NormalizedName) -> None:
        self._unsaved.pop(project, None)
        self._unsaved_floors.pop(project, None)

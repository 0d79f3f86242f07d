"""One index's pages in the database, and in memory while the database takes no writes."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from cachetools import LRUCache
from sqlalchemy import Connection

from wheelgate.core.cpu import BYTES_PER_FILE, compute, decode
from wheelgate.core.errors import StorageError
from wheelgate.core.model import Page
from wheelgate.core.names import NormalizedName
from wheelgate.core.serials import is_stale
from wheelgate.core.units import MIB
from wheelgate.formats.packed_pages import unpack
from wheelgate.store.db.database import Database
from wheelgate.store.tables import pages
from wheelgate.store.tables.pages import PageInfo

UNSAVED_BYTES = 32 * MIB


class StoredPage(NamedTuple):
    """A page in each of its forms, so that a new one is not decoded again to be served."""

    info: PageInfo
    packed: bytes
    page: Page | None = None

    async def decode(self, *filenames: str) -> Page:
        """The page with only these files, or the whole page if none is named."""
        size, work = len(self.packed), partial(unpack, self.packed, *filenames)
        if filenames:
            return await compute(size / BYTES_PER_FILE * len(filenames) / 100, work)
        return self.page or await decode(size / 2, work)


class StoredPages:
    """Loads and saves one index's pages, and enforces their serial floors."""

    def __init__(self, index: str, source: str, db: Database) -> None:
        self._index = index
        self._source = source
        self._db = db
        self._unsaved: LRUCache[NormalizedName, StoredPage] = LRUCache(
            UNSAVED_BYTES, lambda stored_page: min(len(stored_page.packed) + 1000, UNSAVED_BYTES)
        )
        # Never evicted: a serial that was served is a floor, whether or not its page is kept.
        self._unsaved_floors: dict[NormalizedName, int] = {}
        self._saved_floors: dict[NormalizedName, int | None] = {}
        """What the database has, for each of those."""

    def is_unsaved(self, project: NormalizedName) -> bool:
        return project in self._unsaved

    def shown_serial(self, info: PageInfo) -> int | None:
        """Never one above the stored floor, since that is all that would outlive a kill."""
        return self._saved_floors.get(info.project, info.serial)

    def is_outdated(self, info: PageInfo) -> bool:
        """Whether a newer page was served that could not be stored."""
        return is_stale(info.serial, self._unsaved_floors.get(info.project))

    async def info(self, project: NormalizedName) -> PageInfo | None:
        stored = await self._db.read(pages.info, self._index, project, self._source)
        unsaved = self._newer_than(project, stored)
        return unsaved.info if unsaved else stored

    async def info_and_floor(self, project: NormalizedName) -> tuple[PageInfo | None, int | None]:
        def read(connection: Connection) -> tuple[PageInfo | None, int | None]:
            info = pages.info(connection, self._index, project, self._source)
            return info, pages.floor(connection, self._source, project)

        stored, floor = await self._db.read(read)
        if project in self._unsaved_floors:
            floor = max(floor or 0, self._unsaved_floors[project])
        unsaved = self._newer_than(project, stored)
        return unsaved.info if unsaved else stored, floor

    async def load(self, project: NormalizedName) -> StoredPage | None:
        """None for a damaged page too."""
        loaded = await self._db.read(pages.load, self._index, project, self._source)
        return self._newer_than(project, loaded and loaded[0]) or (loaded and StoredPage(*loaded))

    def _newer_than(self, project: NormalizedName, stored: PageInfo | None) -> StoredPage | None:
        if stored and not self.is_outdated(stored):  # Another process has stored it.
            self._saved_floors.pop(project, None)
        unsaved = self._unsaved.get(project)
        if unsaved is None or stored is None:
            return unsaved

        def order(info: PageInfo) -> tuple[int, float]:
            return -1 if info.serial is None else info.serial, info.checked_at

        if order(unsaved.info) >= order(stored):
            return unsaved
        del self._unsaved[project]
        return None

    async def save(self, stored_page: StoredPage, write: Callable[[Connection], bool]) -> bool:
        """False if `write` or the floor refuses it. If the write fails, it is kept in memory."""
        info = stored_page.info
        if self.is_outdated(info):
            return False
        try:
            saved = await self._db.write_nondurable(write)
        except StorageError:
            floor = await self._db.read(pages.floor, self._source, info.project)
            if is_stale(info.serial, floor) or self.is_outdated(info):
                return False
            self._unsaved[info.project] = stored_page._replace(page=None)
            if info.serial is not None:
                self._unsaved_floors[info.project] = info.serial
                self._saved_floors[info.project] = floor
            return True
        if saved and not self.is_outdated(info):
            self.drop_unsaved(info.project)
        return saved

    async def confirm(self, info: PageInfo) -> PageInfo:
        if (unsaved := self._unsaved.get(info.project)) and unsaved.info.digest == info.digest:
            self._unsaved[info.project] = unsaved._replace(info=info)
        with suppress(StorageError):
            await self._db.write_nondurable(pages.confirm, info)
        return info

    def drop_unsaved(self, project: NormalizedName) -> None:
        self._unsaved.pop(project, None)
        self._unsaved_floors.pop(project, None)
        self._saved_floors.pop(project, None)

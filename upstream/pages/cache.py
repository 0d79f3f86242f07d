"""The page cache: when a stored page is served, when it is refreshed, and how long clients wait."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from cachetools import LRUCache

from wheelgate.config.indexes import CachedSettings
from wheelgate.core.counters import Counters
from wheelgate.core.errors import StorageError, Unavailable
from wheelgate.core.invalidation import CacheDependency, Dependencies
from wheelgate.core.model import QUARANTINED, File
from wheelgate.core.names import ROOT, NormalizedName
from wheelgate.core.single_flight import SingleFlight
from wheelgate.store.db.database import Database
from wheelgate.store.tables.pages import PageInfo
from wheelgate.upstream.pages.client import UpstreamPageClient
from wheelgate.upstream.pages.negative_cache import NegativeCache
from wheelgate.upstream.pages.refresher import Refresher, stale_error
from wheelgate.upstream.pages.result import RefreshResult, RefreshStatus
from wheelgate.upstream.pages.stored import StoredPage

log = logging.getLogger(__name__)
NOT_FOUND_FOR = 30.0
WAIT_FOR_REFRESH = 1.0
RETRY_AFTER_FAILURE = 5.0
REFRESH_AHEAD = 0.9
"""A page that is used this far into its life is refreshed behind the request."""
AHEAD_FROM_TTL = 10.0
RECHECK_FOR_FILE = 5.0
TRACKED_PAGES = 20_000
OVERSIZE = 8


class PackedPageCache(LRUCache[str, bytes]):
    """Packed pages by digest.

    One of up to OVERSIZE times the limit may stay, alone: otherwise each request for one of a very
    large project's files would read and inflate its whole page.
    """

    def __init__(self, limit: int) -> None:
        def weight(packed: bytes) -> int:
            return min(len(packed), limit) if len(packed) <= limit * OVERSIZE else len(packed)

        super().__init__(limit, weight)
        self.was_used = False

    async def release_if_idle(self) -> None:
        """A page is wanted again at once, for its files, or else not for a long time."""
        if not self.was_used:
            self.clear()
        self.was_used = False


class DamagedPage(Unavailable):
    """A stored page cannot be used, and cannot be fetched again just now."""


class PageLookup(NamedTuple):
    """A page, if there is one, and the dependencies that invalidate this result."""

    dependencies: Dependencies
    stored_page: StoredPage | None


class _PageState:
    """What this process knows of one stored page."""

    __slots__ = ("change", "expiry", "info", "retry_at")

    def __init__(self, info: PageInfo, change: CacheDependency) -> None:
        self.info = info
        self.change = change
        self.expiry = CacheDependency()
        self.retry_at = 0.0

    @property
    def is_invalid(self) -> bool:
        return self.change.is_invalid or self.expiry.is_invalid

    def update(self, info: PageInfo) -> bool:
        """Whether it is the same page.

        If not, it is invalidated here: no write does that for a page that could not be stored.
        """
        if (info.digest, info.gone) != (self.info.digest, self.info.gone):
            self.expiry.renew = None
            self.expiry.invalidate()
        return not self.expiry.is_invalid


class PageCache:
    """One cached index's pages, fetched on a miss and revalidated when they expire."""

    def __init__(
        self,
        name: str,
        settings: CachedSettings,
        offline: bool,
        db: Database,
        page_client: UpstreamPageClient,
        negative_cache: NegativeCache,
        bodies: PackedPageCache,
        counters: Counters,
    ) -> None:
        self.health = page_client.health
        self._name = name
        self._ttl = math.inf if offline else float(settings.ttl)
        self._offline = offline
        self._db = db
        self._page_client = page_client
        self._source = page_client.source
        self._negative_cache = negative_cache
        self._bodies = bodies
        self._counters = counters
        self._refresher = Refresher(name, settings, db, page_client, counters)
        self._tracked: LRUCache[NormalizedName, _PageState] = LRUCache(TRACKED_PAGES)
        self._stored = self._refresher.stored
        self.shown_serial = self._stored.shown_serial
        self._refreshes: SingleFlight[RefreshResult] = SingleFlight()
        self._loads: SingleFlight[StoredPage | None] = SingleFlight()
        self.check_files: Callable[[NormalizedName], Awaitable[None]] | None = None
        """Called whenever the upstream has been asked about a stored page."""

    async def get(self, project: NormalizedName, stored_only: bool = False) -> PageLookup:
        change, tracked = await self._track(project)
        if not (stored_only or self._offline):
            if tracked is None:
                return await self._get_cold(project, change)
            if tracked.expiry.expires <= time.time():
                await self._revalidate(tracked)
                change, tracked = await self._track(project)
        if tracked is None:
            return PageLookup((change,), None)
        return await self._load(tracked)

    async def recheck(self, project: NormalizedName) -> bool:
        """Refresh early, and say whether the page changed.

        For a file that a fresh page lacks: a lock file made elsewhere may be newer than it.
        """
        _, tracked = await self._track(project)
        now = time.time()
        if self._offline or not tracked or now < tracked.info.checked_at + RECHECK_FOR_FILE:
            return False
        if now < tracked.retry_at:
            return False
        await self._refreshes.share(project, partial(self._refresh, project, now))
        return tracked.is_invalid

    async def force(self, project: NormalizedName, reset_serial: bool = False) -> None:
        """Refresh now, whatever is cached."""
        await self._negative_cache.clear(self._miss_key(project))
        if reset_serial:
            self._stored.drop_unsaved(project)
        if (await self._refresh(project, math.inf)).status is RefreshStatus.STALE:
            raise stale_error(self._name, project)
        if (info := await self._stored.info(project)) and not await self._stored.load(project):
            await self._repair(info)
        if self._stored.is_unsaved(project):
            raise StorageError(f"The page of {project or self._name} was fetched but not stored")
        if self.check_files and project != ROOT:
            await self.check_files(project)

    async def listed(self, project: NormalizedName, *filenames: str) -> list[File]:
        """Those of these files that the upstream offers, by the stored page."""
        _, stored_page = await self.get(project, stored_only=True)
        if stored_page is None:
            return []
        page = await stored_page.decode(*filenames)
        return [] if page.status == QUARANTINED else [f for f in page.files if not f.removed_at]

    async def new_link(self, project: NormalizedName, file: File) -> str | None:
        """Read the page again, for a link that may have expired."""
        await self._read_again(project)
        listed = await self.listed(project, file.filename)
        return next((each.url for each in listed if each.is_same(file)), None)

    async def amend(
        self, project: NormalizedName, file: File, change: Callable[[File], File]
    ) -> None:
        result = await self._refresher.amend(project, file, change)
        if result.new_page:
            self._update(self._cache_body(result.new_page).info, None)

    async def close(self) -> None:
        await self._refreshes.finish(0)

    def _miss_key(self, project: NormalizedName) -> str:
        return f"missing {self._name} {self._source}{project}"

    async def _track(self, project: NormalizedName) -> tuple[CacheDependency, _PageState | None]:
        tracked = self._tracked.get(project)
        if tracked and not tracked.is_invalid:
            return tracked.change, tracked
        change = self._db.watch(self._name, project)
        info = await self._stored.info(project)
        if info is None:
            return change, None
        tracked = self._tracked.get(project)
        if tracked is None or tracked.change is not change or tracked.is_invalid:
            tracked = self._tracked[project] = _PageState(info, change)
            tracked.expiry.renew = partial(self._revalidate, tracked)
            self._set_expiry(tracked, info)
        return change, tracked

    def _lifetime(self, info: PageInfo) -> float:
        return min(self._ttl, NOT_FOUND_FOR) if info.gone and not self._offline else self._ttl

    def _refresh_after(self, lifetime: float) -> float:
        return lifetime * REFRESH_AHEAD if lifetime >= AHEAD_FROM_TTL else lifetime

    def _set_expiry(self, tracked: _PageState, info: PageInfo) -> None:
        tracked.info = info
        tracked.expiry.expires = info.checked_at + self._refresh_after(self._lifetime(info))

    async def _get_cold(self, project: NormalizedName, change: CacheDependency) -> PageLookup:
        missing_until = await self._negative_cache.until(self._miss_key(project))
        if missing_until is None:
            refresh = partial(self._refresh, project, time.time() - self._ttl)
            result = await self._refreshes.share(project, refresh)
            if result.status is not RefreshStatus.STALE:  # A failure is neither a hit nor a miss.
                self._counters["cache_misses", "page"] += 1
            if result.status is not RefreshStatus.MISSING:
                await self._db.sync()
                return await self._get_new(project, result.new_page)
            missing_until = time.time() + min(NOT_FOUND_FOR, self._ttl)
        return PageLookup((change, CacheDependency(missing_until)), None)

    async def _get_new(self, project: NormalizedName, new_page: StoredPage | None) -> PageLookup:
        change, tracked = await self._track(project)
        if new_page:
            if tracked is None:  # It could be neither stored nor kept in memory.
                return PageLookup((change, CacheDependency(time.time() + self._ttl)), new_page)
            if tracked.info.digest == new_page.info.digest:
                return PageLookup((change, tracked.expiry), new_page)
        if tracked is None:
            raise stale_error(self._name, project)
        return await self._load(tracked)

    async def _load(self, tracked: _PageState) -> PageLookup:
        info, dependencies = tracked.info, (tracked.change, tracked.expiry)
        self._bodies.was_used = True
        if (packed := self._bodies.get(info.digest)) is not None:
            stored_page: StoredPage | None = StoredPage(info, packed)
        elif stored_page := await self._loads.share(
            info.digest, partial(self._stored.load, info.project)
        ):
            self._cache_body(stored_page)
        elif await self._stored.info(info.project) is None:
            return PageLookup(dependencies, None)
        if stored_page is None or self._stored.is_outdated(stored_page.info):
            return PageLookup((CacheDependency(0),), await self._repair(info))
        return PageLookup(dependencies, stored_page)

    async def _repair(self, info: PageInfo) -> StoredPage:
        what = f"The stored page of {info.project or 'all projects'} in {self._name} cannot be used"
        if self._offline:
            raise DamagedPage(f"{what}; import a bundle that was exported without --since")
        log.warning("%s; fetching it again", what)
        try:
            result = await self._read_again(info.project)
        except Unavailable as error:
            raise DamagedPage(f"{what}. {error}", error.retry_after) from error
        if result.new_page is None:
            raise DamagedPage(f"{what}, and its upstream has no current one")
        return result.new_page

    async def _read_again(self, project: NormalizedName) -> RefreshResult:
        work = partial(self._refresh, project, math.inf, whole=True)
        return await self._refreshes.share((project, "whole"), work)

    def _cache_body(self, stored_page: StoredPage) -> StoredPage:
        self._bodies.was_used = True
        with suppress(ValueError):  # Larger than the whole cache.
            self._bodies[stored_page.info.digest] = stored_page.packed
        return stored_page

    async def _revalidate(self, tracked: _PageState) -> None:
        """Returns when the page is confirmed, replaced, or to be served as it is for now."""
        project, now = tracked.info.project, time.time()
        lifetime = self._lifetime(tracked.info)
        expires = tracked.info.checked_at + lifetime
        refresh = None
        if now >= tracked.retry_at:
            work = partial(self._refresh_with_files, tracked, now - self._refresh_after(lifetime))
            refresh = self._refreshes.start(project, work)
        if now < expires:
            tracked.expiry.expires = expires
            return
        if refresh and not await self._page_client.are_down():
            done, _ = await asyncio.wait([refresh], timeout=WAIT_FOR_REFRESH)
            if not done:
                await self._page_client.mark_down(tracked.info.mirror or self._source)
        if tracked.info.checked_at + lifetime <= now and not tracked.is_invalid:
            self._counters["stale_pages", self._name] += 1

    async def _refresh_with_files(self, tracked: _PageState, unless_since: float) -> RefreshResult:
        project, started = tracked.info.project, time.time()
        result = await self._refresh(project, unless_since, tracked)
        was_checked = result.info is not None and result.info.checked_at >= started
        if self.check_files and project and was_checked:
            try:
                await self.check_files(project)
            except Unavailable as error:
                log.warning("Could not check the files of %s in %s: %s", project, self._name, error)
        return result

    def _update(self, info: PageInfo, tracked: _PageState | None) -> None:
        for each in (tracked, self._tracked.get(info.project)):
            if each and each.update(info):
                self._set_expiry(each, info)

    async def _refresh(
        self,
        project: NormalizedName,
        unless_since: float,
        tracked: _PageState | None = None,
        whole: bool = False,
    ) -> RefreshResult:
        tracked = tracked or self._tracked.get(project)
        result = RefreshResult(RefreshStatus.STALE)
        try:
            result = await self._refresher.refresh(project, unless_since, whole)
            if result.info:
                await self._db.sync()
        finally:
            if result.info:
                self._update(result.info, tracked)
            elif tracked:
                tracked.retry_at = time.time() + min(self._ttl, RETRY_AFTER_FAILURE)
        if result.new_page:
            self._cache_body(result.new_page)
        elif result.status is RefreshStatus.MISSING:
            now = time.time()
            await self._negative_cache.set(
                self._miss_key(project), now + min(NOT_FOUND_FOR, self._ttl), now
            )
        return result

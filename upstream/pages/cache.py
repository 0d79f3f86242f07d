"""When a stored page is served as it is, when it is checked, and how long a client waits."""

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
from wheelgate.core.cpu import BYTES_PER_FILE, compute
from wheelgate.core.errors import StorageError, Unavailable
from wheelgate.core.invalidation import CacheDependency, Dependencies
from wheelgate.core.model import QUARANTINED, File
from wheelgate.core.names import ROOT, NormalizedName
from wheelgate.core.single_flight import SingleFlight
from wheelgate.formats.packed_pages import unpack
from wheelgate.store.db.database import Database
from wheelgate.store.tables.pages import PageInfo
from wheelgate.upstream.pages.client import FetchOutcome, UpstreamPageClient
from wheelgate.upstream.pages.negative_cache import NegativeCache
from wheelgate.upstream.pages.refresher import Outcome, Refresher, stale_error
from wheelgate.upstream.pages.stored import StoredPage

log = logging.getLogger(__name__)
NOT_FOUND_FOR = 30.0
WAIT_FOR_REFRESH = 1.0
RETRY_AFTER_SETBACK = 5.0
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


class DamagedPage(Unavailable):
    """A stored page cannot be used, and cannot be fetched again just now."""


class Found(NamedTuple):
    dependencies: Dependencies
    version: StoredPage | None


class _Tracked:
    """What this process knows of one stored page."""

    __slots__ = ("change", "clock", "head", "retry_at")

    def __init__(self, head: PageInfo, change: CacheDependency) -> None:
        self.head = head
        self.change = change
        self.clock = CacheDependency()
        self.retry_at = 0.0

    @property
    def is_invalid(self) -> bool:
        return self.change.is_invalid or self.clock.is_invalid

    def learn(self, head: PageInfo) -> bool:
        """Whether it is the same page. No change is announced for one that could not be stored."""
        if (head.digest, head.gone) != (self.head.digest, self.head.gone):
            self.clock.renew = None
            self.clock.invalidate()
        return not self.clock.is_invalid


class PageCache:
    def __init__(
        self,
        name: str,
        settings: CachedSettings,
        offline: bool,
        db: Database,
        mirrors: UpstreamPageClient,
        negative_cache: NegativeCache,
        bodies: PackedPageCache,
        counters: Counters,
    ) -> None:
        self._name = name
        self._ttl = math.inf if offline else float(settings.ttl)
        self._offline = offline
        self._db = db
        self._mirrors = mirrors
        self._source = mirrors.source
        self._negative_cache = negative_cache
        self._bodies = bodies
        self._counters = counters
        self._refresher = Refresher(name, settings, db, mirrors, counters)
        self._tracked: LRUCache[NormalizedName, _Tracked] = LRUCache(TRACKED_PAGES)
        self._stored = self._refresher.stored
        self._refreshes: SingleFlight[Outcome] = SingleFlight()
        self.check_files: Callable[[NormalizedName], Awaitable[None]] | None = None
        """Called whenever the upstream has been asked about a stored page."""

    async def get(self, project: NormalizedName, stored_only: bool = False) -> Found:
        change, tracked = await self._track(project)
        if not (stored_only or self._offline):
            if tracked is None:
                return await self._get_cold(project, change)
            if tracked.clock.expires <= time.time():
                await self._revalidate(tracked)
                change, tracked = await self._track(project)
        if tracked is None:
            return Found((change,), None)
        return await self._found(tracked)

    async def recheck(self, project: NormalizedName) -> bool:
        """For a file that a fresh page lacks: a lock file made elsewhere may be newer than it."""
        _, tracked = await self._track(project)
        now = time.time()
        if self._offline or not tracked or now < tracked.head.checked_at + RECHECK_FOR_FILE:
            return False
        if now < tracked.retry_at:
            return False
        await self._refreshes.share(project, partial(self._refresh, project, now))
        return tracked.is_invalid

    async def force(self, project: NormalizedName, reset_serial: bool = False) -> None:
        """Ask the upstream now, whatever is remembered."""
        await self._negative_cache.clear(self._miss_key(project))
        if reset_serial:
            self._stored.drop_unsaved(project)
        if await self._refresh(project, math.inf) is FetchOutcome.STALE:
            raise stale_error(self._name, project)
        if (head := await self._stored.head(project)) and not await self._stored.load(project):
            await self._repair(head)
        if self._stored.is_unsaved(project):
            raise StorageError(f"The page of {project or self._name} was fetched but not stored")
        if self.check_files and project != ROOT:
            await self.check_files(project)

    async def listed(self, project: NormalizedName, *filenames: str) -> list[File]:
        """Those of these files that the upstream offers, by the stored page."""
        _, version = await self.get(project, stored_only=True)
        if version is None:
            return []
        weight = len(version.packed) / BYTES_PER_FILE * len(filenames) / 100
        page = await compute(weight, partial(unpack, version.packed, *filenames))
        return [] if page.status == QUARANTINED else [f for f in page.files if not f.removed_at]

    async def new_link(self, project: NormalizedName, file: File) -> str | None:
        """Read the page again, for a link that may have expired."""
        await self._read_again(project)
        listed = await self.listed(project, file.filename)
        return next((each.url for each in listed if each.is_same(file)), None)

    async def amend(
        self, project: NormalizedName, file: File, change: Callable[[File], File]
    ) -> None:
        outcome = await self._refresher.amend(project, file, change)
        if isinstance(outcome, StoredPage):
            self._learn(self._keep(outcome).head, None)

    async def close(self) -> None:
        await self._refreshes.finish(0)

    def _miss_key(self, project: NormalizedName) -> str:
        return f"missing {self._name} {self._source}{project}"

    async def _track(self, project: NormalizedName) -> tuple[CacheDependency, _Tracked | None]:
        tracked = self._tracked.get(project)
        if tracked and not tracked.is_invalid:
            return tracked.change, tracked
        change = self._db.watch(self._name, project)
        head = await self._stored.head(project)
        if head is None:
            return change, None
        tracked = self._tracked.get(project)
        if tracked is None or tracked.change is not change or tracked.is_invalid:
            tracked = self._tracked[project] = _Tracked(head, change)
            tracked.clock.renew = partial(self._revalidate, tracked)
            self._wind(tracked, head)
        return change, tracked

    def _lifetime(self, head: PageInfo) -> float:
        return min(self._ttl, NOT_FOUND_FOR) if head.gone and not self._offline else self._ttl

    def _early(self, lifetime: float) -> float:
        return lifetime * REFRESH_AHEAD if lifetime >= AHEAD_FROM_TTL else lifetime

    def _wind(self, tracked: _Tracked, head: PageInfo) -> None:
        tracked.head = head
        tracked.clock.expires = head.checked_at + self._early(self._lifetime(head))

    async def _get_cold(self, project: NormalizedName, change: CacheDependency) -> Found:
        missing_until = await self._negative_cache.until(self._miss_key(project))
        if missing_until is None:
            self._counters["cache_misses", "page"] += 1
            refresh = partial(self._refresh, project, time.time() - self._ttl)
            outcome = await self._refreshes.share(project, refresh)
            if outcome is not FetchOutcome.MISSING:
                await self._db.sync()
                return await self._get_new(project, outcome)
            missing_until = time.time() + min(NOT_FOUND_FOR, self._ttl)
        return Found((change, CacheDependency(missing_until)), None)

    async def _get_new(self, project: NormalizedName, outcome: Outcome) -> Found:
        change, tracked = await self._track(project)
        if isinstance(outcome, StoredPage):
            if tracked is None:  # It could be neither stored nor kept in memory.
                return Found((change, CacheDependency(time.time() + self._ttl)), outcome)
            if tracked.head.digest == outcome.head.digest:
                return Found((change, tracked.clock), outcome)
        if tracked is None:
            raise stale_error(self._name, project)
        return await self._found(tracked)

    async def _found(self, tracked: _Tracked) -> Found:
        head, dependencies = tracked.head, (tracked.change, tracked.clock)
        if (packed := self._bodies.get(head.digest)) is not None:
            version: StoredPage | None = StoredPage(head, packed)
        elif version := await self._stored.load(head.project):
            self._keep(version)
        elif await self._stored.head(head.project) is None:
            return Found(dependencies, None)
        if version is None or self._stored.is_outdated(version.head):
            return Found((CacheDependency(0),), await self._repair(head))
        return Found(dependencies, version)

    async def _repair(self, head: PageInfo) -> StoredPage:
        what = f"The stored page of {head.project or 'all projects'} in {self._name} cannot be used"
        if self._offline:
            raise DamagedPage(f"{what}; import a bundle that was exported without --since")
        log.warning("%s; fetching it again", what)
        try:
            outcome = await self._read_again(head.project)
        except Unavailable as error:
            raise DamagedPage(f"{what}. {error}", error.retry_after) from error
        if not isinstance(outcome, StoredPage):
            raise DamagedPage(f"{what}, and its upstream has no current one")
        return outcome

    async def _read_again(self, project: NormalizedName) -> Outcome:
        work = partial(self._refresh, project, math.inf, whole=True)
        return await self._refreshes.share((project, "whole"), work)

    def _keep(self, version: StoredPage) -> StoredPage:
        with suppress(ValueError):  # Larger than the whole cache.
            self._bodies[version.head.digest] = version.packed
        return version

    async def _revalidate(self, tracked: _Tracked) -> None:
        """Returns when the page is confirmed, replaced, or to be served as it is for now."""
        project, now = tracked.head.project, time.time()
        lifetime = self._lifetime(tracked.head)
        expires = tracked.head.checked_at + lifetime
        refresh = None
        if now >= tracked.retry_at:
            work = partial(self._refresh_with_files, tracked, now - self._early(lifetime))
            refresh = self._refreshes.start(project, work)
        if now < expires:
            tracked.clock.expires = expires
            return
        if refresh and not await self._mirrors.are_down():
            done, _ = await asyncio.wait([refresh], timeout=WAIT_FOR_REFRESH)
            if not done:
                await self._mirrors.mark_down(tracked.head.mirror or self._source)
        if tracked.head.checked_at + lifetime <= now and not tracked.is_invalid:
            self._counters["stale_pages", self._name] += 1

    async def _refresh_with_files(self, tracked: _Tracked, unless_since: float) -> Outcome:
        project, started = tracked.head.project, time.time()
        outcome = await self._refresh(project, unless_since, tracked)
        head = outcome.head if isinstance(outcome, StoredPage) else outcome
        if (
            self.check_files
            and project
            and isinstance(head, PageInfo)
            and head.checked_at >= started
        ):
            try:
                await self.check_files(project)
            except Unavailable as error:
                log.warning("Could not check the files of %s in %s: %s", project, self._name, error)
        return outcome

    def _learn(self, head: PageInfo, tracked: _Tracked | None) -> None:
        for each in (tracked, self._tracked.get(head.project)):
            if each and each.learn(head):
                self._wind(each, head)

    async def _refresh(
        self,
        project: NormalizedName,
        unless_since: float,
        tracked: _Tracked | None = None,
        whole: bool = False,
    ) -> Outcome:
        tracked = tracked or self._tracked.get(project)
        outcome: Outcome = FetchOutcome.STALE
        try:
            outcome = await self._refresher.refresh(project, unless_since, whole)
            if not isinstance(outcome, FetchOutcome):
                await self._db.sync()
        finally:
            if not isinstance(outcome, FetchOutcome):
                self._learn(outcome.head if isinstance(outcome, StoredPage) else outcome, tracked)
            elif tracked:
                tracked.retry_at = time.time() + min(self._ttl, RETRY_AFTER_SETBACK)
        if isinstance(outcome, StoredPage):
            self._keep(outcome)
        elif outcome is FetchOutcome.MISSING:
            now = time.time()
            await self._negative_cache.set(
                self._miss_key(project), now + min(NOT_FOUND_FOR, self._ttl), now
            )
        return outcome

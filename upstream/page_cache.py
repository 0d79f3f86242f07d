"""When a stored page is served as it is, when it is checked, and how long a client waits."""

import asyncio
import math
import time
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from cachetools import LRUCache

from config.settings import IndexSettings
from protocol.flights import Flights
from protocol.freshness import Lease, Stamp
from protocol.names import Name
from protocol.tally import Tally
from store import pages
from store.database import Database
from store.pages import Head
from upstream.marks import Marks
from upstream.mirrors import Mirrors, Verdict
from upstream.refresher import Refresher, Version, stale_error

NOT_FOUND_FOR = 30.0
WAIT_FOR_REFRESH = 1.0
RETRY_AFTER_SETBACK = 5.0
REFRESH_AHEAD = 0.9
"""A page that is used this far into its life is refreshed behind the request."""
AHEAD_FROM_TTL = 10.0
RECHECK_FOR_FILE = 5.0
TRACKED_PAGES = 20_000
OVERSIZE = 8


class Bodies(LRUCache[str, bytes]):
    """Packed pages by digest.

    One of up to OVERSIZE times the limit may stay, alone: otherwise each request for one of a very
    large project's files would read and inflate its whole page.
    """

    def __init__(self, limit: int) -> None:
        def weight(packed: bytes) -> int:
            return min(len(packed), limit) if len(packed) <= limit * OVERSIZE else len(packed)

        super().__init__(limit, weight)


class Found(NamedTuple):
    lease: Lease
    version: Version | None


class _Tracked:
    """What this process knows of one stored page."""

    __slots__ = ("change", "clock", "head", "retry_at")

    def __init__(self, head: Head, change: Stamp) -> None:
        self.head = head
        self.change = change
        self.clock = Stamp()
        self.retry_at = 0.0


class PageCache:
    def __init__(
        self,
        name: str,
        settings: IndexSettings,
        offline: bool,
        db: Database,
        mirrors: Mirrors,
        marks: Marks,
        bodies: Bodies,
        tally: Tally,
    ) -> None:
        self._name = name
        self._ttl = math.inf if offline else float(settings.ttl)
        self._offline = offline
        self._db = db
        self._mirrors = mirrors
        self._source = mirrors.source
        self._marks = marks
        self._bodies = bodies
        self._tally = tally
        self._refresher = Refresher(name, settings, db, mirrors, tally)
        self._tracked: LRUCache[Name, _Tracked] = LRUCache(TRACKED_PAGES)
        self._refreshes: Flights[Version | Head | Verdict] = Flights()

    async def get(self, project: Name, stored_only: bool = False) -> Found:
        change, tracked = await self._track(project)
        if not (stored_only or self._offline):
            if tracked is None:
                return await self._get_cold(project, change)
            if tracked.clock.expires <= time.time():
                await self._revalidate(tracked)
                change, tracked = await self._track(project)
        if tracked is None:
            return Found((change,), None)
        return Found((change, tracked.clock), await self._version(tracked.head))

    async def recheck(self, project: Name) -> bool:
        """For a file that a fresh page lacks: a lock file made elsewhere may be newer than it."""
        _, tracked = await self._track(project)
        now = time.time()
        if self._offline or not tracked or now < tracked.head.checked_at + RECHECK_FOR_FILE:
            return False
        if now < tracked.retry_at:
            return False
        await self._refreshes.share(project, partial(self._refresh, project, now))
        return tracked.change.is_void

    async def force(self, project: Name) -> None:
        """Ask the upstream now, whatever is remembered."""
        await self._marks.clear(self._miss_key(project))
        if await self._refresh(project, math.inf) is Verdict.STALE:
            raise stale_error(self._name, project)

    async def close(self) -> None:
        await self._refreshes.finish(0)

    def _miss_key(self, project: Name) -> str:
        return f"missing {self._name} {self._source}{project}"

    async def _track(self, project: Name) -> tuple[Stamp, _Tracked | None]:
        tracked = self._tracked.get(project)
        if tracked and not tracked.change.is_void:
            return tracked.change, tracked
        change = self._db.watch(self._name, project)
        head = await self._db.read(pages.head, self._name, project, self._source)
        if head is None:
            return change, None
        tracked = self._tracked.get(project)
        if tracked is None or tracked.change is not change:
            tracked = self._tracked[project] = _Tracked(head, change)
            tracked.clock.renew = partial(self._revalidate, tracked)
            self._wind(tracked, head)
        return change, tracked

    def _lifetime(self, head: Head) -> float:
        return min(self._ttl, NOT_FOUND_FOR) if head.gone and not self._offline else self._ttl

    def _early(self, lifetime: float) -> float:
        return lifetime * REFRESH_AHEAD if lifetime >= AHEAD_FROM_TTL else lifetime

    def _wind(self, tracked: _Tracked, head: Head) -> None:
        tracked.head = head
        tracked.clock.expires = head.checked_at + self._early(self._lifetime(head))

    async def _get_cold(self, project: Name, change: Stamp) -> Found:
        missing_until = await self._marks.until(self._miss_key(project))
        if missing_until is None:
            self._tally["cache_misses", "page"] += 1
            refresh = partial(self._refresh, project, time.time() - self._ttl)
            outcome = await self._refreshes.share(project, refresh)
            if outcome is not Verdict.MISSING:
                await self._db.sync()
                return await self._get_new(project, outcome)
            missing_until = time.time() + min(NOT_FOUND_FOR, self._ttl)
        return Found((change, Stamp(missing_until)), None)

    async def _get_new(self, project: Name, outcome: Version | Head | Verdict) -> Found:
        change, tracked = await self._track(project)
        if isinstance(outcome, Version):
            if tracked is None:  # The disk is full.
                return Found((change, Stamp(time.time() + self._ttl)), outcome)
            if tracked.head.digest == outcome.head.digest:
                return Found((change, tracked.clock), outcome)
        if tracked is None:
            raise stale_error(self._name, project)
        return Found((change, tracked.clock), await self._version(tracked.head))

    async def _version(self, head: Head) -> Version | None:
        if (packed := self._bodies.get(head.digest)) is not None:
            return Version(head, packed)
        loaded = await self._db.read(pages.load, self._name, head.project, self._source)
        return loaded and self._keep(Version(*loaded))

    def _keep(self, version: Version) -> Version:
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
            work = partial(self._refresh, project, now - self._early(lifetime), tracked)
            refresh = self._refreshes.start(project, work)
        if now < expires:
            tracked.clock.expires = expires
            return
        if refresh and not await self._mirrors.are_down():
            done, _ = await asyncio.wait([refresh], timeout=WAIT_FOR_REFRESH)
            if not done:
                await self._mirrors.mark_down(tracked.head.mirror or self._source)
        if tracked.head.checked_at + lifetime <= now and not tracked.change.is_void:
            self._tally["stale_pages", self._name] += 1

    async def _refresh(
        self, project: Name, unless_since: float, tracked: _Tracked | None = None
    ) -> Version | Head | Verdict:
        tracked = tracked or self._tracked.get(project)
        outcome: Version | Head | Verdict = Verdict.STALE
        try:
            outcome = await self._refresher.refresh(project, unless_since)
            if not isinstance(outcome, Verdict):
                await self._db.sync()
        finally:
            if tracked and isinstance(outcome, Head) and outcome.digest == tracked.head.digest:
                self._wind(tracked, outcome)
            elif tracked:
                tracked.retry_at = time.time() + min(self._ttl, RETRY_AFTER_SETBACK)
        if isinstance(outcome, Version):
            self._keep(outcome)
        elif outcome is Verdict.MISSING:
            now = time.time()
            await self._marks.set(self._miss_key(project), now + min(NOT_FOUND_FOR, self._ttl), now)
        return outcome

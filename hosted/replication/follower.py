"""Keeping a follower up with its origin's changelog."""

import asyncio
import logging
import time
from collections.abc import Callable

from msgspec import Struct

from wheelgate.config.indexes import FollowerSettings
from wheelgate.core.errors import Invalid, WheelgateError
from wheelgate.core.names import NormalizedName, normalise
from wheelgate.core.units import DAY
from wheelgate.formats.changelog import PAGE_ROWS, ChangelogPage
from wheelgate.hosted.replication.copier import REMOVED, Copier
from wheelgate.hosted.replication.lag import note_sync
from wheelgate.hosted.replication.origin import NoChangelog, Origin
from wheelgate.store.blobs.copying import for_each
from wheelgate.store.store import Store
from wheelgate.store.tables import followed, hosted, pages
from wheelgate.store.tables.followed import ProjectFailure, SyncState

log = logging.getLogger(__name__)

PROJECTS_AT_ONCE = 12
CRAWL_EVERY = DAY
"""Some changes have no changelog row, such as a file coming of age under the origin's policy."""

OnProgress = Callable[[int, int], None]
"""Called with how many projects are done, and how many are known to need doing."""


class SyncReport(Struct):
    """What one sync did, and why any project failed."""

    projects: int
    files_added: int
    files_changed: int
    setbacks: dict[NormalizedName, str]


class Follower:
    """Syncs one index with its origin, in one process at a time."""

    def __init__(self, name: str, settings: FollowerSettings, store: Store, origin: Origin) -> None:
        self._name = name
        self._settings = settings
        self._store = store
        self.origin = origin

    async def sync(self, on_progress: OnProgress = lambda done, total: None) -> SyncReport:
        """Waits for a sync that another process is in the middle of."""
        while True:
            async with self._store.db.exclusive(f"follow {self._name}") as alone:
                if alone:
                    progress = await self._store.db.read(followed.progress, self._name)
                    run = _Sync(
                        self._name, self._settings, self._store, self.origin, progress, on_progress
                    )
                    return await run.run()
            await asyncio.sleep(0.1)


class _Sync:
    """One run of a sync."""

    def __init__(
        self,
        name: str,
        settings: FollowerSettings,
        store: Store,
        origin: Origin,
        progress: SyncState,
        on_progress: OnProgress,
    ) -> None:
        self._name = name
        self._db = store.db
        self._origin = origin
        self._progress = progress
        self._on_progress = on_progress
        self._chosen = {normalise(project) for project in settings.projects}
        self._copier = Copier(name, store, origin, settings.not_found_grace)
        self._interval = settings.interval
        self._tried: set[NormalizedName] = set()
        self._done = self._total = 0

    async def run(self) -> SyncReport:
        started, progress = time.time(), self._progress
        try:
            await self._catch_up(started)
            await self._retry_and_resign()
            progress.error = None
            if not progress.setbacks:
                progress.synced_at = started
        except WheelgateError as error:
            progress.error = str(error)
            raise
        finally:
            await self._db.write_nondurable(note_sync, self._name, progress, self._interval)
        for project, failure in progress.setbacks.items():
            log.warning("%s has set %s aside: %s", self._name, project, failure.reason)
        reasons = {project: failure.reason for project, failure in progress.setbacks.items()}
        return SyncReport(len(self._tried), self._copier.added, self._copier.changed, reasons)

    async def _catch_up(self, now: float) -> None:
        progress = self._progress
        try:
            is_due = progress.cursor is None or now > progress.crawled_at + CRAWL_EVERY
            if is_due or not await self._replay():
                await self._crawl(await self._origin.last_serial())
                if not self._origin.has_cached_layer:
                    await self._replay()
        except NoChangelog:
            if not self._chosen or progress.cursor is not None:
                raise
            await self._crawl(None)

    def _identity(self) -> str:
        state = self._origin.state
        return f"{self._origin.pages.source} {state.identity if state else ''}"

    def _scope(self) -> str:
        return " ".join([self._identity(), *sorted(self._chosen)])

    async def _replay(self) -> bool:
        """False when the cursor means nothing to this origin, as after a restore there.

        So too when the origin has a cached layer, whose changes have no rows.
        """
        progress = self._progress
        while progress.cursor is not None:
            page = await self._origin.changes_since(progress.cursor)
            state = self._origin.state
            if self._origin.has_cached_layer:
                return False
            if progress.origin != self._scope() or (state and state.head < progress.cursor):
                return False
            wanted = {
                NormalizedName(row.name): ProjectFailure(
                    "", row.serial, REMOVED if row.action == "remove project" else None
                )
                for row in page.rows
                if row.name in self._chosen or (row.name and not self._chosen)
            }
            await self._copy(wanted, conditional=False)
            progress.cursor = page.next_cursor
            if len(page.rows) < PAGE_ROWS:
                # The next page would be empty, so it need not be asked for.
                progress.cursor = ChangelogPage(page.next_cursor, page.head, ()).next_cursor
                break
            await self._save()
        return True

    async def _crawl(self, head: int | None) -> None:
        """`head` was read first, so a replay from it covers whatever changes meanwhile."""
        progress = self._progress
        if not self._chosen and self._origin.state is None:
            raise Invalid(f"The origin of {self._name} is not a wheelgate, so list its `projects`")
        if not self._chosen and self._origin.has_cached_layer:
            raise Invalid(
                f"The origin of {self._name} is a cached index or has one as a layer, and cannot "
                "list what that serves. List the `projects` to copy, follow a hosted index, or "
                "use `upstream` in place of `follow`"
            )
        is_new = not progress.origin.startswith(self._identity()) or (head or 0) < (
            progress.cursor or 0
        )
        if is_new:
            await self._db.write(pages.drop_floor, self._origin.pages.source, None)
            progress.setbacks.clear()
        listed = self._chosen or set(await self._origin.serials())
        _, catalogs = await self._db.read(hosted.catalogs, [self._name])
        for project in {name for name, _ in catalogs[self._name]} - listed:
            await self._copier.drop(project)
        progress.setbacks = {name: why for name, why in progress.setbacks.items() if name in listed}
        await self._copy(dict.fromkeys(sorted(listed), ProjectFailure("")), conditional=True)
        progress.origin, progress.cursor, progress.crawled_at = self._scope(), head, time.time()
        await self._save()

    async def _retry_and_resign(self) -> None:
        progress, state = self._progress, self._origin.state
        again = {name: why for name, why in progress.setbacks.items() if name not in self._tried}
        if state and state.key:
            progress.key = state.key
            outdated = await self._db.read(followed.signed_with_another, self._name, state.key)
            again = dict.fromkeys(outdated, ProjectFailure("")) | again
        await self._copy(again, conditional=False)

    async def _copy(self, wanted: dict[NormalizedName, ProjectFailure], conditional: bool) -> None:
        failures = self._progress.setbacks
        self._total += len(wanted)

        async def copy(project: NormalizedName) -> None:
            goal = wanted[project]
            if (earlier := failures.get(project)) and goal.serial is None:
                goal = earlier
            try:
                failure = await self._copier.copy(project, goal, conditional and not earlier)
            except WheelgateError as error:
                failure = ProjectFailure(str(error), goal.serial, goal.missing_since)
            failures.pop(project, None)
            if failure:
                failures[project] = failure
            self._tried.add(project)
            self._done += 1
            self._on_progress(self._done, self._total)

        await for_each(wanted, copy, PROJECTS_AT_ONCE)

    async def _save(self) -> None:
        await self._db.write_nondurable(followed.save_progress, self._name, self._progress)

"""Keeping a follower up with its origin."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager

from wheelgate.config.indexes import FollowerSettings
from wheelgate.core.batches import batches
from wheelgate.core.errors import Invalid, UpstreamError, WheelgateError
from wheelgate.core.names import VALID_NAME, NormalizedName, normalise
from wheelgate.core.units import DAY
from wheelgate.formats.changelog import PAGE_ROWS, ChangelogPage
from wheelgate.hosted.replication.copier import REMOVED, Copier, Job, SyncReport
from wheelgate.hosted.replication.lag import note_sync
from wheelgate.hosted.replication.origin import NoChangelog, Origin
from wheelgate.hosted.replication.releases import CopiedReleases, OriginReleases
from wheelgate.hosted.replication.selection import NEVER, Needs, Selection, digest
from wheelgate.store.blobs.copying import for_each
from wheelgate.store.store import Store
from wheelgate.store.tables import followed, hosted, pages
from wheelgate.store.tables.followed import ProjectFailure, SyncState
from wheelgate.upstream.http.retries import Transient

log = logging.getLogger(__name__)

PROJECTS_AT_ONCE = 64
MOST_OUTAGES = 256
"""So many projects in a row that cannot be asked for stop a sync, which the next one resumes."""
CRAWL_EVERY = DAY
"""Some changes have no changelog row, such as a file coming of age under the origin's policy."""
_NO_GOAL = ProjectFailure("")

OnProgress = Callable[[int, int], None]
"""Called with how many projects are done, and how many are known to need doing."""
Listing = Mapping[NormalizedName, int | str | None]
"""Names, each with a serial or tag that changes when its page does, if there is one."""


class Follower:
    """Syncs one index with its origin, in one process at a time."""

    def __init__(
        self,
        name: str,
        settings: FollowerSettings,
        store: Store,
        origin: Origin,
        selection: Selection,
    ) -> None:
        self.name = name
        self.settings = settings
        self.store = store
        self.origin = origin
        self.selection = selection

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        """Waits for a sync that another process is in the middle of."""
        while True:
            async with self.store.db.exclusive(f"follow {self.name}") as alone:
                if alone:
                    yield
                    return
            await asyncio.sleep(0.1)

    async def sync(
        self, on_progress: OnProgress = lambda done, total: None, dry_run: bool = False
    ) -> SyncReport:
        async def run() -> SyncReport:
            progress = await self.store.db.read(followed.progress, self.name)
            return await _Sync(self, progress, on_progress, dry_run).run()

        if dry_run:
            return await run()
        async with self.alone():
            return await run()


class _Sync:
    """One run of a sync."""

    def __init__(
        self, follower: Follower, progress: SyncState, on_progress: OnProgress, is_dry: bool
    ) -> None:
        self._name = name = follower.name
        self._db = follower.store.db
        self._origin = origin = follower.origin
        self._selection = selection = follower.selection
        self._interval = follower.settings.interval
        self._progress = progress
        self._on_progress = on_progress
        self._is_dry = is_dry
        grace = follower.settings.not_found_grace
        self._copier = Copier(name, follower.store, origin, selection, grace, is_dry)
        self._report = self._copier.report
        self._needs: dict[NormalizedName, Needs] | None = None
        self._failed: set[NormalizedName] = set()
        self._total = self._outages = 0

    async def run(self) -> SyncReport:
        started, progress, report = time.time(), self._progress, self._report
        try:
            await self._catch_up(started)
            if not self._is_dry:
                await self._revisit(started)
            progress.error = None
            if not progress.setbacks:
                progress.synced_at = started
        except WheelgateError as error:
            progress.error = str(error)
            raise
        finally:
            if not self._is_dry:
                await self._db.write_nondurable(note_sync, self._name, progress, self._interval)
        for project, failure in progress.setbacks.items():
            log.warning("%s has set %s aside: %s", self._name, project, failure.reason)
        for line in report.unmet:
            log.info("%s: %s", self._name, line)
        report.setbacks = {project: why.reason for project, why in progress.setbacks.items()}
        report.files_changed = self._copier.ledger.changed
        return report

    async def _catch_up(self, now: float) -> None:
        progress = self._progress
        try:
            is_due = progress.cursor is None or now > progress.crawled_at + CRAWL_EVERY
            if is_due or self._is_dry or not await self._replay():
                await self._crawl(await self._origin.last_serial())
                if not (self._origin.has_cached_layer or self._is_dry):
                    await self._replay()
        except NoChangelog:
            if self._selection.is_everything or progress.cursor is not None:
                raise
            await self._crawl(None)

    def _identity(self) -> str:
        state = self._origin.state
        return f"{self._origin.pages.source} {state.identity if state else ''}"

    def _scope(self) -> str:
        return f"{self._identity()} {self._selection.files_digest}"

    def _stamp(self, project: NormalizedName) -> str:
        return digest(self._scope(), sorted((self._needs or {}).get(project, ())))

    @property
    def _claims_unselected(self) -> bool:
        """A wheelgate says which names are private, so none is left to a public namesake."""
        return self._origin.state is not None and not self._selection.is_plain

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
            await self._apply_rows(page)
            progress.cursor = page.next_cursor
            if len(page.rows) < PAGE_ROWS:
                # The next page would be empty, so it need not be asked for.
                progress.cursor = ChangelogPage(page.next_cursor, page.head, ()).next_cursor
                break
            await self._save()
        return True

    async def _apply_rows(self, page: ChangelogPage) -> None:
        changed = {
            NormalizedName(row.name): ProjectFailure(
                "", row.serial, REMOVED if row.action == "remove project" else None
            )
            for row in page.rows
            if row.name
        }
        wanted = {name: goal for name, goal in changed.items() if self._selection.matches(name)}
        for batch in batches(name for name in changed if name not in wanted):
            if self._selection.has_dependencies:
                tracked = await self._db.read(followed.pages_of, self._name, batch)
                wanted |= {
                    n: changed[n] for n in batch if n in tracked or n in self._progress.setbacks
                }
            if self._claims_unselected:
                others = [name for name in batch if name not in wanted]
                await self._copier.ledger.claim(others)
                for name in others:
                    if changed[name].missing_since == REMOVED:
                        await self._copier.ledger.drop(name, release=True)
        await self._copy(wanted)
        if wanted:
            await self._follow_dependencies()

    async def _list(self) -> tuple[dict[NormalizedName, int | str | None], int | None, str | None]:
        """The names to copy, the serial that the list is from, and a tag for unlisted names."""
        origin, selection = self._origin, self._selection
        listed: Listing = {}
        serial = None
        if self._copier.copies_stored:
            stored = await origin.stored_list()
            names = filter(VALID_NAME.fullmatch, stored.projects)
            tags = {normalise(name): f"{stored.tag} {stored.projects[name]}" for name in names}
            return {**tags}, None, stored.tag
        if selection.is_everything and origin.state is None:
            raise Invalid(
                f"The origin of {self._name} is not a wheelgate, so list its `projects`, or write "
                '["*"] for all of them'
            )
        if selection.is_everything or self._claims_unselected:
            listed = await origin.serials()
            for batch in batches(n for n in listed if n and not selection.matches(n)):
                if not self._is_dry:
                    await self._copier.ledger.claim(batch)
        if origin.has_cached_layer:  # Its serials say nothing of what the cache would fetch.
            listed = dict.fromkeys((await origin.root_list())[0] if selection.has_globs else ())
        elif selection.has_globs and origin.state is None:
            listed, serial = await origin.root_list()
        wanted: dict[NormalizedName, int | str | None] = dict.fromkeys(sorted(selection.exact))
        for entries in batches(listed.items(), 5000):
            wanted.update(each for each in entries if each[0] and selection.matches(each[0]))
            await asyncio.sleep(0)
        return wanted, serial, None

    async def _tracked(self) -> AsyncIterator[NormalizedName]:
        after = ""
        while names := await self._db.read(followed.names_after, self._name, after, 5000):
            for after in names:
                yield after
        for name in await self._db.read(followed.untracked, self._name):
            yield name

    async def _crawl(self, head: int | None) -> None:
        """`head` was read first, so a replay from it covers whatever changes meanwhile."""
        progress, selection, state = self._progress, self._selection, self._origin.state
        listed, list_serial, unlisted_tag = await self._list()
        is_same_origin = progress.origin.startswith(self._identity())
        has_gone_back = (head or 0) < (progress.cursor or 0)
        if not is_same_origin or has_gone_back:
            progress.setbacks.clear()
            if not self._is_dry:
                await self._db.write(pages.drop_floor, self._origin.pages.source, None)
        if self._copier.copies_stored and not progress.copies_stored:
            progress.copies_stored = True
            await self._save()  # Before any public name is here for our own followers to find.
        has_new_rules = progress.names != selection.names_digest
        await self._find_needs(listed)
        async for project in self._tracked():
            if project in listed:
                continue
            if selection.matches(project):
                # Only a wheelgate's own list is sure to be whole and current.
                is_kept = state is None or self._origin.has_cached_layer
            else:
                is_kept = selection.has_dependencies and not has_new_rules
            if is_kept or project in (self._needs or ()):
                listed[project] = unlisted_tag
            elif not self._is_dry:
                await self._copier.ledger.drop(project)
        listed.update((name, None) for name in self._needs or () if name not in listed)
        progress.setbacks = {name: why for name, why in progress.setbacks.items() if name in listed}
        # A wheelgate's pages can change under one serial, which is what its daily crawl is for.
        is_routine = state and unlisted_tag is None and progress.origin == self._scope()
        is_trusted = not (is_routine or has_gone_back)
        wanted = await self._changed(listed) if is_trusted else list(listed)
        if self._is_dry:
            wanted = list(
                dict.fromkeys([*wanted, *await self._due(time.time()), *progress.setbacks])
            )
        await self._run(wanted, {}, listed)
        if not self._is_dry:
            await self._follow_dependencies()
            if has_new_rules and selection.has_dependencies:
                for project in [name async for name in self._tracked()]:
                    is_wanted = selection.matches(project) or project in (self._needs or ())
                    if not (is_wanted or progress.setbacks):
                        await self._copier.ledger.drop(project)
        if head is not None and list_serial:
            head = min(head, list_serial)  # The list may come from a CDN, and be older.
        progress.origin, progress.cursor, progress.crawled_at = self._scope(), head, time.time()
        progress.names, progress.copies_stored = selection.names_digest, self._copier.copies_stored
        await self._save()

    async def _changed(self, listed: Listing) -> list[NormalizedName]:
        """Leaves out what was copied whole at the listed version, so that a crawl resumes."""
        changed = []
        for batch in batches(listed):
            known = await self._db.read(followed.pages_of, self._name, batch)
            for project in batch:
                page, version = known.get(project), listed[project]
                if not page or (page.version, page.stamp) != (str(version), self._stamp(project)):
                    changed.append(project)
        return changed

    async def _due(self, now: float) -> list[NormalizedName]:
        """The projects with a file that policy held back, and may now allow."""
        has_same_waivers = await self._selection.waivers_digest() == self._progress.waivers
        return await self._db.read(followed.due_by, self._name, now if has_same_waivers else NEVER)

    async def _revisit(self, now: float) -> None:
        """The projects that failed, that have files coming due, or that have an old signature."""
        progress, state = self._progress, self._origin.state
        waivers = await self._selection.waivers_digest()
        names = await self._due(now)
        if state and state.key:
            progress.key = state.key
            names += await self._db.read(followed.signed_with_another, self._name, state.key)
        again = dict.fromkeys(names, _NO_GOAL) | progress.setbacks
        if again := {name: why for name, why in again.items() if name not in self._failed}:
            await self._copy(again)
            await self._follow_dependencies()
        progress.waivers = waivers

    async def _find_needs(self, listed: Listing | None = None) -> None:
        """Work out the closure from the metadata in the copy, or in a dry run at the origin."""
        selection = self._selection
        if not selection.has_dependencies:
            return
        releases = CopiedReleases(self._name, self._db)
        if self._is_dry:
            releases = OriginReleases(self._name, self._db, self._origin)
        copied = await self._db.read(hosted.with_bytes, self._name)
        closure = await selection.closure(filter(selection.matches, listed or copied), releases)
        self._needs = {name: needs for name, needs in closure.needs.items() if needs}
        self._report.unmet = closure.unmet

    async def _follow_dependencies(self) -> None:
        """Copy each project that is needed in a new way, until that brings no new needs."""
        tried: set[tuple[NormalizedName, str]] = set()
        while self._selection.has_dependencies:
            await self._find_needs()
            wanted = []
            for batch in batches(self._needs or ()):
                known = await self._db.read(followed.pages_of, self._name, batch)
                for project in batch:
                    page, stamp = known.get(project), self._stamp(project)
                    if not (page and page.stamp == stamp) and (project, stamp) not in tried:
                        tried.add((project, stamp))
                        wanted.append(project)
            if not wanted:
                return
            await self._run(wanted, dict.fromkeys(wanted, _NO_GOAL), {})

    async def _copy(self, goals: dict[NormalizedName, ProjectFailure]) -> None:
        if goals and self._needs is None:
            await self._find_needs()
        await self._run(list(goals), goals, {})

    async def _run(
        self,
        projects: list[NormalizedName],
        goals: Mapping[NormalizedName, ProjectFailure],
        listed: Listing,
    ) -> None:
        """A project with no goal is asked for conditionally."""
        failures = self._progress.setbacks
        self._total += len(projects)

        async def copy(project: NormalizedName) -> None:
            goal, earlier = goals.get(project, _NO_GOAL), failures.get(project)
            if earlier and goal.serial is None:
                goal = earlier
            version = None if listed.get(project) is None else str(listed[project])
            needs = (self._needs or {}).get(project, frozenset())
            is_conditional = not (project in goals or earlier or self._is_dry)
            job = Job(project, goal, self._stamp(project), needs, is_conditional, version)
            try:
                failure = await self._copier.copy(job)
                self._outages = 0
            except WheelgateError as error:
                failure = ProjectFailure(str(error), goal.serial, goal.missing_since)
                self._note_error(error)
            failures.pop(project, None)
            if failure:
                failures[project] = failure
                self._failed.add(project)
            self._report.projects += 1
            self._on_progress(self._report.projects, self._total)

        await for_each(projects, copy, min(PROJECTS_AT_ONCE, len(projects)))

    def _note_error(self, error: WheelgateError) -> None:
        is_outage = isinstance(error.__cause__, Transient) or (
            isinstance(error, UpstreamError) and error.retry_after
        )
        if is_outage:
            self._outages += 1
            if self._outages >= MOST_OUTAGES:
                raise error

    async def _save(self) -> None:
        if not self._is_dry:
            await self._db.write_nondurable(followed.save_progress, self._name, self._progress)

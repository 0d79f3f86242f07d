"""Copying one project from a follower's origin."""

import asyncio
import time
from functools import partial
from typing import NamedTuple

from msgspec import Struct, field

from wheelgate.core.batches import batches
from wheelgate.core.errors import UpstreamError
from wheelgate.core.model import FILES_TOGETHER, QUARANTINED, File
from wheelgate.core.names import NormalizedName
from wheelgate.hosted.replication.fetcher import Fetcher
from wheelgate.hosted.replication.ledger import Known, Ledger, Update, is_stored
from wheelgate.hosted.replication.origin import Origin
from wheelgate.hosted.replication.selection import Needs, Selection
from wheelgate.store.blobs import references
from wheelgate.store.store import Store
from wheelgate.store.tables import provenance
from wheelgate.store.tables.followed import FollowedPage, ProjectFailure
from wheelgate.upstream.http.retries import Transient
from wheelgate.upstream.pages.client import FetchOutcome, Validators, read_page

REMOVED = 0.0
"""As `missing_since`: the changelog says that the project is gone, so a 404 needs no grace."""
_STALE = "the origin's page is stale"


class SyncReport(Struct):
    """What one sync did, or would do, and why any project failed."""

    projects: int = 0
    files_added: int = 0
    files_changed: int = 0
    setbacks: dict[NormalizedName, str] = field(default_factory=dict)
    bytes_downloaded: int = 0
    files_reused: int = 0
    """Those added from bytes that the store had."""
    files_of_unknown_size: int = 0
    """In a dry run, those that `bytes_downloaded` leaves out."""
    unmet: list[str] = field(default_factory=list)
    """The requirements that the copy cannot meet."""


class Job(NamedTuple):
    """One project to bring up to date."""

    project: NormalizedName
    goal: ProjectFailure
    """Has the serial to reach."""
    stamp: str
    needs: Needs
    is_conditional: bool
    version: str | None
    """As the origin's list has it."""


class _Offer(NamedTuple):
    """A project at the origin."""

    page: FollowedPage
    serial: int | None
    listed: list[File]
    available: list[File]


class Copier:
    """Makes a follower's projects match the origin's.

    Compares a whole page with what is stored, so doing it twice changes nothing.
    """

    def __init__(
        self,
        index: str,
        store: Store,
        origin: Origin,
        selection: Selection,
        grace: float,
        is_dry: bool,
    ) -> None:
        self.report = SyncReport()
        self.ledger = Ledger(index, store, origin.pages.source)
        self._index = index
        self._store = store
        self._origin = origin
        self._selection = selection
        self._grace = grace
        self._is_dry = is_dry
        self._fetcher = Fetcher(store, origin)

    @property
    def copies_stored(self) -> bool:
        return self._origin.has_cached_layer and self._selection.is_everything

    async def copy(self, job: Job) -> ProjectFailure | None:
        """Returns why the project is not up to date, if it is not."""
        known = await self.ledger.known(job.project)
        offer = await (self._ask_stored if self.copies_stored else self._ask)(job, known)
        if not isinstance(offer, _Offer):
            return offer
        choice = await self._selection.choose(job.project, offer.available, job.needs)
        rows = {row.filename: row for row in known.rows}
        missing = [file for file in choice.files if not is_stored(rows.get(file.filename), file)]
        held = await self.ledger.held(missing) if missing else {}
        if self._is_dry:
            self._count(missing, held)
            return None
        offer = offer._replace(page=offer.page._replace(due_at=choice.due_at))
        problems = await self._take(offer, known, missing, held)
        if replaced := [rows[f.filename].sha256 for f in missing if f.filename in rows]:
            await self._store.db.write_nondurable(references.release, self._store.blobs, replaced)
        return ProjectFailure("; ".join(problems[:5]), job.goal.serial) if problems else None

    async def _ask(self, job: Job, known: Known) -> _Offer | ProjectFailure | None:
        project, wanted, pages = job.project, job.goal, self._origin.pages
        floor = None if self._is_dry else known.floor
        if floor is not None and wanted.serial:
            floor = max(floor, wanted.serial)
        # An unchanged page proves nothing when the changelog has said that it changed.
        last = known.page if job.is_conditional else None
        etag = last.etag if last and last.stamp == job.stamp else None
        parse = partial(read_page, project, self._index)
        try:
            outcome = await pages.fetch(project, parse, floor, Validators(pages.source, etag))
        except UpstreamError as error:
            if isinstance(error.__cause__, Transient) or not await self._origin.blocks(project):
                raise
            if not self._is_dry:
                # Owned even if it was never copied, so that no public namesake takes its place.
                await self.ledger.drop(project, claim=True, page=self._page(job))
            return None
        if outcome is FetchOutcome.UNCHANGED:
            return None
        if outcome is FetchOutcome.MISSING:
            return await self._missing(job, known)
        if outcome is FetchOutcome.STALE or (outcome.serial or 2**63) < (wanted.serial or 0):
            return ProjectFailure(_STALE, wanted.serial)
        files = [] if outcome.value.status == QUARANTINED else outcome.value.files
        version = None if outcome.serial is None else str(outcome.serial)
        page = self._page(job)._replace(etag=outcome.validators.etag, version=version)
        return _Offer(page, outcome.serial, files, files)

    async def _ask_stored(self, job: Job, known: Known) -> _Offer | None:
        answer, found = await self._origin.stored_project(job.project)
        was_public = known.page.is_public if known.page else None
        page = self._page(job)._replace(is_public=answer.is_public)
        stays_private = was_public is False and answer.is_public and not answer.is_released
        if found is not None and not stays_private:
            stored = set(answer.stored)
            files = [] if found.status == QUARANTINED else found.files
            available = [file for file in files if file.filename in stored]
            return _Offer(page, known.floor, files, available)
        if self._is_dry:
            return None
        if was_public and answer.may_be_evicted:  # That is not a withdrawal.
            await self.ledger.update(Update(page, known.floor, [], {}, None))
        else:
            page = page._replace(is_public=None if answer.is_released else was_public)
            await self.ledger.drop(job.project, release=answer.is_released, page=page)
        return None

    def _page(self, job: Job) -> FollowedPage:
        return FollowedPage(self._index, job.project, stamp=job.stamp, version=job.version)

    async def _missing(self, job: Job, known: Known) -> ProjectFailure | None:
        wanted, selection = job.goal, self._selection
        since = wanted.missing_since if wanted.missing_since is not None else time.time()
        is_named = job.project in selection.exact
        # A dependency may well be another index's, and a list may name what has no page.
        is_expected = known.page is not None or not selection.matches(job.project)
        is_harmless = is_expected and not is_named and all(r.deleted_at for r in known.rows)
        if time.time() - since < self._grace and not is_harmless:
            return ProjectFailure("the origin has no such project", wanted.serial, since)
        if not self._is_dry:
            page = None if selection.is_plain else self._page(job)
            await self.ledger.drop(job.project, release=since == REMOVED, page=page)
        return None

    def _count(self, missing: list[File], held: dict[str, int]) -> None:
        report = self.report
        absent = [file for file in missing if file.sha256 not in held]
        report.files_added += len(missing)
        report.files_reused += len(missing) - len(absent)
        report.bytes_downloaded += sum(file.size or 0 for file in absent)
        report.files_of_unknown_size += sum(file.size is None for file in absent)

    async def _take(
        self, offer: _Offer, known: Known, missing: list[File], held: dict[str, int]
    ) -> list[str]:
        """Store the missing files and all provenance, a batch to a write. Returns the problems."""
        project, report = offer.page.project, self.report
        problems: list[str] = []
        unattested = await self._unattested(offer, known)
        # Until the last write, nothing may say that this page has been copied.
        unfinished = (known.page or offer.page)._replace(
            etag=None, version=None, stamp=None, is_public=offer.page.is_public
        )
        work: list[tuple[list[File], list[tuple[File, str]]]] = [
            *((batch, []) for batch in batches(missing, FILES_TOGETHER)),
            *(([], batch) for batch in batches(unattested, FILES_TOGETHER)),
        ] or [([], [])]
        signing = (
            asyncio.ensure_future(self._origin.signatures(project)) if self._is_signed else None
        )
        try:
            for step in work:
                async with self._fetcher.batch(step[0], held, problems) as obtained:
                    new = [(i.file, i.digests["sha256"]) for i in obtained if i.file.provenance]
                    documents = await self._documents([*new, *step[1]], problems)
                    page, listed = unfinished, None
                    if step is work[-1]:
                        page, listed = offer.page, offer.listed if known.rows else None
                        if signing and (signed := await signing):
                            page = page._replace(
                                key=signed.key,
                                under_index=signed.under_index,
                                at_root=signed.at_root,
                            )
                        if problems:
                            page = page._replace(etag=None, version=None)
                    update = Update(page, offer.serial, obtained, documents, listed)
                    if not await self.ledger.update(update):
                        return [_STALE]
                report.files_added += len(obtained)
                report.files_reused += sum(not item.written for item in obtained)
                report.bytes_downloaded += sum(i.digests.size for i in obtained if i.written)
        finally:
            if signing and not signing.cancel() and not signing.cancelled():
                signing.exception()  # Another failure came first.
        return problems

    async def _unattested(self, offer: _Offer, known: Known) -> list[tuple[File, str]]:
        """The files copied earlier whose provenance is on offer and not here, with their hashes."""
        attested = {file.filename: file for file in offer.listed if file.provenance}
        rows = [
            r for r in known.rows if r.filename in attested and is_stored(r, attested[r.filename])
        ]
        if not rows:
            return []
        stored = await self._store.db.read(provenance.of_project, offer.page.project)
        return [
            (attested[row.filename], row.sha256)
            for row in rows
            if (row.filename, provenance.upload_origin(row.sha256, row.upload_time)) not in stored
        ]

    async def _documents(
        self, files: list[tuple[File, str]], problems: list[str]
    ) -> dict[str, bytes]:
        if not files:
            return {}
        bodies = await asyncio.gather(*(self._fetcher.provenance(*f, problems) for f in files))
        return {f.filename: body for (f, _), body in zip(files, bodies, strict=True) if body}

    @property
    def _is_signed(self) -> bool:
        """Signatures fit our pages only under the same index name, which is in every link."""
        state = self._origin.state
        return state is not None and state.name == self._index and not self.copies_stored

"""Copying one project from a follower's origin."""

import time
from functools import partial

from sqlalchemy import Connection

from wheelgate.core.actors import Actor
from wheelgate.core.batches import batches
from wheelgate.core.errors import UpstreamError
from wheelgate.core.model import FILES_TOGETHER, QUARANTINED, File
from wheelgate.core.names import NormalizedName
from wheelgate.hosted import lifecycle
from wheelgate.hosted.distributions import Distribution
from wheelgate.hosted.replication.fetcher import Fetcher, yank_reason
from wheelgate.hosted.replication.origin import Origin
from wheelgate.hosted.upload import add_files
from wheelgate.store.blobs import references
from wheelgate.store.store import Store
from wheelgate.store.tables import events, followed, hosted, journal, pages
from wheelgate.store.tables.followed import FollowedPage, ProjectFailure, Signatures
from wheelgate.store.tables.hosted import HostedFile
from wheelgate.upstream.http.retries import Transient
from wheelgate.upstream.pages.client import FetchOutcome, Validators, read_page

ACTOR = Actor("mirror sync")
REMOVED = 0.0
"""As `missing_since`: the changelog says that the project is gone, so a 404 needs no grace."""


def _is_stored(row: HostedFile | None, file: File) -> bool:
    return row is not None and file.sha256 in (None, row.sha256)


class Copier:
    """Makes a follower's projects match the origin's.

    Compares a whole page with what is stored, so doing it twice changes nothing.
    """

    def __init__(self, index: str, store: Store, origin: Origin, grace: float) -> None:
        self.added = self.changed = 0
        self._index = index
        self._store = store
        self._origin = origin
        self._source = origin.pages.source
        self._grace = grace
        self._fetcher = Fetcher(index, store, origin)

    async def copy(
        self, project: NormalizedName, wanted: ProjectFailure, conditional: bool
    ) -> ProjectFailure | None:
        """`wanted` has the serial to reach. Returns why it is not up to date, if it is not."""
        rows, known, floor = await self._store.db.read(self._read, project)
        if floor is not None and wanted.serial:
            floor = max(floor, wanted.serial)
        # An unchanged page proves nothing when the changelog has said that it changed.
        etag = known.etag if known and conditional else None
        parse = partial(read_page, project, self._index)
        try:
            outcome = await self._origin.pages.fetch(
                project, parse, floor, Validators(self._source, etag)
            )
        except UpstreamError as error:
            if isinstance(error.__cause__, Transient) or not await self._origin.blocks(project):
                raise
            # Owned even if it was never copied, so that no public namesake takes its place.
            await self._store.db.write(self._own, project)
            await self.drop(project)
            return None
        if outcome is FetchOutcome.UNCHANGED:
            return None
        if outcome is FetchOutcome.MISSING:
            return await self._missing(project, wanted)
        if outcome is FetchOutcome.STALE or (outcome.serial or 2**63) < (wanted.serial or 0):
            return ProjectFailure("the origin's page is stale", wanted.serial)
        page = outcome.value
        offered = [] if page.status == QUARANTINED else page.files
        stored = {row.filename: row for row in rows if not row.purged}
        missing = [file for file in offered if not _is_stored(stored.get(file.filename), file)]
        signed = await self._signatures(project)
        problems: list[str] = []

        def commit(connection: Connection, fetched: list[Distribution], is_last: bool) -> bool:
            add_files(connection, self._store.blobs, ACTOR, *fetched)
            etag = None if problems else outcome.validators.etag
            return not is_last or self._apply_states(
                connection, project, outcome.serial, offered, etag, signed
            )

        rounds = list(batches(missing, FILES_TOGETHER)) or [[]]
        for batch in rounds:
            async with self._fetcher.batch(project, batch, problems) as fetched:
                is_current = await self._store.db.write(commit, fetched, batch is rounds[-1])
            self.added += len(fetched)
        if not is_current:
            return ProjectFailure("the origin's page is stale", wanted.serial)
        if replaced := [stored[f.filename].sha256 for f in missing if f.filename in stored]:
            await self._store.db.write_nondurable(references.release, self._store.blobs, replaced)
        return ProjectFailure("; ".join(problems[:5]), wanted.serial) if problems else None

    async def drop(self, project: NormalizedName, release: bool = False) -> None:
        """The name stays owned, and so kept from public layers, unless the origin released it."""

        def remove(connection: Connection) -> None:
            if hosted.owns(connection, self._index, project):
                rows = hosted.files(connection, self._index, project)
                self.changed += len(lifecycle.change_hosted(connection, ACTOR, rows, "delete"))
                if release:
                    lifecycle.release_name(connection, ACTOR, self._index, project)
            followed.forget_page(connection, self._index, project)

        await self._store.db.write(remove)

    def _read(
        self, connection: Connection, project: NormalizedName
    ) -> tuple[list[HostedFile], FollowedPage | None, int | None]:
        return (
            hosted.files(connection, self._index, project),
            followed.page(connection, self._index, project),
            pages.floor(connection, self._source, project),
        )

    async def _missing(
        self, project: NormalizedName, wanted: ProjectFailure
    ) -> ProjectFailure | None:
        since = wanted.missing_since if wanted.missing_since is not None else time.time()
        if time.time() - since < self._grace:
            return ProjectFailure("the origin has no such project", wanted.serial, since)
        await self.drop(project, release=since == REMOVED)
        return None

    async def _signatures(self, project: NormalizedName) -> Signatures | None:
        """They fit our pages only under the same index name, which is in every link."""
        state = self._origin.state
        return (
            await self._origin.signatures(project) if state and state.name == self._index else None
        )

    def _own(self, connection: Connection, project: NormalizedName) -> None:
        if not hosted.owns(connection, self._index, project):
            hosted.own(connection, self._index, project, None)
            journal.append(connection, ACTOR, [journal.Entry(self._index, project, None, "create")])
            events.record(connection, "claim_name", ACTOR, index=self._index, project=project)

    def _apply_states(
        self,
        connection: Connection,
        project: NormalizedName,
        serial: int | None,
        offered: list[File],
        etag: str | None,
        signed: Signatures | None,
    ) -> bool:
        """Carry over deletions, restorations and yanks."""
        if not pages.raise_floor(connection, self._source, project, serial):
            return False
        listed = {file.filename: file for file in offered}
        wanted = []
        for row in hosted.files(connection, self._index, project):
            file = listed.get(row.filename)
            if file is None or not _is_stored(row, file):
                wanted.append((row, row._replace(deleted_at=row.deleted_at or time.time())))
            elif not row.purged:
                wanted.append((row, row._replace(deleted_at=None, yanked=yank_reason(file))))
        self.changed += lifecycle.apply_states(connection, ACTOR, wanted)
        self._own(connection, project)
        signatures = (signed.key, signed.under_index, signed.at_root) if signed else ()
        followed.save_page(connection, FollowedPage(self._index, project, etag, *signatures))
        return True

"""A follower's reads and writes. Projects that wait at the same time share one of each."""

import asyncio
import time
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection

from wheelgate.core.actors import Actor
from wheelgate.core.model import File
from wheelgate.core.names import NormalizedName
from wheelgate.hosted import lifecycle
from wheelgate.hosted.distributions import Distribution
from wheelgate.hosted.replication.fetcher import Obtained, prepare, yank_reason
from wheelgate.hosted.upload import add_files
from wheelgate.store.db.group_commit import GroupCommit
from wheelgate.store.store import Store
from wheelgate.store.tables import (
    cached_files,
    events,
    followed,
    holdings,
    hosted,
    journal,
    pages,
    provenance,
)
from wheelgate.store.tables.events import NewEvent
from wheelgate.store.tables.followed import FollowedPage
from wheelgate.store.tables.hosted import HostedFile

ACTOR = Actor("mirror sync")


def is_stored(row: HostedFile | None, file: File) -> bool:
    return row is not None and not row.purged and file.sha256 in (None, row.sha256)


class Known(NamedTuple):
    """What is stored of one project."""

    rows: list[HostedFile]
    page: FollowedPage | None
    floor: int | None


class Update(NamedTuple):
    """One write for one project."""

    page: FollowedPage
    serial: int | None
    obtained: list[Obtained]
    documents: dict[str, bytes]
    """Provenance, by filename."""
    offered: list[File] | None
    """What the origin lists, if earlier rows are to be brought in line with it."""


class Ledger:
    """The stored side of one sync."""

    def __init__(self, index: str, store: Store, source: str) -> None:
        self.changed = 0
        self._index = index
        self._store = store
        self._source = source
        self.known = GroupCommit(self._read_known).submit
        self.held = GroupCommit(self._read_held).submit
        self._put = GroupCommit(self._put_blobs).submit
        self._commit = GroupCommit(self._write).submit

    async def update(self, update: Update) -> bool:
        """The blobs are on disk before their rows are. False if the page has proved stale."""
        return await self._commit((update, await self._put(update) if update.obtained else []))

    async def drop(
        self,
        project: NormalizedName,
        *,
        claim: bool = False,
        release: bool = False,
        page: FollowedPage | None = None,
    ) -> None:
        """Unlist its files. The name stays owned, and so kept from public layers, unless released.

        `page` is what to remember of it.
        """

        def remove(connection: Connection) -> int:
            changed, known = 0, followed.page(connection, self._index, project)
            if claim:
                self._claim(connection, [project])
            if hosted.owns(connection, self._index, project):
                rows = hosted.files(connection, self._index, project)
                changed = len(lifecycle.change_hosted(connection, ACTOR, rows, "delete"))
                if release or (known and known.is_public and not claim):
                    lifecycle.release_name(connection, ACTOR, self._index, project)
            if page:
                followed.save_pages(connection, page)
            else:
                followed.forget_page(connection, self._index, project)
            return changed

        changed = await self._store.db.write(remove)
        self.changed += changed

    async def claim(self, projects: Collection[NormalizedName]) -> None:
        await self._store.db.write(self._claim, projects)

    async def _read_known(self, projects: list[NormalizedName]) -> list[Known]:
        def read(connection: Connection) -> list[Known]:
            rows = hosted.files_of(connection, self._index, projects)
            known = followed.pages_of(connection, self._index, projects)
            floors = pages.floors(connection, self._source, projects)
            return [Known(rows[each], known.get(each), floors.get(each)) for each in projects]

        return await self._store.db.read(read)

    async def _read_held(self, groups: list[list[File]]) -> list[dict[str, int]]:
        digests = {file.sha256 for files in groups for file in files if file.sha256}
        return [await self._store.db.read(holdings.sizes, digests)] * len(groups)

    async def _put_blobs(self, updates: list[Update]) -> list[list[Distribution]]:
        def put() -> list[list[Distribution]]:
            described = [prepare(self._index, u.page.project, u.obtained) for u in updates]
            new = (item for update in updates for item in update.obtained if item.written)
            self._store.blobs.put({item.digests["sha256"]: item.path for item in new})
            return described

        return await asyncio.to_thread(put)

    async def _write(self, group: list[tuple[Update, list[Distribution]]]) -> list[bool]:
        def write(connection: Connection) -> tuple[set[NormalizedName], int]:
            serials = {update.page.project: update.serial for update, _ in group}
            stale = pages.raise_floors(connection, self._source, serials)
            current = [each for each in group if each[0].page.project not in stale]
            updates = [update for update, _ in current]
            if added := [new for _, described in current for new in described]:
                add_files(connection, self._store.blobs, ACTOR, *added)
            if taken := {i.digests["sha256"] for u in updates for i in u.obtained if not i.written}:
                # Seeded files wait as cached rows under the follower's name.
                cached_files.forget(
                    connection, holdings.cached_blobs(connection, self._index, taken)
                )
            changed = sum(self._apply(connection, update) for update in updates)
            # A public name that was let go is needed again for the files that come back.
            held = [u.page.project for u in updates if u.offered or not u.page.is_public]
            self._claim(connection, held)
            followed.save_pages(connection, *(update.page for update in updates))
            return stale, changed

        stale, changed = await self._store.db.write(write)
        self.changed += changed
        return [update.page.project not in stale for update, _ in group]

    def _claim(self, connection: Connection, projects: Collection[NormalizedName]) -> None:
        index = self._index
        new = sorted(set(projects) - hosted.owned_among(connection, index, projects))
        if new:
            hosted.own_all(connection, {(index, project): "" for project in new})
            journal.append(
                connection, ACTOR, (journal.Entry(index, p, None, "create") for p in new)
            )
            events.append(connection, ACTOR, (NewEvent("claim_name", index, None, p) for p in new))

    def _apply(self, connection: Connection, update: Update) -> int:
        """Carry over provenance, deletions, restorations and yanks."""
        project = update.page.project
        if update.documents:
            for row in hosted.files(connection, self._index, project, *update.documents):
                origin = provenance.upload_origin(row.sha256, row.upload_time)
                body = update.documents[row.filename]
                provenance.save(connection, project, row.filename, origin, body)
        if update.offered is None:
            return 0
        listed = {file.filename: file for file in update.offered}
        wanted = []
        for row in hosted.files(connection, self._index, project):
            file = listed.get(row.filename)
            if file is None or not is_stored(row, file):
                wanted.append((row, row._replace(deleted_at=row.deleted_at or time.time())))
            else:
                wanted.append((row, row._replace(deleted_at=None, yanked=yank_reason(file))))
        return lifecycle.apply_states(connection, ACTOR, wanted)

"""Making one of a follower's projects the same as its origin's."""

import asyncio
import time
from contextlib import ExitStack, aclosing, suppress
from functools import partial

from sqlalchemy import Connection

from config.errors import WheelgateError
from overlay import lifecycle
from overlay.distributions import Distribution, describe
from overlay.publishing import host
from protocol.archives import read_metadata
from protocol.batches import batches
from protocol.cpu import BYTES_PER_FILE, compute
from protocol.errors import DiskFull, Invalid
from protocol.model import QUARANTINED, File, Page
from protocol.names import Name, printable
from protocol.simple_parse import parse_page
from protocol.times import iso
from store import eviction, followed, hosted, journal, pages, references
from store.followed import FollowedPage, Setback, Signatures
from store.hosted import HostedFile
from store.scratch import Digests, Partial
from store.store import Store
from upstream.download import Download
from upstream.mirrors import Validators, Verdict
from upstream.origin import Origin

ACTOR = "mirror sync"
REMOVED = 0.0
"""As `missing_since`: the changelog says that the project is gone, so a 404 needs no grace."""
DOWNLOADS = 12
FILES_PER_COMMIT = 32


def _yank_reason(file: File) -> str | None:
    return None if not file.yanked else "" if file.yanked is True else printable(file.yanked)


def _is_held(row: HostedFile | None, file: File) -> bool:
    return row is not None and file.sha256 in (None, row.sha256)


class Copier:
    """Compares a whole page with what is held, so doing it twice changes nothing."""

    def __init__(self, index: str, store: Store, origin: Origin, grace: float) -> None:
        self.added = self.changed = 0
        self._index = index
        self._store = store
        self._origin = origin
        self._source = origin.pages.source
        self._grace = grace
        self._downloads = asyncio.Semaphore(DOWNLOADS)

    async def copy(self, project: Name, wanted: Setback, conditional: bool) -> Setback | None:
        """`wanted` has the serial to reach. Returns why it is not up to date, if it is not."""
        rows, known, floor = await self._store.db.read(self._read, project)
        if floor is not None and wanted.serial:
            floor = max(floor, wanted.serial)
        # An unchanged page proves nothing when the changelog has said that it changed.
        etag = known.etag if known and conditional else None
        parse = partial(self._parse, project)
        outcome = await self._origin.pages.fetch(
            project, parse, floor, Validators(self._source, etag)
        )
        if outcome is Verdict.UNCHANGED:
            return None
        if outcome is Verdict.MISSING:
            return await self._missing(project, wanted)
        if outcome is Verdict.STALE or (outcome.serial or 2**63) < (wanted.serial or 0):
            return Setback("the origin's page is stale", wanted.serial)
        page = outcome.value
        offered = [] if page.status == QUARANTINED else page.files
        held = {row.filename: row for row in rows if not row.purged}
        lacking = [file for file in offered if not _is_held(held.get(file.filename), file)]
        problems: list[str] = []
        for batch in batches(lacking, FILES_PER_COMMIT):
            problems += await self._add(project, batch)
        signatures = await self._signatures(project)
        etag = None if problems else outcome.validators.etag
        settle = partial(
            self._settle, project=project, offered=offered, etag=etag, signed=signatures
        )
        if not await self._store.db.write(settle, outcome.serial):
            return Setback("the origin's page is stale", wanted.serial)
        if replaced := [held[f.filename].sha256 for f in lacking if f.filename in held]:
            await self._store.db.write_cache(references.release, self._store.blobs, replaced)
        return Setback("; ".join(problems[:5]), wanted.serial) if problems else None

    async def drop(self, project: Name, release: bool = False) -> None:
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
        self, connection: Connection, project: Name
    ) -> tuple[list[HostedFile], FollowedPage | None, int | None]:
        return (
            hosted.files(connection, self._index, project),
            followed.page(connection, self._index, project),
            pages.floor(connection, self._source, project),
        )

    async def _parse(self, project: Name, body: bytes, url: str) -> tuple[Page, int | None]:
        parse = partial(parse_page, body, url, project, self._index)
        page = await compute(len(body) / BYTES_PER_FILE, parse)
        return page, page.serial

    async def _missing(self, project: Name, wanted: Setback) -> Setback | None:
        since = wanted.missing_since if wanted.missing_since is not None else time.time()
        if time.time() - since < self._grace:
            return Setback("the origin has no such project", wanted.serial, since)
        await self.drop(project, release=since == REMOVED)
        return None

    async def _signatures(self, project: Name) -> Signatures | None:
        """They fit our pages only under the same index name, which is in every link."""
        state = self._origin.state
        return (
            await self._origin.signatures(project) if state and state.name == self._index else None
        )

    async def _add(self, project: Name, files: list[File]) -> list[str]:
        """Returns the problems. A file that fails holds back no other."""
        problems = []

        async def fetch(file: File, written: Partial) -> Distribution | None:
            try:
                async with self._downloads:
                    return await self._fetch(project, file, written)
            except WheelgateError as error:
                problems.append(f"{file.filename}: {error}")
                return None

        def commit(connection: Connection, fetched: list[Distribution]) -> None:
            host(connection, self._store.blobs, ACTOR, *fetched)

        with ExitStack() as stack:
            work = [fetch(file, stack.enter_context(self._store.scratch.new())) for file in files]
            fetched = [each for each in await asyncio.gather(*work) if each]
            await self._store.db.write(commit, fetched)
        self.added += len(fetched)
        return problems

    async def _fetch(self, project: Name, file: File, written: Partial) -> Distribution:
        if not await eviction.make_room(self._store, file.size or 0):
            raise DiskFull("the disk is too full")
        download = Download(self._origin.client, file.filename, file.url, file.hashes, file.size)
        async with aclosing(download.chunks()) as chunks:
            async for chunk in chunks:
                await written.write(chunk)
        return await asyncio.to_thread(self._keep, project, file, written, download.digests)

    def _keep(self, project: Name, file: File, written: Partial, digests: Digests) -> Distribution:
        metadata = None
        # A mirror copies what its origin lists, even a file that an upload would be refused for.
        with suppress(Invalid), written.path.open("rb") as archive:
            metadata = read_metadata(archive, file.filename)
        described = describe(written.path, digests, self._index, project, file.filename, metadata)
        self._store.blobs.put(written.path, described.row.sha256)
        row = described.row._replace(
            upload_time=file.upload_time or iso(time.time()),
            requires_python=file.requires_python and printable(file.requires_python),
            yanked=_yank_reason(file),
        )
        return described._replace(row=row)

    def _settle(
        self,
        connection: Connection,
        serial: int | None,
        *,
        project: Name,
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
            if file is None or not _is_held(row, file):
                wanted.append((row, row._replace(deleted_at=row.deleted_at or time.time())))
            elif not row.purged:
                wanted.append((row, row._replace(deleted_at=None, yanked=_yank_reason(file))))
        self.changed += lifecycle.conform(connection, ACTOR, wanted)
        if not hosted.owns(connection, self._index, project):
            hosted.own(connection, self._index, project, None)
            journal.append(connection, ACTOR, [journal.Entry(self._index, project, None, "create")])
        signatures = (signed.key, signed.under_index, signed.at_root) if signed else ()
        followed.save_page(connection, FollowedPage(self._index, project, etag, *signatures))
        return True

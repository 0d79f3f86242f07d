"""The import of another server's index into a hosted index."""

import asyncio
import time
from collections.abc import Collection
from contextlib import aclosing, nullcontext
from functools import partial

from msgspec import field
from msgspec.structs import replace
from sqlalchemy import Connection
from yarl import URL

from wheelgate.auth.principals import OPERATOR, Principal
from wheelgate.config.indexes import CachedSettings
from wheelgate.config.settings import Settings
from wheelgate.core.actors import Actor
from wheelgate.core.errors import Invalid, TooLarge, UpstreamError
from wheelgate.core.grants import Action
from wheelgate.core.model import File
from wheelgate.core.names import NameSet, NormalizedName, printable
from wheelgate.core.times import iso
from wheelgate.core.units import MIB, Size
from wheelgate.hosted.distributions import Distribution
from wheelgate.hosted.quotas import quota_of
from wheelgate.overlay.registry import Indexes
from wheelgate.services.imports import intake
from wheelgate.services.imports.intake import LeftOut, Report
from wheelgate.services.imports.public_names import PublicNames, shared_file
from wheelgate.services.imports.records import FileRecord
from wheelgate.services.imports.source import Source, open_source
from wheelgate.store.blobs.copying import Progress, for_each
from wheelgate.store.blobs.temp_files import TempFile
from wheelgate.store.db.group_commit import GroupCommit
from wheelgate.store.store import Store
from wheelgate.store.tables import hosted
from wheelgate.store.tables.hosted import HostedFile
from wheelgate.upstream.files.download import Download
from wheelgate.upstream.http.client import Client, without_credentials

AT_ONCE = 16
UNCOMMITTED = 128
"""Downloads go on while earlier files wait for the disk, so that many share a commit."""


class RemoteReport(Report):
    """The outcome of an import from a server, with a comparison of both sides."""

    there: int = 0
    """The wheels and sdists of the source's own projects."""
    here: int = 0
    differences: list[LeftOut] = field(default_factory=list)


def _checked_url(text: str) -> str:
    """Without its credentials. No error repeats it."""
    try:
        url = URL(text)
        if url.scheme in ("http", "https") and url.host and not (url.query or url.fragment):
            return without_credentials(text)
    except ValueError:
        pass
    raise Invalid(
        "The URL must be http or https, with no query; percent-encode any password that it holds"
    )


async def import_remote(
    settings: Settings,
    store: Store,
    indexes: Indexes,
    principal: Principal,
    index: str,
    remote: CachedSettings,
    progress: Progress,
    *,
    own: Collection[str] = (),
    may_ask: bool = False,
) -> RemoteReport:
    """`remote` has the URL and the credentials. `own` has names and globs that are not public."""
    principal.require(Action.ADMIN, None)  # It makes this machine ask any address.
    actor = intake.ACTOR if principal is OPERATOR else principal.actor
    report = RemoteReport(intake.hosted_target(settings, index))
    url = _checked_url(remote.urls[0])
    client = Client("import", remote, settings.ca_file, settings.offline)
    try:
        source = await open_source(client, url)
        names = await source.projects()
        if source.is_mirror:
            raise Invalid("That index is a mirror; make it the upstream of a cached index instead")
        if not names:
            raise Invalid("That URL lists no projects; give the one that pip is given")
        public = PublicNames(indexes, may_ask)
        limit, quota = settings.max_upload_size, quota_of(settings.graph, report.index)
        importer = _RemoteImporter(store, actor, source, public, limit, report, quota)
        await importer.run(names, NameSet(own), progress)
    finally:
        await client.close()
    report.sort()
    report.differences.sort()
    return report


class _RemoteImporter:
    def __init__(
        self,
        store: Store,
        actor: Actor,
        source: Source,
        public: PublicNames,
        limit: int,
        report: RemoteReport,
        quota: Size | None,
    ) -> None:
        self._store = store
        self._actor = actor
        self._source = source
        self._public = public
        self._limit = limit
        self._report = report
        self._commits = GroupCommit(partial(intake.commit, store, actor=actor, quota=quota))
        self._slots = asyncio.Semaphore(AT_ONCE)
        self._large = asyncio.Semaphore(AT_ONCE)
        self._listed: dict[NormalizedName, list[File]] = {}
        self._unread: set[NormalizedName] = set()
        self._wanted: list[tuple[NormalizedName, File]] = []

    async def run(self, names: list[NormalizedName], own: NameSet, progress: Progress) -> None:
        db, index = self._store.db, self._report.index
        owned = {name for name, _ in (await db.read(hosted.catalogs, [index]))[1][index]}
        doubtful = {name for name in names if name not in own and name not in owned}
        await self._public.learn(doubtful)

        async def read(project: NormalizedName) -> None:
            try:
                files = await self._own_files(project, project in doubtful)
            except (UpstreamError, Invalid) as error:
                self._report.refuse(project, error)
                self._unread.add(project)
            else:
                await self._plan(project, files)

        await for_each(names, read, AT_ONCE, progress)
        await for_each(self._wanted, self._bring, UNCOMMITTED, progress)
        await db.read(self._compare)

    async def _own_files(self, project: NormalizedName, is_doubtful: bool) -> list[File]:
        """Raises Invalid for a project that is, or may be, public."""
        advice = "--own makes it private"
        if (public := await self._public.public_files(project)) is None:
            raise Invalid(f"a public project has that name; --ask compares their files, {advice}")
        if (files := await self._source.files(project)) is None:
            self._report.skip(project, "the source sends clients to another index for it")
            return []
        if file := shared_file(files, public):
            raise Invalid(f"it is a public project, with the same {file.filename}; {advice}")
        if is_doubtful and any(map(self._source.links_to_pypi, files)):
            raise Invalid(f"it is a public project, whose files are on another host; {advice}")
        return files

    async def _plan(self, project: NormalizedName, files: list[File]) -> None:
        db, report = self._store.db, self._report
        rows = {row.filename: row for row in await db.read(hosted.files, report.index, project)}
        listed, yanks = self._listed.setdefault(project, []), {}
        for file in files:
            if not intake.is_distribution(file.filename):
                report.skip(file.filename, "not a wheel or an sdist")
                continue
            listed.append(replace(file, url=""))
            if (row := rows.get(file.filename)) is None:
                self._wanted.append((project, file))
            elif row.deleted_at is None and not _has_other_bytes(row, file):
                report.present += 1
                if file.yanked and row.yanked is None:
                    yanks[file.filename] = _yank_of(file) or ""

        def yank(connection: Connection) -> None:
            now = hosted.files(connection, report.index, project, *yanks)
            intake.yank(connection, self._actor, {row: yanks[row.filename] for row in now})

        if yanks:
            await db.write(yank)

    async def _bring(self, wanted: tuple[NormalizedName, File]) -> None:
        try:
            self._report.count(wanted[1].filename, await self._download(*wanted))
        except (UpstreamError, Invalid, TooLarge) as error:
            self._report.refuse(wanted[1].filename, error)

    async def _download(self, project: NormalizedName, file: File) -> intake.Outcome:
        if (file.size or 0) > self._limit:
            raise intake.too_large(self._limit)
        # Only small files may pile up on the disk while they wait.
        async with nullcontext() if file.size and file.size <= MIB else self._large:
            with self._store.temp_dir.new() as written:
                async with self._slots:
                    new = await self._fetch(project, file, written)
                return await self._commits.submit(new)

    async def _fetch(self, project: NormalizedName, file: File, written: TempFile) -> Distribution:
        await intake.require_room(self._store, file.size or 0, file.filename)

        async def new_link() -> str | None:
            """A signed link may have expired while earlier files were copied."""
            files = await self._source.files(project) or ()
            return next((each.url for each in files if each.filename == file.filename), None)

        download = Download(
            self._source.client, file.filename, file.url, file.hashes, file.size, new_link=new_link
        )
        async with aclosing(download.chunks()) as chunks:
            async for chunk in chunks:
                if download.digests.size > self._limit:
                    raise intake.too_large(self._limit)
                await written.write(chunk)
        now = iso(time.time())
        uploaded = file.upload_time or min(await self._source.modified_at(file) or now, now)
        recorded = FileRecord(uploaded, _yank_of(file), None, file.requires_python)
        return await asyncio.to_thread(
            intake.checked,
            *(written.path, download.digests, self._report.index, project, file.filename),
            recorded,
        )

    def _compare(self, connection: Connection) -> None:
        """What the source listed, against what the database now has."""
        report = self._report
        here = {(row.project, row.filename): row for row in hosted.listed(connection, report.index)}
        report.here = len(here)
        for project, files in self._listed.items():
            report.there += len(files)
            for file in files:
                if how := _difference(here.pop((project, file.filename), None), file):
                    report.differences.append(LeftOut(printable(file.filename), how))
        report.differences += (
            LeftOut(filename, "only here") for name, filename in here if name not in self._unread
        )


def _yank_of(file: File) -> str | None:
    return None if not file.yanked else "" if file.yanked is True else file.yanked


def _has_other_bytes(row: HostedFile, file: File) -> bool:
    if "sha256" in file.hashes:
        return file.hashes["sha256"] != row.sha256
    return file.size not in (None, row.size)


def _difference(row: HostedFile | None, file: File) -> str | None:
    if row is None:
        return "only at the source"
    if _has_other_bytes(row, file):
        return "other bytes here"
    if bool(file.yanked) != (row.yanked is not None):
        return "yanked only at the source" if file.yanked else "yanked only here"
    return None

"""The import of a directory of distributions into a hosted index."""

import asyncio
import os
import time
from pathlib import Path

from msgspec import Struct, field
from sqlalchemy import Connection

from wheelgate.config.settings import Settings
from wheelgate.core.actors import Actor
from wheelgate.core.errors import Conflict, DiskFull, Invalid, NotFound, TooLarge, WheelgateError
from wheelgate.core.names import NormalizedName, file_type, fold, possible_projects, printable
from wheelgate.core.times import iso
from wheelgate.core.units import Size
from wheelgate.formats.archives import read_metadata
from wheelgate.formats.core_metadata import parse_fields
from wheelgate.hosted import lifecycle
from wheelgate.hosted.upload import publish
from wheelgate.services.maintenance.import_records import FileRecord, is_record, read_record
from wheelgate.store.blobs import eviction
from wheelgate.store.blobs.copying import Progress, copy_and_hash, file_errors, for_each, refuse_url
from wheelgate.store.blobs.temp_files import Digests, TempFile
from wheelgate.store.store import Store
from wheelgate.store.tables import hosted

ACTOR = Actor("import")
AT_ONCE = 4


class LeftOut(Struct, order=True):
    """A file that was not imported, and why."""

    path: str
    reason: str


class Report(Struct):
    """The outcome of an import."""

    index: str
    added: int = 0
    present: int = 0
    skipped: list[LeftOut] = field(default_factory=list)
    """What is not a wheel or an sdist."""
    refused: list[LeftOut] = field(default_factory=list)


async def import_directory(
    settings: Settings, store: Store, index: str, folder: Path, progress: Progress
) -> Report:
    refuse_url(index, "the name of a hosted index")
    refuse_url(folder, "a directory on this machine that holds the files")
    if index not in settings.index:
        raise NotFound(f"There is no index named {index[:64]!r}")
    target = settings.graph.upload_target(index)
    if target is None:
        raise Invalid(f"{index} is not a hosted index, and has none as a layer")
    importer = _DirectoryImporter(store, folder, settings.max_upload_size, Report(target))
    await for_each(await asyncio.to_thread(importer.scan), importer.import_files, AT_ONCE, progress)
    importer.report.skipped.sort()
    importer.report.refused.sort()
    return importer.report


class _DirectoryImporter:
    def __init__(self, store: Store, folder: Path, limit: int, report: Report) -> None:
        self.report = report
        self._store = store
        self._folder = folder
        self._limit = limit
        self._recorded: dict[str, FileRecord] = {}

    def _note(self, where: list[LeftOut], path: Path, reason: object) -> None:
        where.append(
            LeftOut(printable(str(path.relative_to(self._folder))), printable(str(reason)))
        )

    def scan(self) -> list[list[Path]]:
        """The distributions, with those of one name together, so that the same one always wins."""
        if not self._folder.is_dir():
            raise NotFound(f"{self._folder} is not a directory")
        found: dict[str, list[Path]] = {}

        def unreadable(error: OSError) -> None:
            self._note(self.report.refused, Path(error.filename), error.strerror)

        for parent, folders, names in os.walk(self._folder, onerror=unreadable):
            folders.sort()
            for path in (Path(parent, name) for name in (*folders, *sorted(names))):
                if path.is_dir():
                    if path.is_symlink():
                        self._note(self.report.skipped, path, "a link to a directory")
                elif self._is_distribution(path):
                    found.setdefault(fold(path.name), []).append(path)
        return list(found.values())

    def _is_distribution(self, path: Path) -> bool:
        is_archive = file_type(path.name) in ("wheel", "sdist")
        if not path.is_file():
            where = self.report.refused if is_archive else self.report.skipped
            self._note(where, path, "not a regular file")
        elif is_archive and not path.name.endswith(".doc.zip"):
            return True
        elif is_record(path):
            try:
                self._recorded |= read_record(path)
            except WheelgateError as error:
                self._note(self.report.skipped, path, error)
        else:
            self._note(self.report.skipped, path, "not a wheel or an sdist")
        return False

    async def import_files(self, paths: list[Path]) -> None:
        for path in paths:
            try:
                is_new = await self._import_file(path)
            except (Invalid, Conflict, TooLarge) as error:
                self._note(self.report.refused, path, error)
            else:
                self.report.added += is_new
                self.report.present += not is_new

    async def _import_file(self, path: Path) -> bool:
        store, index = self._store, self.report.index
        by_path = self._recorded.get(path.relative_to(self._folder).as_posix())
        recorded = by_path or self._recorded.get(path.name, FileRecord())
        # A copy, since the store would otherwise share its bytes with a file that may change.
        with store.temp_dir.new() as temp_file:
            digests, modified = await self._copy(path, temp_file)
            if recorded.sha256 not in (None, digests["sha256"]):
                raise Invalid("it does not have the hash that was recorded for it")
            project = await asyncio.to_thread(_project_of, temp_file.path, path.name)
            for row in await store.db.read(hosted.files, index, project, path.name):
                if row.deleted_at is not None:
                    raise Conflict(f"it was deleted from {index}")
            is_new = await publish(
                *(store, ACTOR, index, project, path.name, temp_file.path, digests),
                requires_python=recorded.requires_python,
                upload_time=recorded.upload_time or iso(min(modified, time.time())),
            )

        def yank(connection: Connection, reason: str) -> None:
            rows = hosted.files(connection, index, project, path.name)
            lifecycle.change_hosted(connection, ACTOR, rows, "yank", printable(reason))

        if recorded.yanked is not None:
            await store.db.write(yank, recorded.yanked)
        return is_new

    async def _copy(self, path: Path, temp_file: TempFile) -> tuple[Digests, float]:
        """Also returns when the file was last modified."""
        try:
            with path.open("rb", buffering=0) as file:
                status = os.fstat(file.fileno())
                if status.st_size > self._limit:
                    raise TooLarge(f"it is larger than max_upload_size ({Size(self._limit)})")
                if not await eviction.make_room(self._store, status.st_size):
                    raise DiskFull(
                        f"There is no room for {path}; free some disk and run this again"
                    )
                digests = await asyncio.to_thread(
                    copy_and_hash, file.read, temp_file.append, Digests()
                )
                return digests, status.st_mtime
        except OSError as error:
            raise Invalid(f"it cannot be read: {error.strerror}") from error


def _project_of(path: Path, filename: str) -> NormalizedName:
    """An old sdist's filename can be read in several ways, and its metadata says which."""
    candidates = possible_projects(filename)
    if not candidates:
        raise Invalid("its name does not give a project and a version")
    if len(candidates) > 1:
        with file_errors("read", path), path.open("rb") as archive:
            claimed = fold(parse_fields(read_metadata(archive, filename) or b"").get("name", ""))
        if claimed in candidates:
            return NormalizedName(claimed)
    return candidates[0]

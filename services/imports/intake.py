"""What every import into a hosted index shares: checking files, and committing many at once."""

import asyncio
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, field
from sqlalchemy import Connection

from wheelgate.config.settings import Settings
from wheelgate.core.actors import Actor
from wheelgate.core.errors import Conflict, DiskFull, Invalid, StorageError, TooLarge
from wheelgate.core.names import NormalizedName, file_type, fold, possible_projects, printable
from wheelgate.core.units import Size
from wheelgate.formats.archives import read_metadata
from wheelgate.formats.core_metadata import parse_fields
from wheelgate.formats.installable import check_requires_python
from wheelgate.hosted import lifecycle
from wheelgate.hosted.distributions import Distribution, inspect
from wheelgate.hosted.quotas import past_quota
from wheelgate.hosted.upload import add_files, admit
from wheelgate.services.imports.records import FileRecord
from wheelgate.store.blobs import eviction, references
from wheelgate.store.blobs.copying import file_errors, refuse_url
from wheelgate.store.blobs.disk import Blobs
from wheelgate.store.blobs.temp_files import Digests
from wheelgate.store.store import Store
from wheelgate.store.tables import hosted, imported
from wheelgate.store.tables.hosted import HostedFile

ACTOR = Actor("import")
Outcome = bool | Conflict
"""Whether a file is new, or why it cannot be added."""


class LeftOut(Struct, order=True):
    """A file or project that was not imported, and why."""

    path: str
    reason: str


class Report(Struct):
    """The outcome of an import."""

    index: str
    added: int = 0
    present: int = 0
    skipped: list[LeftOut] = field(default_factory=list)
    """What is not this import's to bring, such as a file that is no wheel or sdist."""
    refused: list[LeftOut] = field(default_factory=list)

    def skip(self, path: object, reason: object) -> None:
        self.skipped.append(LeftOut(printable(str(path)), printable(str(reason))))

    def refuse(self, path: object, reason: object) -> None:
        self.refused.append(LeftOut(printable(str(path)), printable(str(reason))))

    def count(self, path: object, outcome: Outcome) -> None:
        if isinstance(outcome, Conflict):
            self.refuse(path, outcome)
        else:
            self.added += outcome
            self.present += not outcome

    def sort(self) -> None:
        self.skipped.sort()
        self.refused.sort()


def hosted_target(settings: Settings, index: str) -> str:
    refuse_url(index, "the name of a hosted index")
    if (target := settings.graph.upload_target(index)) is None:
        raise Invalid(f"{index} is not a hosted index, and has none as a layer")
    return target


def is_distribution(filename: str) -> bool:
    return file_type(filename) in ("wheel", "sdist") and not filename.endswith(".doc.zip")


def too_large(limit: int) -> TooLarge:
    return TooLarge(f"it is larger than max_upload_size ({Size(limit)})")


async def require_room(store: Store, size: int, what: object) -> None:
    if not await eviction.make_room(store, size):
        raise DiskFull(f"There is no room for {what}; free some disk and run this again")


def project_of(path: Path, filename: str) -> NormalizedName:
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


def checked(
    path: Path,
    digests: Digests,
    index: str,
    project: NormalizedName,
    filename: str,
    recorded: FileRecord,
    body: bytes | None = None,
) -> Distribution:
    """The file, after the checks of an upload, with what was recorded of it. Blocks."""
    if recorded.sha256 not in (None, digests["sha256"]):
        raise Invalid("it does not have the hash that was recorded for it")
    new = inspect(path, digests, index, project, filename, body=body)
    if recorded.requires_python and not new.row.requires_python:
        check_requires_python(recorded.requires_python)
    row = new.row._replace(
        upload_time=recorded.upload_time,
        requires_python=new.row.requires_python or recorded.requires_python,
        yanked=recorded.yanked and printable(recorded.yanked),
    )
    return new._replace(row=row)


async def commit(
    store: Store, files: list[Distribution], actor: Actor = ACTOR, quota: Size | None = None
) -> list[Outcome]:
    """Sync the blobs of one index's files together, then write their rows in one transaction."""
    if not files:
        return []
    await asyncio.to_thread(store.blobs.put, {new.row.sha256: new.path for new in files})
    outcomes = await store.db.write(_write, store.blobs, actor, files, quota)
    pairs = zip(files, outcomes, strict=True)
    if unused := [new.row.sha256 for new, outcome in pairs if isinstance(outcome, Conflict)]:
        with suppress(StorageError):  # Then `check --repair` removes them.
            await store.db.write_nondurable(references.release, store.blobs, unused)
    return outcomes


def _write(
    connection: Connection,
    blobs: Blobs,
    actor: Actor,
    files: list[Distribution],
    quota: Size | None,
) -> list[Outcome]:
    known = imported.namesakes(connection, files[0].row.index_name, (new.row for new in files))
    outcomes: list[Outcome] = []
    added, metadata, yanks = [], {}, {}
    held = 0 if quota is None else hosted.stored_size(connection, files[0].row.index_name)
    for new in files:
        key = new.row.project, new.row.identity
        try:
            if (old := known.get(key)) and old.deleted_at is not None:
                raise Conflict(f"it was deleted from {old.index_name}")
            row = admit(new.row._replace(yanked=None), [old] if old else [])
            if row and quota is not None and held + row.size > quota:
                raise Conflict(past_quota(row.index_name, quota, held + row.size - quota))
        except Conflict as conflict:
            outcomes.append(conflict)
            continue
        outcomes.append(row is not None)
        if row:
            known[key] = row
            held += row.size
            added.append(new._replace(row=row))
        elif new.metadata and new.row.metadata_sha256:  # The same bytes again repair damage.
            metadata[new.row.metadata_sha256] = new.metadata
        if new.row.yanked is not None:
            yanks[known[key]] = new.row.yanked
    if added:
        add_files(connection, blobs, actor, *added)
    hosted.save_metadata(connection, metadata)
    yank(connection, actor, yanks)
    return outcomes


def yank(connection: Connection, actor: Actor, reasons: dict[HostedFile, str]) -> None:
    """The rows must have been read in this transaction."""
    for row, reason in reasons.items():
        lifecycle.change_hosted(connection, actor, [row], "yank", printable(reason))

"""Adding a file to a hosted index."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection

from wheelgate.core.actors import Actor
from wheelgate.core.errors import Conflict, StorageError, TooLarge
from wheelgate.core.names import NormalizedName
from wheelgate.core.times import iso
from wheelgate.core.units import KIB, Size
from wheelgate.formats.installable import check_requires_python
from wheelgate.hosted.distributions import Distribution, NotQuick, inspect
from wheelgate.hosted.quotas import require_within
from wheelgate.store.blobs import references
from wheelgate.store.blobs.disk import Blobs
from wheelgate.store.blobs.temp_files import Digests
from wheelgate.store.db.database import Database
from wheelgate.store.store import Store
from wheelgate.store.tables import events, hosted, journal, provenance, summaries
from wheelgate.store.tables.events import NewEvent
from wheelgate.store.tables.hosted import HostedFile

GROUPED_SIZE = 512 * KIB
"""Wheels up to this size share a commit. Other files could keep a group waiting, so go alone."""


def check_new_file(connection: Connection, row: HostedFile) -> HostedFile | None:
    """The row to save for a new file, or None when it is already listed."""
    return admit(row, hosted.with_same_identity(connection, row))


def admit(row: HostedFile, namesakes: Iterable[HostedFile]) -> HostedFile | None:
    """As `check_new_file`, given the rows that have its identity."""
    for old in namesakes:
        if old.purged:
            raise Conflict(f"{old.filename} was deleted for good; use a new version")
        if (old.filename, old.sha256) != (row.filename, row.sha256):
            how = "with other content" if old.filename == row.filename else "under that spelling"
            raise Conflict(f"File already exists: {old.filename}, {how}; use a new version")
        return None if old.deleted_at is None else old._replace(deleted_at=None)
    return row


def add_files(
    connection: Connection,
    blobs: Blobs,
    actor: Actor,
    *added: Distribution,
    through: str | None = None,
) -> None:
    """Write these files' rows, each with its journal row and its event."""
    rows, metadata = [new.row for new in added], {}
    for new in added:
        references.ensure(blobs, new.path, new.row.sha256)
        if new.provenance:
            origin = provenance.upload_origin(new.row.sha256, new.row.upload_time)
            provenance.save(connection, new.row.project, new.row.filename, origin, new.provenance)
        if new.metadata and new.row.metadata_sha256:
            metadata[new.row.metadata_sha256] = new.metadata
    hosted.save_metadata(connection, metadata)
    hosted.own_all(connection, {(row.index_name, row.project): "" for row in rows})
    described = sorted(
        (new for new in added if new.summary), key=lambda n: summaries.rank(n.row.version)
    )
    for key, new in {(new.row.index_name, new.row.project): new for new in described}.items():
        summaries.note(connection, *key, new.row.version, new.summary, is_hosted=True)
    hosted.save(connection, *rows)
    journal.append(connection, actor, (row.entry("add file") for row in rows))
    events.append(connection, actor, (_event(row, through) for row in rows))


def _event(row: HostedFile, through: str | None) -> NewEvent:
    details = {"files": [row.filename], "sha256": row.sha256}
    return NewEvent(
        "upload", row.index_name, through, row.project, row.version or None, details=details
    )


class _Sender(NamedTuple):
    actor: Actor
    through: str | None
    quota: Size | None


class _Upload(NamedTuple):
    blobs: Blobs
    sender: _Sender
    inspect: Callable[[], Distribution]


async def _store(db: Database, uploads: list[_Upload]) -> list[bool]:
    """Check the files, sync their blobs, then commit their rows. Gives whether each is new."""
    blobs = uploads[0].blobs

    def prepare() -> list[tuple[_Sender, Distribution]]:
        checked = [(upload.sender, upload.inspect()) for upload in uploads]
        blobs.put({new.row.sha256: new.path for _, new in checked})
        return checked

    return await db.write(_commit, blobs, await asyncio.to_thread(prepare))


def _commit(
    connection: Connection, blobs: Blobs, checked: list[tuple[_Sender, Distribution]]
) -> list[bool]:
    """The outcome is that of committing each actor's file in turn."""
    now, sender = iso(time.time()), checked[0][0]
    unwritten: dict[tuple[str, str, str], Distribution] = {}
    are_new = []
    for uploader, new in checked:
        row = new.row._replace(upload_time=new.row.upload_time or now)
        key = row.index_name, row.project, row.identity
        if key in unwritten or uploader != sender:
            _add(connection, blobs, sender, list(unwritten.values()))
            unwritten, sender = {}, uploader
        if admitted := check_new_file(connection, row):
            # A file that comes back has its first upload's attestations, as do its promoted copies.
            attested = new.provenance if admitted is row else None
            unwritten[key] = new._replace(row=admitted, provenance=attested)
        elif new.metadata and row.metadata_sha256:  # The same bytes again repair what is damaged.
            hosted.save_metadata(connection, {row.metadata_sha256: new.metadata})
        are_new.append(admitted is not None)
    if unwritten:
        _add(connection, blobs, sender, list(unwritten.values()))
    return are_new


def _add(connection: Connection, blobs: Blobs, sender: _Sender, files: list[Distribution]) -> None:
    add_files(connection, blobs, sender.actor, *files, through=sender.through)
    if sender.quota is not None:
        for index in {new.row.index_name for new in files}:
            require_within(connection, index, sender.quota)


async def publish(
    store: Store,
    actor: Actor,
    index: str,
    project: NormalizedName,
    filename: str,
    path: Path,
    digests: Digests,
    *,
    requires_python: str | None = None,
    upload_time: str | None = None,
    through: str | None = None,
    attestations: bytes = b"",
    quota: Size | None = None,
) -> bool:
    """Whether the file is new. Either way it is on disk and listed when this returns.

    `requires_python` is used for a file whose metadata does not say. `through` is the index
    that was asked.
    """

    def check(only_if_quick: bool) -> Distribution:
        check_requires_python(requires_python)
        new = inspect(path, digests, index, project, filename, only_if_quick=only_if_quick)
        row = new.row._replace(
            upload_time=upload_time, requires_python=new.row.requires_python or requires_python
        )
        return new._replace(row=row, provenance=document)

    document = None
    if attestations:
        from wheelgate.formats.attestations import provenance_of_upload  # Loads X.509.

        subject = filename, digests["sha256"]
        document = await asyncio.to_thread(provenance_of_upload, attestations, *subject)

    sender = _Sender(actor, through, quota)
    try:
        if filename.endswith(".whl") and digests.size <= GROUPED_SIZE:
            with suppress(NotQuick):
                quick = _Upload(store.blobs, sender, partial(check, only_if_quick=True))
                return await store.db.grouped(_store, quick)
        alone = _Upload(store.blobs, sender, partial(check, only_if_quick=False))
        return (await _store(store.db, [alone]))[0]
    except (Conflict, TooLarge):
        with suppress(StorageError):  # The refusal is what the uploader needs to hear of.
            await store.db.write_nondurable(references.release, store.blobs, [digests["sha256"]])
        raise

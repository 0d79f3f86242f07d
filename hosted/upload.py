"""Adding a file to a hosted index."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection

from wheelgate.core.errors import Conflict, StorageError
from wheelgate.core.names import NormalizedName
from wheelgate.core.times import iso
from wheelgate.formats.installable import check_requires_python
from wheelgate.hosted.distributions import Distribution, inspect
from wheelgate.store.blobs import references
from wheelgate.store.blobs.disk import Blobs
from wheelgate.store.blobs.temp_files import Digests
from wheelgate.store.store import Store
from wheelgate.store.tables import hosted, journal
from wheelgate.store.tables.hosted import HostedFile


def check_new_file(connection: Connection, row: HostedFile) -> HostedFile | None:
    """The row to save for a new file, or None when it is already listed."""
    for old in hosted.with_same_identity(connection, row):
        if old.purged:
            raise Conflict(f"{old.filename} was deleted for good; use a new version")
        if (old.filename, old.sha256) != (row.filename, row.sha256):
            how = "with other content" if old.filename == row.filename else "under that spelling"
            raise Conflict(f"File already exists: {old.filename}, {how}; use a new version")
        return None if old.deleted_at is None else old._replace(deleted_at=None)
    return row


def add_files(connection: Connection, blobs: Blobs, actor: str, *added: Distribution) -> None:
    """Write these files' rows, each with its journal row."""
    rows, metadata = [new.row for new in added], {}
    for new in added:
        references.ensure(blobs, new.path, new.row.sha256)
        if new.metadata and new.row.metadata_sha256:
            metadata[new.row.metadata_sha256] = new.metadata
    hosted.save_metadata(connection, metadata)
    for key, summary in {(n.row.index_name, n.row.project): n.summary for n in added}.items():
        hosted.own(connection, *key, summary)
    hosted.save(connection, *rows)
    journal.append(connection, actor, (row.entry("add file") for row in rows))


async def publish(
    store: Store,
    actor: str,
    index: str,
    project: NormalizedName,
    filename: str,
    path: Path,
    digests: Digests,
    *,
    requires_python: str | None = None,
    upload_time: str | None = None,
) -> bool:
    """Whether the file is new. Either way it is on disk and listed when this returns.

    `requires_python` is used for a file whose metadata does not say.
    """

    def prepare() -> Distribution:
        check_requires_python(requires_python)
        inspected = inspect(path, digests, index, project, filename)
        store.blobs.put({inspected.row.sha256: path})
        return inspected

    def commit(connection: Connection, new: Distribution) -> bool:
        row = new.row._replace(
            upload_time=upload_time or iso(time.time()),
            requires_python=new.row.requires_python or requires_python,
        )
        if admitted := check_new_file(connection, row):
            add_files(connection, store.blobs, actor, new._replace(row=admitted))
        elif new.metadata and row.metadata_sha256:  # The same bytes again repair what is damaged.
            hosted.save_metadata(connection, {row.metadata_sha256: new.metadata})
        return admitted is not None

    distribution = await asyncio.to_thread(prepare)
    try:
        return await store.db.write(commit, distribution)
    except Conflict:
        with suppress(StorageError):  # The conflict is what the uploader needs to hear of.
            await store.db.write_nondurable(
                references.release, store.blobs, [distribution.row.sha256]
            )
        raise

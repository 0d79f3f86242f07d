"""Backups: a dump of one snapshot, and the blobs that it refers to."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import msgspec
from msgspec import Struct, field
from sqlalchemy import Connection

from wheelgate.core.actors import Actor
from wheelgate.core.errors import Conflict, DiskFull, Invalid, NotFound
from wheelgate.core.units import MIB
from wheelgate.store.blobs import inventory, references
from wheelgate.store.blobs.copying import Progress, file_errors, for_each, refuse_url
from wheelgate.store.blobs.disk import Blobs, DiskBlobs, sync_path
from wheelgate.store.blobs.inventory import Inventory
from wheelgate.store.blobs.temp_files import TempDir
from wheelgate.store.db import dump, dump_file
from wheelgate.store.db.group_commit import GroupCommit
from wheelgate.store.db.locks import try_lock
from wheelgate.store.db.write_lock import current_transaction
from wheelgate.store.store import Store
from wheelgate.store.tables import cached_files, events, journal
from wheelgate.store.tables.cached_files import CachedFile

FORMAT = 1
MANIFEST, DUMP = "backup.json", "database.jsonl.gz"
COPIES = 4
SMALL_COPIES = 64
"""Enough that many share each wait for the disk."""
ATTEMPTS = 3


class Report(Struct):
    """The outcome of a backup or a restore."""

    rows: int = 0
    files: int = 0
    copied: int = 0
    copied_bytes: int = 0
    lost: list[str] = field(default_factory=list)
    """Hosted and pinned files that are missing or damaged."""


class _Manifest(Struct):
    format: int
    identity: str
    """The journal's, which keeps one store's backup from being overwritten by another's."""


@contextmanager
def _locked(folder: Path, identity: str | None) -> Iterator[None]:
    """Lock a backup's folder. With an `identity` it is for writing, and is made if need be."""
    refuse_url(folder, "a directory on this machine")
    with file_errors("use", folder):
        path = folder / MANIFEST
        if identity is not None and not path.exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if any(each.name != "lost+found" for each in folder.iterdir()):
                raise Conflict(f"{folder} is neither empty nor a backup")
            path.write_bytes(msgspec.json.encode(_Manifest(FORMAT, identity)))
            sync_path(path)
        if not path.exists():
            raise NotFound(f"{folder} is not a backup: it has no {MANIFEST}")
        file = path.open("rb")
    with file:
        try:
            label = msgspec.json.decode(file.read(), type=_Manifest)
        except (ValueError, RecursionError) as error:
            raise Invalid(f"{path} is damaged: {error}") from error
        if label.format != FORMAT:
            raise Invalid(f"{folder} is in format {label.format}; this wheelgate knows {FORMAT}")
        if identity not in (None, label.identity):
            raise Conflict(
                f"{folder} is the backup of another store, or of this one before it was "
                "restored; use a new directory"
            )
        if not try_lock(file.fileno()):
            raise Conflict(f"Another backup or restore is using {folder}")
        yield


async def _transfer(
    source: Blobs,
    target: Blobs,
    temp_dir: TempDir,
    needed: Inventory,
    report: Report,
    progress: Progress,
) -> list[str]:
    """Copy the blobs that `target` lacks. Returns those that `source` cannot give."""
    lacking, large = [], asyncio.Semaphore(COPIES)

    async def put(sources: list[tuple[str, Path]]) -> list[None]:
        await asyncio.to_thread(target.put, dict(sources))
        return [None] * len(sources)

    puts = GroupCommit(put)

    async def one(sha256: str) -> None:
        size = needed.blobs[sha256].size
        async with large if size > MIB else nullcontext():
            await copy_if_missing(sha256, size)

    async def copy_if_missing(sha256: str, size: int) -> None:
        if await target.find(sha256, size):
            return
        if temp_dir.shortfall(size):
            raise DiskFull(
                f"There is no room for {needed.blobs[sha256].label} in {temp_dir.folder.parent}"
            )
        # Through a copy: `put` may link, and a backup must not share its bytes with the store.
        with temp_dir.new() as temp_file:
            if await inventory.is_sound(source, sha256, size, temp_file.append):
                await puts.submit((sha256, temp_file.path))
                report.copied += 1
                report.copied_bytes += size
            else:
                lacking.append(sha256)

    await for_each(needed.blobs, one, SMALL_COPIES, progress)
    report.files = len(needed.blobs) - len(lacking)
    report.lost = sorted(needed.blobs[b].label for b in lacking if needed.blobs[b].is_irreplaceable)
    return lacking


def _snapshot(connection: Connection, path: Path) -> tuple[int, Inventory]:
    return dump_file.write(connection, path), inventory.take(connection)


async def create_backup(store: Store, folder: Path, progress: Progress) -> Report:
    """Write or update a backup.

    Until the new dump takes its place, the old one and all of its blobs stay.
    """
    report = Report()
    with _locked(folder, await store.db.read(journal.identity)), file_errors("write", folder):
        kept, temp_dir = DiskBlobs(folder / "blobs"), TempDir(folder / "tmp", 0)
        temp_dir.sweep()
        with temp_dir.new() as new:
            for _ in range(ATTEMPTS):
                report.rows, needed = await store.db.read(_snapshot, new.path)
                lacking = await _transfer(store.blobs, kept, temp_dir, needed, report, progress)
                # A file that was purged after the snapshot is no loss, but spoils that snapshot.
                irreplaceable = [
                    sha256 for sha256 in lacking if needed.blobs[sha256].is_irreplaceable
                ]
                if not await store.db.read(references.unreferenced, irreplaceable):
                    break
            sync_path(new.path)
            new.path.replace(folder / DUMP)
            sync_path(folder)
        kept.remove([sha256 for sha256 in kept.every() if sha256 not in needed.blobs])
    return report


def _require_empty(connection: Connection) -> None:
    if tables := dump.occupied(connection):
        raise Conflict(
            f"A backup is restored only into an empty store, and this one has {', '.join(tables)}"
        )


async def restore_backup(store: Store, folder: Path, partial: bool, progress: Progress) -> Report:
    """Restore a backup into an empty store, migrating one of an older schema revision.

    The rows arrive in one transaction, after their blobs. A second try reuses those.
    """
    report = Report()

    def load(connection: Connection, path: Path, needed: Inventory, lacking: set[str]) -> int:
        _require_empty(connection)
        if not all(map(store.blobs.has, set(needed.blobs) - lacking)):
            raise Conflict("Blobs were removed while they were being restored; try again")
        if transaction := current_transaction.get():
            transaction.retry_if_asked()  # Now, so that the rows are loaded only once.
        count = dump.load(connection, dump_file.records(path))
        rows = (row for sha256 in lacking for row in needed.blobs[sha256].rows)
        cached_files.forget(connection, [row for row in rows if isinstance(row, CachedFile)])
        journal.renew_identity(connection)
        events.record(connection, "backup_restore", Actor("command line"))
        return count

    with _locked(folder, None), file_errors("read", folder), store.temp_dir.new() as spare:
        await store.db.read(_require_empty)
        path = await asyncio.to_thread(
            dump_file.at_current_revision, folder / DUMP, spare.path, store.temp_dir
        )
        needed = await asyncio.to_thread(inventory.of_dump, dump_file.records(path))
        kept = DiskBlobs(folder / "blobs")
        lacking = await _transfer(kept, store.blobs, store.temp_dir, needed, report, progress)
        if report.lost and not partial:
            raise NotFound(
                f"Nothing was restored: the backup lacks or has damaged {len(report.lost)} files, "
                f"such as {report.lost[0]}; --partial restores the rest"
            )
        report.rows = await store.db.write(load, path, needed, set(lacking))
    return report

"""Applying a bundle's entries to the store, in one write transaction."""

import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace
from sqlalchemy import Connection

from wheelgate.core.actors import Actor
from wheelgate.core.errors import Conflict, Invalid
from wheelgate.core.names import version_of
from wheelgate.core.serials import is_stale
from wheelgate.formats.bundles import (
    CachedEntry,
    Entry,
    HostedEntry,
    NameEntry,
    OverrideEntry,
    PageEntry,
)
from wheelgate.formats.packed_pages import digest_of, unpack
from wheelgate.hosted import lifecycle
from wheelgate.hosted.distributions import Distribution, identity_of
from wheelgate.hosted.upload import add_files, check_new_file
from wheelgate.store.blobs import references
from wheelgate.store.blobs.disk import Blobs
from wheelgate.store.blobs.temp_files import disk_errors
from wheelgate.store.db.changes import LOCAL, invalidate
from wheelgate.store.tables import cached_files, hosted, pages, provenance
from wheelgate.store.tables.cached_files import CachedFile
from wheelgate.store.tables.hosted import HostedFile

ACTOR = Actor("bundle import")
WRITTEN_AT_ONCE = 50


class Applier:
    """Writes a bundle's entries to the database."""

    def __init__(
        self, connection: Connection, blobs: Blobs, staged: Path, sources: Mapping[str, str]
    ) -> None:
        self.notes: list[str] = []
        self.dropped: list[str] = []
        """Blobs that may now be unreferenced."""
        self._connection = connection
        self._blobs = blobs
        self._staged = staged
        self._sources = sources
        self._purged: list[HostedFile] = []
        self._unwritten: dict[tuple[str, str, str], Distribution] = {}

    def apply(self, entries: list[Entry]) -> None:
        overrides: dict[OverrideEntry, list[str]] = defaultdict(list)
        for entry in entries:
            match entry:
                case PageEntry():
                    self._page(entry)
                case CachedEntry():
                    self._cached(entry)
                    self._provenance(entry, provenance.upstream_origin(entry.sha256, entry.index))
                case HostedEntry():
                    self._hosted(entry)
                    self._provenance(
                        entry, provenance.upload_origin(entry.sha256, entry.upload_time)
                    )
                case OverrideEntry():
                    overrides[replace(entry, filename="")].append(entry.filename)
        self._write_new_files()
        for alike, filenames in overrides.items():
            self._override(alike, filenames)
        # Not before now: a new file may share its metadata with one of these.
        lifecycle.change_hosted(self._connection, ACTOR, self._purged, "purge")
        for entry in entries:
            if isinstance(entry, NameEntry):  # One can be released only once its files are deleted.
                self._name(entry)

    def _read(self, sha256: str | None) -> bytes | None:
        with disk_errors():
            path = self._staged / (sha256 or "none")
            return path.read_bytes() if path.exists() else None

    def _require(self, entry: CachedEntry | HostedEntry) -> Path:
        path = self._staged / entry.sha256
        if not path.exists() and not self._blobs.has(entry.sha256):
            raise self._lost(entry.filename)
        return path

    @staticmethod
    def _lost(what: str) -> Conflict:
        return Conflict(
            f"This bundle counts on an earlier one for {what}, which is no longer here as it was "
            "sent; export without --since"
        )

    def _page(self, entry: PageEntry) -> None:
        connection, source = self._connection, self._sources[entry.index]
        key = entry.index, entry.project
        old, packed = pages.load(connection, *key, source), self._read(entry.sha256)
        if old and packed is None and entry.sha256.startswith(old[0].digest):
            return
        if old and is_stale(entry.serial, pages.floor(connection, source, entry.project)):
            self.notes.append(f"Kept the newer page of {entry.project} that {entry.index} has")
            return
        if packed is None:
            raise self._lost(f"the page of {entry.project}")
        head = pages.PageInfo(
            *key, source, digest_of(packed), entry.serial, time.time(), gone=entry.gone
        )
        removed = _removed(packed)
        before = _removed(old[1]) if old else set()
        if not pages.save(connection, head, pages.compress(packed)):
            raise Conflict(f"The bundle's page of {entry.project} is older than one seen here")
        pages.note_removals(connection, *key, removed - before, before - removed)

    def _cached(self, entry: CachedEntry) -> None:
        references.ensure(self._blobs, self._require(entry), entry.sha256)
        fields = entry.index, entry.project, entry.filename, entry.key, entry.sha256, entry.size
        # Pinned, since it cannot be fetched again here.
        if old := cached_files.save(self._connection, CachedFile(*fields, time.time(), True)):
            self.dropped.append(old.sha256)

    def _provenance(self, entry: CachedEntry | HostedEntry, origin: str) -> None:
        if entry.provenance_sha256 and (body := self._read(entry.provenance_sha256)):
            provenance.save(self._connection, entry.project, entry.filename, origin, body)
            invalidate(self._connection, LOCAL, entry.project)

    def _hosted(self, entry: HostedEntry) -> None:
        connection = self._connection
        old = next(iter(hosted.files(connection, entry.index, entry.project, entry.filename)), None)
        if old is None:
            self._add(entry)
        elif old.sha256 != entry.sha256:
            if entry.state == "listed":
                raise Conflict(f"{entry.index} already has {entry.filename} with other content")
        elif old.purged:
            if entry.state == "listed":
                self.notes.append(f"Left out {entry.filename}, which was deleted for good here")
        elif entry.state == "purged":
            self._purged.append(old)
            self.dropped.append(old.sha256)
        else:
            deleted_at = None if entry.state == "listed" else old.deleted_at or time.time()
            new = old._replace(deleted_at=deleted_at, yanked=entry.yanked)
            lifecycle.apply_states(connection, ACTOR, [(old, new)])

    def _add(self, entry: HostedEntry) -> None:
        version = version_of(entry.filename, entry.project)
        row = HostedFile(
            entry.project,
            entry.index,
            entry.filename,
            version,
            identity_of(entry.filename, version),
            entry.sha256,
            entry.size,
            entry.upload_time,
            entry.requires_python,
            entry.metadata_sha256,
            entry.yanked,
        )
        key = row.index_name, row.project, row.identity
        if key in self._unwritten or len(self._unwritten) >= WRITTEN_AT_ONCE:
            self._write_new_files()
        if entry.state == "purged":  # Its filename stays taken on this side too.
            hosted.save(self._connection, row._replace(deleted_at=time.time(), purged=True))
        elif entry.state == "listed" and check_new_file(self._connection, row):
            metadata = self._read(entry.metadata_sha256)
            self._unwritten[key] = Distribution(self._require(entry), row, metadata)

    def _write_new_files(self) -> None:
        added, self._unwritten = list(self._unwritten.values()), {}
        if added:
            add_files(self._connection, self._blobs, ACTOR, *added)
        for row in (new.row for new in added if new.row.metadata_sha256 and not new.metadata):
            if not hosted.metadata(self._connection, row.index_name, row.project, row.filename):
                raise self._lost(f"the metadata of {row.filename}")

    def _name(self, entry: NameEntry) -> None:
        connection, key = self._connection, (entry.index, entry.project)
        if entry.summary is not None:
            hosted.own(connection, *key, entry.summary)
            invalidate(connection, LOCAL, entry.project)
        elif hosted.owns(connection, *key):
            if any(row.deleted_at is None for row in hosted.files(connection, *key)):
                self.notes.append(
                    f"{entry.index} keeps the name {entry.project}: it has files here"
                )
            else:
                lifecycle.release_name(connection, ACTOR, *key)

    def _override(self, entry: OverrideEntry, filenames: list[str]) -> None:
        where = self._connection, ACTOR, entry.index, entry.project, filenames
        lifecycle.change_overrides(*where, "hide" if entry.hidden else "restore")
        if entry.yanked is None:
            lifecycle.change_overrides(*where, "unyank")
        else:
            lifecycle.change_overrides(*where, "yank", entry.yanked)


def _removed(packed: bytes) -> set[str]:
    try:
        return {file.filename for file in unpack(packed).files if file.removed_at}
    except (ValueError, RecursionError) as error:
        raise Invalid(f"A page in the bundle cannot be read: {error}") from error

"""The entries of a bundle, read from one snapshot of the store."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from sqlalchemy import Connection, or_, select

from gateway.air_gap.prefetch import Held
from protocol.bundles import (
    CachedEntry,
    Entry,
    HostedEntry,
    Key,
    Member,
    NameEntry,
    OverrideEntry,
    PageEntry,
    needs,
)
from protocol.model import METADATA
from protocol.names import Name
from store import pages, schema
from store.cached_files import CachedFile
from store.hosted import HostedFile
from store.scratch import Partial


class Scope(NamedTuple):
    indexes: set[str]
    files: set[Held] | None
    """None for all that those indexes hold."""
    sources: Mapping[str, str]
    """The upstream of each cached index."""
    governing: set[str]
    """The indexes whose hidden and yanked files go along."""


class Survey:
    """What an earlier bundle covered stays covered, so its yanks and deletions always follow."""

    def __init__(self, scope: Scope, earlier: list[Entry]) -> None:
        self.entries: dict[Key, Entry] = {entry.identity: entry for entry in earlier}
        self.changed: list[Entry] = []
        self.members: dict[tuple[str, str], Member] = {}
        self.offsets: dict[str, int] = {}
        """Where each page and metadata is in the spool."""
        self.missing: list[str] = []
        self._scope = scope
        self._earlier = dict(self.entries)
        self._sent = {need for entry in earlier for need in needs(entry)}

    def cached_projects(self, connection: Connection) -> list[tuple[str, Name]]:
        entries = (*self._earlier.values(), *self._cached(connection))
        found = {(e.index, e.project) for e in entries if isinstance(e, CachedEntry)}
        return sorted(each for each in found if each[0] in self._scope.sources)

    def take(self, connection: Connection, spool: Partial) -> None:
        files: list[CachedEntry | HostedEntry] = [
            *self._cached(connection),
            *self._hosted(connection),
        ]
        for entry in files:
            if self._add(entry):
                self._carry(connection, entry, spool)
        for index, project in self.cached_projects(connection):
            self._add_page(connection, index, project, spool)
        for name in self._names(connection):
            self._add(name)
        for override in self._overrides(connection):
            self._add(override)

    def _add(self, entry: Entry) -> bool:
        self.entries[entry.identity] = entry
        if is_changed := self._earlier.get(entry.identity) != entry:
            self.changed.append(entry)
        return is_changed

    def _covers(self, entry: CachedEntry | HostedEntry) -> bool:
        scope = self._scope
        held = Held(entry.index, entry.project, entry.filename.removesuffix(METADATA))
        is_chosen = entry.index in scope.indexes and (scope.files is None or held in scope.files)
        return is_chosen or entry.identity in self._earlier

    def _cached(self, connection: Connection) -> Iterator[CachedEntry]:
        rows = list(map(CachedFile._make, connection.execute(select(schema.cached_files))))
        held = {row[:3] for row in rows}
        for row in rows:
            entry = CachedEntry(*row[:6])
            # A resolver leaves metadata of files that it did not choose.
            has_file = (row.index_name, row.project, row.filename.removesuffix(METADATA)) in held
            if has_file and row.index_name in self._scope.sources and self._covers(entry):
                yield entry

    def _hosted(self, connection: Connection) -> Iterator[HostedEntry]:
        for row in map(HostedFile._make, connection.execute(select(schema.hosted_files))):
            entry = HostedEntry(
                row.index_name,
                row.project,
                row.filename,
                row.sha256,
                row.size,
                row.upload_time,
                row.requires_python,
                row.metadata_sha256,
                row.yanked,
                "purged" if row.purged else "listed" if row.deleted_at is None else "deleted",
            )
            if row.index_name not in self._scope.sources and self._covers(entry):
                yield entry

    def _carry(
        self, connection: Connection, entry: CachedEntry | HostedEntry, spool: Partial
    ) -> None:
        for folder, sha256 in set(needs(entry)) - self._sent:
            if folder == "blobs":
                self.members[folder, sha256] = Member(folder, sha256, entry.size)
                continue
            table = schema.hosted_metadata
            body = connection.scalar(select(table.c.body).where(table.c.sha256 == sha256))
            if body is None or hashlib.sha256(body).hexdigest() != sha256:
                self.missing.append(f"the metadata of {entry.filename}")
            else:
                self._spool(Member(folder, sha256, len(body)), body, spool)

    def _add_page(self, connection: Connection, index: str, project: Name, spool: Partial) -> None:
        loaded = pages.load(connection, index, project, self._scope.sources[index])
        if loaded is None:
            if ("PageEntry", index, project, "") not in self._earlier:
                self.missing.append(f"the page of {project} in {index}")
            return
        head, packed = loaded
        sha256 = hashlib.sha256(packed).hexdigest()
        if self._add(PageEntry(index, project, sha256, head.serial, head.gone)):
            self._spool(Member("pages", sha256, len(packed)), packed, spool)

    def _spool(self, member: Member, body: bytes, spool: Partial) -> None:
        self.members[member[:2]] = member
        self.offsets[member.sha256] = spool.size
        spool.append(body)

    def _names(self, connection: Connection) -> Iterator[NameEntry]:
        owned = {(i, p): text for i, p, text in connection.execute(select(schema.hosted_projects))}
        names = {
            (e.index, e.project)
            for e in self.entries.values()
            if isinstance(e, HostedEntry | NameEntry)
        }
        if self._scope.files is None:
            names |= {name for name in owned if name[0] in self._scope.indexes}
        return (NameEntry(*name, owned.get(name)) for name in sorted(names))

    def _overrides(self, connection: Connection) -> list[OverrideEntry]:
        """One that was lifted leaves no row, so the journal says which to lift on the far side."""
        c = schema.journal.c
        lifted = select(c.index_name, c.project, c.action).where(
            or_(c.action.like("unyank %"), c.action.like("restore %"))
        )
        entries = [
            OverrideEntry(i, p, a.partition(" ")[2]) for i, p, a in connection.execute(lifted)
        ]
        for row in connection.execute(select(schema.overrides)):
            entries.append(OverrideEntry(row.index_name, row.project, *row[2:]))
        projects = {entry.project for entry in self.entries.values()}
        return [
            entry
            for entry in {entry.identity: entry for entry in entries}.values()
            if entry.project in projects
            and (entry.index in self._scope.governing or entry.identity in self._earlier)
        ]

"""The entries of a bundle: one snapshot of the store, less what the indexes do not serve."""

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from wheelgate.airgap.bundles import ledger
from wheelgate.airgap.bundles.export_policy import Decision, ExportPolicy
from wheelgate.airgap.bundles.provenance import ProvenanceCollector
from wheelgate.airgap.prefetch.planner import FileRef
from wheelgate.core.batches import batches
from wheelgate.core.model import METADATA, File, Page
from wheelgate.core.names import NormalizedName
from wheelgate.formats.bundles import (
    AbsenceEntry,
    AdvisoryEntry,
    BlockEntry,
    CachedEntry,
    Entry,
    HostedEntry,
    Key,
    Member,
    NameEntry,
    OverrideEntry,
    PageEntry,
    WithdrawalEntry,
    required_members,
)
from wheelgate.formats.packed_pages import pack, unpack
from wheelgate.store.blobs.temp_files import TempFile
from wheelgate.store.db.database import Database
from wheelgate.store.tables import exports, pages, rules, state
from wheelgate.store.tables.exports import Snapshot

FileEntry = CachedEntry | HostedEntry
_Place = tuple[str, NormalizedName, str]
"""An index, a project and a filename."""
_HIDES = "bundle-hides"
METADATA_AT_ONCE = 50


class Scope(NamedTuple):
    """The indexes and files that an export covers."""

    indexes: set[str]
    files: set[FileRef] | None
    """None for all that those indexes hold."""
    sources: Mapping[str, str]
    """The upstream of each cached index."""
    governing: set[str]
    """The indexes whose hidden and yanked files go along."""
    policy: ExportPolicy


class LeftOut(Struct, order=True):
    """A file that the bundle does not carry."""

    index: str
    project: NormalizedName
    filename: str
    reason: str
    withdrawn: bool
    """An earlier bundle carried it, and this one stops it being served."""


class ManifestBuilder:
    """Collects a bundle's entries and members from the store.

    What an earlier bundle covered stays covered, so its yanks and deletions always follow. What any
    export has carried stays watched: it is not sent again, but its withdrawal and advisories are.
    """

    def __init__(
        self, db: Database, scope: Scope, earlier: list[Entry], exported: list[Entry]
    ) -> None:
        self.entries: dict[Key, Entry] = {entry.identity: entry for entry in earlier}
        self.changed: list[Entry] = []
        self.members: dict[tuple[str, str], Member] = {}
        self.offsets: dict[str, int] = {}
        """Where each page and metadata is in the spool."""
        self.missing: list[str] = []
        self.left_out: list[LeftOut] = []
        self.warnings: list[str] = []
        self._db = db
        self._scope = scope
        self._provenance = ProvenanceCollector(scope.policy.indexes, db, self.warnings)
        self._earlier = dict(self.entries)
        self._sent = {need for entry in earlier for need in required_members(entry)}
        self._exported = ledger.remembered([*earlier, *exported])
        self._watched: dict[tuple[str, NormalizedName], dict[str, FileEntry]] = defaultdict(dict)
        for entry in self._exported.values():
            if isinstance(entry, FileEntry) and self._is_watched(entry):
                files = self._watched[entry.index, entry.project]
                if entry.filename.endswith(METADATA):
                    files.setdefault(entry.filename.removesuffix(METADATA), entry)
                else:
                    files[entry.filename] = entry
        self._hides: dict[_Place, bool] | None = None
        self._unspooled: dict[str, str] = {}
        """The hashes of the hosted metadata to send, each with a file that has it."""
        self._judged: set[_Place] = set()
        self._hidden: set[_Place] = set()
        self._metadata_only: set[_Place] = set()

    async def cached_projects(self) -> list[tuple[str, NormalizedName]]:
        projects = {*self._projects(await self._db.read(exports.snapshot)), *self._watched}
        return sorted(each for each in projects if each[0] in self._scope.sources)

    async def build(self, spool: TempFile) -> None:
        # Judged after the snapshot, so that no file can arrive unjudged in between.
        snapshot = await self._db.read(exports.snapshot)
        projects = self._projects(snapshot)
        deleted = {_place(entry) for entry in _hosted(snapshot) if entry.state != "listed"}
        for index, project in sorted({*projects, *self._watched}):
            files, watched = projects.get((index, project)), self._watched.get((index, project), {})
            names = {name.removesuffix(METADATA) for name in files or ()}
            decision = await self._scope.policy.decide(index, project, *names.union(watched))
            withdrawn = self._add_withdrawals(watched, decision, deleted)
            is_sent = bool(watched)
            if files is not None and (
                index not in self._scope.sources
                or await self._add_page(index, project, decision, withdrawn, spool)
            ):
                for entry in files.values():
                    if self._is_included(entry, decision, withdrawn):
                        await self._add_file(entry, decision.files.get(entry.filename), spool)
                        is_sent = True
            if is_sent:
                await self._add_advisories(index, project)
        await self._spool_metadata(spool)
        await self._add_blocks()
        for name in self._names(snapshot):
            self._add(name)
        for override in await self._overrides(snapshot, {project for _, project in projects}):
            self._add(override)

    async def add_absences(self, asked: Iterable[tuple[str, NormalizedName]]) -> None:
        """`asked` are the private upstreams that have just answered about a name."""
        known = {
            (entry.index, entry.project)
            for entry in self._exported.values()
            if isinstance(entry, AbsenceEntry) and entry.index in self._scope.sources
        }
        answered = set(asked)
        for index, project in sorted(known | answered):
            if await self._db.read(pages.info, index, project, self._scope.sources[index]):
                if (index, project) in known:
                    self._add(AbsenceEntry(index, project, False))
            elif (index, project) in answered:
                self._add(AbsenceEntry(index, project, True))

    async def record(self) -> None:
        """Remember what the bundle carries. Until this, nothing of the export is stored."""
        if self._hides is not None:
            await self._db.write(state.put, _HIDES, list(self._hides.items()))
        await self._db.write(ledger.record, self.entries.values())

    def _is_watched(self, entry: FileEntry) -> bool:
        scope = self._scope
        is_same_kind = isinstance(entry, CachedEntry) == (entry.index in scope.sources)
        is_wanted = entry.index in scope.indexes or entry.identity in self._earlier
        return is_wanted and is_same_kind and entry.index in scope.policy.trees

    def _add_withdrawals(
        self, watched: dict[str, FileEntry], decision: Decision, deleted: set[_Place]
    ) -> set[str]:
        """Withdraw the exported files that are no longer served, and reinstate those that are."""
        withdrawn = set()
        for filename, entry in watched.items():
            sha256 = entry.sha256 if entry.filename == filename else None
            new = WithdrawalEntry(entry.index, entry.project, filename, None, sha256)
            old = self._exported.get(new.identity)
            reason = "deleted" if _place(entry) in deleted else decision.blocked(filename)
            is_unknown = isinstance(entry, CachedEntry) and not decision.can_judge
            if is_unknown or (not reason and decision.is_unchecked(filename)):
                reason = old.reason if isinstance(old, WithdrawalEntry) else None
                if not reason and entry.filename == filename:
                    self.warnings.append(
                        f"{filename} was sent earlier and is no longer cached, so it cannot be "
                        "checked against policy; the far side goes on serving it"
                    )
            if reason or old:
                self._add(replace(new, reason=reason))
            if reason:
                withdrawn.add(filename)
                self.left_out.append(LeftOut(entry.index, entry.project, filename, reason, True))
        return withdrawn

    async def _add_advisories(self, index: str, project: NormalizedName) -> None:
        entry = AdvisoryEntry(index, project, await self._scope.policy.advisories(index, project))
        if entry.advisories is not None or entry.identity in self._exported:
            self._add(entry)

    async def _add_blocks(self) -> None:
        blocks = {
            entry.identity: replace(entry, reason=None)
            for entry in self._exported.values()
            if isinstance(entry, BlockEntry)
        }
        for row in await self._db.read(rules.every_block):
            entry = BlockEntry(row.rule, row.is_hosted, row.reason)
            blocks[entry.identity] = entry
        for entry in blocks.values():
            self._add(entry)

    def _projects(
        self, snapshot: Snapshot
    ) -> dict[tuple[str, NormalizedName], dict[str, FileEntry]]:
        """The covered files, with those that were sent earlier and have since been evicted."""
        found: dict[tuple[str, NormalizedName], dict[str, FileEntry]] = defaultdict(dict)
        sent = [e for e in self._earlier.values() if isinstance(e, CachedEntry)]
        cached = [e for e in (*sent, *_cached(snapshot)) if e.index in self._scope.sources]
        hosted = [e for e in _hosted(snapshot) if e.index not in self._scope.sources]
        files: list[FileEntry] = [*cached, *hosted]
        stored = {row[:3] for row in snapshot.cached}
        self._metadata_only = {
            (index, project, name)
            for index, project, name in stored
            if (index, project, name.removesuffix(METADATA)) not in stored
        }
        for entry in files:
            if entry.index in self._scope.policy.trees and self._covers(entry):
                found[entry.index, entry.project][entry.filename] = entry
        # A page that was sent without a blocked file must list it again once it is allowed.
        for page in self._earlier.values():
            if isinstance(page, PageEntry) and page.index in self._scope.sources:
                found.setdefault((page.index, page.project), {})
        return found

    def _add(self, entry: Entry) -> bool:
        self.entries[entry.identity] = entry
        if is_changed := self._earlier.get(entry.identity) != entry:
            self.changed.append(entry)
        return is_changed

    def _covers(self, entry: FileEntry) -> bool:
        scope = self._scope
        ref = FileRef(entry.index, entry.project, entry.filename.removesuffix(METADATA))
        is_wanted = (
            scope.files is None or ref in scope.files or _place(entry) in self._metadata_only
        )
        return (entry.index in scope.indexes and is_wanted) or entry.identity in self._earlier

    def _is_included(self, entry: FileEntry, decision: Decision, withdrawn: set[str]) -> bool:
        """Whether the entry goes into the bundle. Notes what follows from the decision."""
        if isinstance(entry, HostedEntry) and entry.state != "listed":
            return True
        filename = entry.filename.removesuffix(METADATA)
        earlier = self._earlier.get(entry.identity)
        was_sent = earlier is not None and any(required_members(earlier))
        reason = decision.blocked(filename) if was_sent else decision.left_out(filename)
        if filename == entry.filename:
            self._hide(entry, decision)
            if reason and filename not in withdrawn:
                self.left_out.append(LeftOut(*_place(entry), reason, False))
        return reason is None

    def _hide(self, entry: FileEntry, decision: Decision) -> None:
        """Hide the file on the far side wherever its page alone would not keep it out."""
        policy, (layer, project, filename) = self._scope.policy, _place(entry)
        views = policy.views(layer)
        self._judged.update((index, project, filename) for index in (layer, *views))
        if decision.blocked(filename):
            if isinstance(entry, HostedEntry):
                self._hidden.add(_place(entry))
            return
        blocking = decision.blocking(filename)
        for index in blocking:
            if any(index in policy.path(view, layer) for view in views if view not in blocking):
                self.warnings.append(
                    f"{index} blocks {filename}, but an overlay above it serves that file; "
                    f"give {index} the same policy on the far side"
                )
            else:
                self._hidden.add((index, project, filename))

    async def _add_file(self, entry: FileEntry, file: File | None, spool: TempFile) -> None:
        body = None
        if file and file.provenance and file.sha256 == entry.sha256:
            body = await self._provenance.of(entry.project, file)
        sha256 = hashlib.sha256(body).hexdigest() if body else None
        if self._add(replace(entry, provenance_sha256=sha256)):
            self._include(entry)
            if body and sha256:
                await self._spool(Member("metadata", sha256, len(body)), body, spool)

    def _include(self, entry: FileEntry) -> None:
        for folder, sha256 in set(required_members(entry)) - self._sent:
            if folder == "blobs":
                self.members[folder, sha256] = Member(folder, sha256, entry.size)
            else:
                self._unspooled[sha256] = entry.filename

    async def _spool_metadata(self, spool: TempFile) -> None:
        for batch in batches(self._unspooled, METADATA_AT_ONCE):
            bodies = await self._db.read(exports.hosted_metadata, batch)
            for sha256 in batch:
                body = bodies.get(sha256)
                if body is None or hashlib.sha256(body).hexdigest() != sha256:
                    self.missing.append(f"the metadata of {self._unspooled[sha256]}")
                else:
                    await self._spool(Member("metadata", sha256, len(body)), body, spool)

    async def _add_page(
        self,
        index: str,
        project: NormalizedName,
        decision: Decision,
        withdrawn: set[str],
        spool: TempFile,
    ) -> bool:
        """False if there is no page to judge the project's files by."""
        loaded = await self._db.read(pages.load, index, project, self._scope.sources[index])
        earlier = self._earlier.get(("PageEntry", index, project, ""))
        if loaded:
            head, packed = loaded
            serial, is_gone = head.serial, head.gone or decision.is_refused
            kept = set() if is_gone else withdrawn
            packed = await asyncio.to_thread(_without_blocked, packed, decision, kept)
            if head.missing_since and not is_gone:
                self.warnings.append(
                    f"The upstream of {index} answers 404 for {project}. Its files are still "
                    "exported until that is confirmed; export again after not_found_grace"
                )
        elif decision.is_refused:
            serial, is_gone = earlier.serial if isinstance(earlier, PageEntry) else None, True
            packed = pack(Page(project, [], serial=serial))
        else:
            if earlier:
                self.warnings.append(
                    f"{index} no longer has a page for {project}, so what was sent of it cannot "
                    "be checked; the far side goes on serving it"
                )
            else:
                self.missing.append(f"the page of {project} in {index}")
            return False
        sha256 = hashlib.sha256(packed).hexdigest()
        if self._add(PageEntry(index, project, sha256, serial, is_gone)):
            await self._spool(Member("pages", sha256, len(packed)), packed, spool)
        return True

    async def _spool(self, member: Member, body: bytes, spool: TempFile) -> None:
        self.members[member[:2]] = member
        self.offsets[member.sha256] = spool.size
        await spool.write(body)

    def _names(self, snapshot: Snapshot) -> Iterator[NameEntry]:
        names = {
            (e.index, e.project)
            for e in self.entries.values()
            if isinstance(e, HostedEntry | NameEntry)
        }
        if self._scope.files is None:
            names |= {name for name in snapshot.summaries if name[0] in self._scope.indexes}
        return (NameEntry(*name, snapshot.summaries.get(name)) for name in sorted(names))

    async def _overrides(
        self, snapshot: Snapshot, projects: set[NormalizedName]
    ) -> list[OverrideEntry]:
        entries = {
            (row.index_name, row.project, row.filename): OverrideEntry(
                row.index_name, row.project, row.filename, row.hidden, row.yanked
            )
            for row in snapshot.overrides
        }
        for place, is_hidden in (await self._every_hide()).items():
            entry = entries.get(place) or OverrideEntry(*place)
            entries[place] = replace(entry, hidden=entry.hidden or is_hidden)
        projects = projects | {entry.project for entry in self.entries.values()}
        return [
            entry
            for entry in entries.values()
            if entry.project in projects
            and (entry.index in self._scope.governing or entry.identity in self._earlier)
        ]

    async def _every_hide(self) -> dict[_Place, bool]:
        """Every hide that an export has added, so that even one without --since can lift it."""
        before = await self._db.read(state.get, _HIDES, list[tuple[_Place, bool]]) or []
        hides = {place: is_hidden and place not in self._judged for place, is_hidden in before}
        hides |= dict.fromkeys(self._hidden, True)
        if hides != dict(before):
            self._hides = hides
        return hides


def _place(entry: FileEntry) -> _Place:
    return entry.index, entry.project, entry.filename


def _without_blocked(packed: bytes, decision: Decision, withdrawn: set[str]) -> bytes:
    """A withdrawn file stays on the page, so that the far side can say why it is refused."""
    page = unpack(packed)
    files = [
        file
        for file in page.files
        if file.filename in withdrawn
        or not decision.blocked(file.filename)
        # It stays, marked, so that the far side records the removal too.
        or (file.removed_at and decision.is_removed(file.filename))
    ]
    if len(files) == len(page.files):
        return packed
    return pack(replace(page, files=files, versions=None))


def _cached(snapshot: Snapshot) -> Iterator[CachedEntry]:
    cached = {row[:3] for row in snapshot.cached}
    for row in snapshot.cached:
        # A resolver leaves metadata of files that it did not choose, but does not pin it.
        if (
            row.pinned
            or (row.index_name, row.project, row.filename.removesuffix(METADATA)) in cached
        ):
            yield CachedEntry(*row[:6])


def _hosted(snapshot: Snapshot) -> Iterator[HostedEntry]:
    for row in snapshot.hosted:
        yield HostedEntry(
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

"""What a bundle changes, for the person who approves it. It is read from the manifest alone."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct, field

from wheelgate.airgap.bundles.reader import Summary, open_bundle
from wheelgate.core.model import METADATA
from wheelgate.core.names import file_type, version_of, version_order
from wheelgate.formats.bundles import (
    AbsenceEntry,
    AdvisoryEntry,
    BlockEntry,
    CachedEntry,
    Entry,
    FileNote,
    HostedEntry,
    Manifest,
    NameEntry,
    OverrideEntry,
    PageEntry,
    WithdrawalEntry,
)
from wheelgate.formats.osv import Advisory
from wheelgate.services.history.report import ReportedAdvisory
from wheelgate.services.vulnerabilities import findings_in
from wheelgate.store.blobs.copying import Progress

_ACTIONS = (
    *("add", "withdraw", "reinstate", "block", "unblock", "delete", "purge", "hide", "yank"),
    *("restore", "advise", "own", "release", "page"),
)


class Change(Struct):
    """One thing that an import does."""

    action: str
    index: str
    project: str
    version: str = ""
    filename: str = ""
    kind: str = ""
    """wheel, sdist, egg, other, or metadata for a file that comes without its bytes."""
    sha256: str = ""
    size: int | None = None
    license: str | None = None
    is_spdx: bool = False
    advisories: list[ReportedAdvisory] | None = None
    """None when the exporter had no source of advisories for it."""
    has_provenance: bool = False
    inputs: list[str] = field(default_factory=list)
    detail: str = ""
    is_restated: bool = False
    """An earlier bundle made this change."""


class Review(Struct):
    """A bundle's changes, and who vouches for them."""

    bundle: Summary
    checked_against: list[str]
    """The fingerprints of the trusted keys. Empty if no signature was checked."""
    changes: list[Change]
    restated: int
    """Entries of earlier bundles, which an import applies again if another bundle came between."""


def review_bundle(
    path: Path, trust: Sequence[Path], require: int, with_restated: bool, progress: Progress
) -> Review:
    with open_bundle(path, trust, require) as bundle:
        bundle.unpack(None, progress)
    return review(bundle.manifest, bundle.summary, bundle.trusted, with_restated)


def review(
    manifest: Manifest, summary: Summary, trusted: list[str], with_restated: bool = False
) -> Review:
    describer = _Describer(manifest)
    changes = list(describer.changes(manifest.changed))
    for change in describer.changes(manifest.unchanged if with_restated else []):
        change.is_restated = True
        changes.append(change)
    changes.sort(
        key=lambda c: (
            *(c.is_restated, _ACTIONS.index(c.action), c.project),
            *(version_order(c.version), c.filename, c.index),
        )
    )
    return Review(summary, trusted, changes, len(manifest.unchanged))


class _Describer:
    def __init__(self, manifest: Manifest) -> None:
        entries = manifest.changed + manifest.unchanged
        self._notes = {(n.index, n.project, n.filename): n for n in manifest.notes}
        self._advisories = {
            (e.index, e.project): e.advisories for e in entries if isinstance(e, AdvisoryEntry)
        }

    def changes(self, entries: list[Entry]) -> Iterator[Change]:
        cached = {(e.index, e.project, e.filename) for e in entries if isinstance(e, CachedEntry)}
        for entry in entries:
            # A file's metadata goes with the file.
            if not (
                isinstance(entry, CachedEntry)
                and entry.filename.endswith(METADATA)
                and (entry.index, entry.project, entry.filename.removesuffix(METADATA)) in cached
            ):
                yield self._change(entry)

    def _change(self, entry: Entry) -> Change:
        where = entry.index, entry.project
        match entry:
            case CachedEntry():
                return self._file("add", entry)
            case HostedEntry():
                action = {"listed": "add", "deleted": "delete", "purged": "purge"}[entry.state]
                yank = "" if entry.yanked is None else f"yanked: {entry.yanked}"
                return self._file(action, entry, yank)
            case WithdrawalEntry():
                action = "withdraw" if entry.reason else "reinstate"
                return self._file(action, entry, entry.reason or "")
            case OverrideEntry():
                action = "hide" if entry.hidden else "restore" if entry.yanked is None else "yank"
                return self._file(action, entry, entry.yanked or "")
            case BlockEntry():
                rule = f"{entry.rule} (hosted)" if entry.hosted else entry.rule
                if entry.reason is None:
                    return Change("unblock", *where, detail=rule)
                return Change("block", *where, detail=f"{rule}: {entry.reason}")
            case AdvisoryEntry():
                return Change("advise", *where, detail=_listed(entry.advisories))
            case AbsenceEntry():
                detail = f"its upstream {'lacks' if entry.is_absent else 'now has'} the name"
                return Change("release" if entry.is_absent else "own", *where, detail=detail)
            case NameEntry():
                return Change("release" if entry.summary is None else "own", *where)
            case PageEntry():
                return Change("page", *where, sha256=entry.sha256, detail="gone" * entry.gone)

    def _file(
        self,
        action: str,
        entry: CachedEntry | HostedEntry | WithdrawalEntry | OverrideEntry,
        detail: str = "",
    ) -> Change:
        place = entry.index, entry.project, entry.filename.removesuffix(METADATA)
        note, version = self._notes.get(place, FileNote(*place)), version_of(place[2], place[1])
        kind = file_type(entry.filename) if place[2] == entry.filename else "metadata"
        change = Change(action, *place[:2], version, entry.filename, kind, detail=detail)
        change.license, change.is_spdx, change.inputs = note.license, note.is_spdx, [*note.inputs]
        if not isinstance(entry, OverrideEntry):
            change.sha256 = entry.sha256 or ""
        if isinstance(entry, CachedEntry | HostedEntry):
            change.size, change.has_provenance = entry.size, bool(entry.provenance_sha256)
        if (records := self._advisories.get(place[:2])) is not None:
            found = findings_in(records, {version}).of(version) or []
            change.advisories = list(map(ReportedAdvisory.of, found))
        return change


def _listed(advisories: list[Advisory] | None) -> str:
    if advisories is None:
        return "no longer checked"
    return " ".join(sorted({each.id for each in advisories})) or "none for any version"

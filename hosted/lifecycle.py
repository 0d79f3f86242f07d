"""Yanking, deleting, restoring, hiding and promoting files. Each function runs inside one write."""

import time
from collections.abc import Iterable
from typing import Literal, NamedTuple

from sqlalchemy import Connection

from wheelgate.core.actors import Actor
from wheelgate.core.errors import Conflict, NotFound
from wheelgate.core.event_kinds import EventKind
from wheelgate.core.names import NormalizedName, same_version, version_of
from wheelgate.core.units import DAY, Size
from wheelgate.hosted.quotas import require_within
from wheelgate.hosted.upload import check_new_file
from wheelgate.store.tables import events, hosted, journal, overrides
from wheelgate.store.tables.events import NewEvent
from wheelgate.store.tables.hosted import HostedFile
from wheelgate.store.tables.journal import Entry
from wheelgate.store.tables.overrides import Override

RESTORABLE_FOR = 30 * DAY

Verb = Literal["yank", "unyank", "delete", "purge", "hide", "restore"]
_ACTIONS = {"delete": "remove file", "purge": "remove file"}
_KINDS: dict[Verb, EventKind] = {
    "yank": "yank", "unyank": "unyank", "delete": "delete", "purge": "erase", "hide": "hide",
    "restore": "undelete",
}  # fmt: skip


class Selection(NamedTuple):
    """A project's files, narrowed to a version, to a filename, or to both."""

    project: NormalizedName
    version: str | None = None
    filename: str | None = None

    def holds(self, filename: str) -> bool:
        return self.filename in (None, filename) and (
            self.version is None or same_version(self.version, version_of(filename, self.project))
        )

    def __str__(self) -> str:
        return " ".join(filter(None, self))


def selected(connection: Connection, index: str, selection: Selection) -> list[HostedFile]:
    rows = hosted.files(connection, index, selection.project)
    return [row for row in rows if selection.holds(row.filename) and not row.purged]


def _after(row: HostedFile, verb: Verb, reason: str, now: float) -> HostedFile:
    if verb == "purge":
        return row._replace(deleted_at=row.deleted_at or now, purged=True)
    # A deleted file too, so that it comes back as the rest of its release now is.
    if verb in ("yank", "unyank"):
        return row._replace(yanked=reason if verb == "yank" else None)
    if verb == "restore" and is_restorable(row, now):
        return row._replace(deleted_at=None)
    return row._replace(deleted_at=row.deleted_at or now) if verb == "delete" else row


def is_restorable(row: HostedFile, now: float) -> bool:
    return row.deleted_at is not None and now < row.deleted_at + RESTORABLE_FOR


def _event(
    kind: EventKind, row: HostedFile, reason: str | None = None, through: str | None = None
) -> tuple[NewEvent, str]:
    version = row.version or None
    return NewEvent(
        kind, row.index_name, through, row.project, version, reason=reason
    ), row.filename


def _record(
    connection: Connection, actor: Actor, changes: Iterable[tuple[NewEvent, str]], **details: object
) -> None:
    """Takes an event for each filename, and records one for the files of a release."""
    merged: dict[object, tuple[NewEvent, list[str]]] = {}
    for event, filename in changes:
        merged.setdefault(event[:-1], (event, []))[1].append(filename)
    new = (event._replace(details={"files": files, **details}) for event, files in merged.values())
    events.append(connection, actor, new)


def change_hosted(
    connection: Connection,
    actor: Actor,
    rows: Iterable[HostedFile],
    verb: Verb,
    reason: str = "",
    through: str | None = None,
) -> list[HostedFile]:
    """Apply a verb to hosted files, and journal it. Returns the rows that changed."""
    now = time.time()
    changed = [new for row in rows if (new := _after(row, verb, reason, now)) != row]
    hosted.save(connection, *changed)
    journal.append(connection, actor, (row.entry(_ACTIONS.get(verb, verb)) for row in changed))
    _record(connection, actor, (_event(_KINDS[verb], row, reason, through) for row in changed))
    if verb == "purge":
        hosted.release_metadata(connection, changed)
    return changed


def apply_states(
    connection: Connection, actor: Actor, pairs: Iterable[tuple[HostedFile, HostedFile]]
) -> int:
    """Take each row from its old state to the one that it has elsewhere. Says how many changed."""
    changed = [(old, new) for old, new in pairs if old != new]
    entries, changes = [], []
    for old, new in changed:
        if (old.deleted_at is None) != (new.deleted_at is None):
            entries.append(new.entry("restore" if new.deleted_at is None else "remove file"))
            changes.append(_event("undelete" if new.deleted_at is None else "delete", new))
        if old.yanked != new.yanked:
            entries.append(new.entry("unyank" if new.yanked is None else "yank"))
            changes.append(_event("unyank" if new.yanked is None else "yank", new, new.yanked))
    hosted.save(connection, *(new for _, new in changed))
    journal.append(connection, actor, entries)
    _record(connection, actor, changes)
    return len(changed)


def change_overrides(
    connection: Connection,
    actor: Actor,
    index: str,
    project: NormalizedName,
    filenames: Iterable[str],
    verb: Verb,
    reason: str = "",
) -> list[str]:
    """Hide, restore, yank or unyank files as seen through `index`. Returns those that changed."""
    stored, changed = overrides.of_project(connection, index, project), {}
    for filename in filenames:
        old = stored.get(filename, Override(project, index, filename))
        if verb in ("hide", "restore"):
            new = old._replace(hidden=verb == "hide")
        else:
            new = old._replace(yanked=reason if verb == "yank" else None)
        if new != old:
            changed[filename] = new
    if changed:
        overrides.save(connection, *changed.values())
    versions = {filename: version_of(filename, project) or None for filename in changed}
    entries = (Entry(index, project, version, f"{verb} {f}") for f, version in versions.items())
    journal.append(connection, actor, entries)
    event = NewEvent(
        "unhide" if verb == "restore" else _KINDS[verb], index, project=project, reason=reason
    )
    _record(connection, actor, ((event._replace(version=v), f) for f, v in versions.items()))
    return list(changed)


def promote(
    connection: Connection,
    actor: Actor,
    source: str,
    target: str,
    selection: Selection,
    through: str | None = None,
    quota: Size | None = None,
) -> list[str]:
    """Copy all of a release to another index, or none of it, with its upload times and yanks."""
    rows = [row for row in selected(connection, source, selection) if row.deleted_at is None]
    if not rows:
        raise NotFound(f"{source} has no files of {selection}")
    deleted = {row.filename for row in selected(connection, target, selection) if row.deleted_at}
    if undone := sorted(deleted.intersection(row.filename for row in rows)):
        raise Conflict(f"{undone[0]} was deleted in {target}; undelete it there to have it back")
    added = [
        new for row in rows if (new := check_new_file(connection, row._replace(index_name=target)))
    ]
    hosted.own(
        connection, target, selection.project, hosted.summary(connection, source, selection.project)
    )
    hosted.save(connection, *added)
    if added:
        require_within(connection, target, quota)
    journal.append(connection, actor, (row.entry("add file") for row in added))
    through = None if through == source else through
    _record(
        connection, actor, (_event("promote", row, None, through) for row in added), source=source
    )
    return [row.filename for row in added]


def release_name(connection: Connection, actor: Actor, index: str, project: NormalizedName) -> None:
    """Let later layers answer for a name again. Its filenames stay taken."""
    if not hosted.owns(connection, index, project):
        raise NotFound(f"{index} does not own the name {project}")
    if any(row.deleted_at is None for row in hosted.files(connection, index, project)):
        raise Conflict(f"{project} still has files in {index}; delete them first")
    hosted.disown(connection, index, project)
    journal.append(connection, actor, [Entry(index, project, None, "remove project")])
    events.record(connection, "release_name", actor, index=index, project=project)


def expire_deleted(connection: Connection) -> list[str]:
    """Purge what can no longer be restored. Returns the blobs that may now be unreferenced."""
    expired = hosted.deleted_before(connection, time.time() - RESTORABLE_FOR)
    purged = [row._replace(purged=True) for row in expired]
    hosted.save(connection, *purged)
    hosted.release_metadata(connection, purged)
    return [row.sha256 for row in purged]

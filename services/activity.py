"""The events and the journal, newest first, as one principal may see them."""

from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from wheelgate.core.errors import Invalid
from wheelgate.core.event_kinds import KINDS, READERS_KINDS
from wheelgate.core.grants import Action
from wheelgate.core.names import NormalizedName
from wheelgate.core.times import iso
from wheelgate.services.events import Event, view
from wheelgate.services.visibility import Visibility
from wheelgate.store.db.database import Database
from wheelgate.store.tables import activity as stored
from wheelgate.store.tables.activity import Filter, JournalRow, Log
from wheelgate.store.tables.events import StoredEvent

PER_PAGE = 50
_LOGS: dict[str, Log] = {name: name for name in get_args(Log)}


class Activity(Struct):
    """One page of events, newest first."""

    log: Log
    events: list[Event]
    next_before: int | None
    kinds: tuple[str, ...]
    """Those that this principal can find in this log."""


async def activity(
    db: Database, visibility: Visibility, name: str, wanted: Filter, per_page: int | None = None
) -> Activity:
    """A page of a log. An anonymous principal is not told who acted: that is a token's name."""
    principal, limit = visibility.principal, per_page or PER_PAGE
    if (log := _LOGS.get(name)) is None:
        raise Invalid("log is events, journal or audit")
    if wanted.kind and wanted.kind not in KINDS:
        raise Invalid(f"kind is one of {', '.join(KINDS)}")
    if log == "journal" and (wanted.kind or wanted.token):
        raise Invalid("The journal has no kinds or tokens; use log=events")
    if log == "audit" or wanted.token:
        principal.require(Action.ADMIN, None)
    if wanted.actor and not principal.is_known:
        raise principal.refusal(Action.READ, None, None)
    visibility.require_any()
    scope = None if visibility.is_admin else visibility.scope()
    kinds: tuple[str, ...] = ()
    if log == "journal":
        found = list(map(_entry, await db.read(stored.in_journal, scope, wanted, limit + 1)))
    else:
        rows = await db.read(stored.in_events, log, scope, wanted, limit + 1)
        found = [view(row if scope is None else _for_reader(row, visibility)) for row in rows]
        kinds = KINDS if scope is None else READERS_KINDS
    events = [
        event if principal.is_known else replace(event, actor=None, via=None)
        for event in found[:limit]
        if scope is None or _may_see(visibility, event.index, event.project)
    ]
    return Activity(log, events, found[limit - 1].id if len(found) > limit else None, kinds)


def _entry(row: JournalRow) -> Event:
    return Event(row.serial, iso(row.at) if row.at else None, *row[2:])


def _may_see(visibility: Visibility, index: str | None, project: str | None) -> bool:
    return bool(index and project and visibility.may_see(index, NormalizedName(project)))


def _for_reader(row: StoredEvent, visibility: Visibility) -> StoredEvent:
    """Without indexes that the reader cannot see, or reasons other than a yank's."""
    details = dict(row.details)
    if not _may_see(visibility, details.get("source"), row.project):
        details.pop("source", None)
    if row.reason and row.kind != "yank":
        details.pop("action", None)
        row = row._replace(reason=None)
    through = row.through if _may_see(visibility, row.through, row.project) else None
    return row._replace(through=through, details=details)

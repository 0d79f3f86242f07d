"""The journal and the audit trail, as one principal may see them."""

from msgspec import Struct

from wheelgate.core.errors import Invalid
from wheelgate.core.grants import Action
from wheelgate.core.names import NormalizedName
from wheelgate.core.times import iso
from wheelgate.services.visibility import Visibility
from wheelgate.store.db.database import Database
from wheelgate.store.tables import activity as stored
from wheelgate.store.tables.activity import Filter, Log, Row

PER_PAGE = 50
_LOGS: dict[str, Log] = {"": "journal", "journal": "journal", "audit": "audit"}


class Event(Struct):
    """One row of the journal or the audit trail."""

    id: int
    """In the journal, the serial."""
    at: str | None
    actor: str | None
    action: str
    index: str | None
    project: NormalizedName | None
    version: str | None
    via: str | None
    """What tells the actor from others of that name: a token's id, or a job's workflow and run."""


class Activity(Struct):
    """One page of events, newest first."""

    log: Log
    events: list[Event]
    next_before: int | None


async def activity(db: Database, visibility: Visibility, name: str, wanted: Filter) -> Activity:
    """A page of a log. An anonymous principal is not told who acted: that is a token's name."""
    principal = visibility.principal
    if (log := _LOGS.get(name)) is None:
        raise Invalid("log is journal or audit")
    if log == "audit":
        principal.require(Action.ADMIN, None)
    if wanted.actor and not principal.is_known:
        raise principal.refusal(Action.READ, None, None)
    visibility.require_any()
    scope = None if visibility.is_admin else visibility.scope()
    rows = await db.read(stored.newest, log, scope, wanted, PER_PAGE + 1)

    def event(row: Row) -> Event:
        at, actor = iso(row.at) if row.at else None, row.actor if principal.is_known else None
        return Event(
            row.id,
            at,
            actor,
            row.action,
            row.index_name,
            row.project,
            row.version,
            row.via if principal.is_known else None,
        )

    events = [
        event(row)
        for row in rows[:PER_PAGE]
        if scope is None or visibility.may_see(row.index_name or "", row.project)
    ]
    return Activity(log, events, rows[PER_PAGE - 1].id if len(rows) > PER_PAGE else None)

"""The journal and the audit trail, as one caller may see them."""

from msgspec import Struct

from gateway.grants import Action
from gateway.web.sight import Sight
from gateway.wiring import Gateway
from protocol.errors import Invalid
from protocol.names import Name
from protocol.times import iso
from store import activity as stored
from store.activity import Filter, Log, Row

PER_PAGE = 50
_LOGS: dict[str, Log] = {"": "journal", "journal": "journal", "audit": "audit"}


class Event(Struct):
    id: int
    """In the journal, the serial."""
    at: str | None
    actor: str | None
    action: str
    index: str | None
    project: Name | None
    version: str | None


class Activity(Struct):
    log: Log
    events: list[Event]
    next_before: int | None


async def activity(gateway: Gateway, sight: Sight, name: str, wanted: Filter) -> Activity:
    """An anonymous caller is not told who acted, since that is a token's name."""
    caller = sight.caller
    if (log := _LOGS.get(name)) is None:
        raise Invalid("log is journal or audit")
    if log == "audit":
        caller.require(Action.ADMIN, None)
    if wanted.actor and not caller.is_known:
        raise caller.refusal(Action.READ, None, None)
    sight.require_any()
    scope = None if sight.is_admin else sight.scope(gateway.settings.index)
    rows = await gateway.store.db.read(stored.newest, log, scope, wanted, PER_PAGE + 1)

    def event(row: Row) -> Event:
        at, actor = iso(row.at) if row.at else None, row.actor if caller.is_known else None
        return Event(row.id, at, actor, row.action, row.index_name, row.project, row.version)

    events = [
        event(row)
        for row in rows[:PER_PAGE]
        if scope is None or sight.sees(row.index_name or "", row.project)
    ]
    return Activity(log, events, rows[PER_PAGE - 1].id if len(rows) > PER_PAGE else None)

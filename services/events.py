"""Events as the API, the activity page and webhooks show them."""

from typing import Any

from msgspec import Struct

from wheelgate.auth.principals import Principal
from wheelgate.core.event_kinds import EventKind
from wheelgate.core.grants import Action
from wheelgate.core.times import iso
from wheelgate.store.db.database import Database
from wheelgate.store.tables import events
from wheelgate.store.tables.events import StoredEvent

PER_PAGE = 500
_VERBS: dict[EventKind, str] = {
    "erase": "permanently delete",
    "claim_name": "claim name",
    "release_name": "release name",
    "token_create": "create token",
    "token_mint": "mint token",
    "token_rotate": "rotate token",
    "token_revoke": "revoke token",
    "user_disable": "disable user",
    "user_enable": "enable user",
    "user_gone": "suspend user",
    "settings": "reload settings",
    "settings_apply": "apply settings",
    "server_key": "make server key",
    "bundle_import": "import bundle",
    "backup_restore": "restore a backup",
    "upstream_removal": "upstream removed files of",
    "exposure": "exposure to",
    "exposure_dismiss": "dismiss exposure to",
    "follower_behind": "follower is behind",
}


class Event(Struct):
    """One thing that happened."""

    id: int
    """In the journal, the serial."""
    at: str | None
    actor: str | None
    action: str
    """What happened, in words."""
    index: str | None
    project: str | None
    version: str | None
    via: str | None
    """What tells the actor from others of that name: a token's id, or a job's workflow and run."""
    kind: EventKind | None = None
    """The journal's rows have none, nor any of the fields below."""
    through: str | None = None
    """The overlay that was asked."""
    subject: str | None = None
    """The token, person or rule acted on."""
    reason: str | None = None
    details: dict[str, Any] = {}

    @property
    def filenames(self) -> list[str]:
        """A purge's `files` is a count, and names none."""
        files = self.details.get("files")
        return files if isinstance(files, list) else []


class Events(Struct):
    """One page of events, oldest first."""

    events: list[Event]
    next_after: int


def view(row: StoredEvent) -> Event:
    fields = row._asdict()
    fields.update(at=iso(row.at) if row.at else None, index=fields.pop("index_name"))
    return Event(action=_words(row), **fields)


def _words(row: StoredEvent) -> str:
    details = row.details
    if "action" in details:  # A row from before events had kinds keeps its wording.
        return str(details["action"])
    is_release = not row.subject or row.kind.startswith("exposure")
    words = [
        _VERBS.get(row.kind, row.kind),
        *((row.project, row.version) if is_release and row.project else (row.subject,)),
        details.get("id") != row.subject and details.get("id"),
        details.get("rights") and f"with {details['rights']}",
        details.get("source") and f"from {details['source']}",
        details.get("until") and f"until {details['until']}",
        details.get("cause") and f"({details['cause']})",
        details.get("reset_serial") and "and reset serial",
    ]
    return " ".join(str(word) for word in words if word) + (f": {row.reason}" if row.reason else "")


async def read_after(db: Database, principal: Principal, after: int) -> Events:
    principal.require(Action.ADMIN, None)
    rows = await db.read(events.after, after, PER_PAGE)
    return Events(list(map(view, rows)), rows[-1].id if rows else after)

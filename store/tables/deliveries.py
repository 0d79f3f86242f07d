"""How far each webhook has got through the events, and whose turn it is to send."""

import time
from collections.abc import Collection

from msgspec import Struct
from sqlalchemy import Connection

from wheelgate.store.tables import events, state
from wheelgate.store.tables.events import StoredEvent


class Progress(Struct):
    """One webhook's place in the events."""

    cursor: int
    failures: int = 0
    """In a row, of the next event."""
    retry_at: float = 0
    leased_until: float = 0
    """Until then one process is sending. Unlike a lock, this holds no database connection."""


def progress(connection: Connection, name: str) -> Progress:
    """A webhook that is new starts at the present."""
    return state.get(connection, f"webhook {name}", Progress) or Progress(events.head(connection))


def _save(connection: Connection, name: str, new: Progress) -> None:
    state.put(connection, f"webhook {name}", new)


def start(connection: Connection, name: str) -> None:
    """The settings may have been mended, so a retry is due at once."""
    found = progress(connection, name)
    found.retry_at = 0
    _save(connection, name, found)


def is_due(connection: Connection, name: str) -> bool:
    found = progress(connection, name)
    is_free = time.time() >= max(found.retry_at, found.leased_until)
    return is_free and found.cursor < events.head(connection)


def claim(
    connection: Connection, name: str, kinds: Collection[str], lease: float
) -> tuple[StoredEvent, Progress] | None:
    """The next event to send, which no other process gets for `lease` seconds."""
    if not is_due(connection, name):
        return None
    found = progress(connection, name)
    if waiting := events.after(connection, found.cursor, 1, kinds):
        found.leased_until = time.time() + lease
    else:
        found = Progress(events.head(connection))
    _save(connection, name, found)
    return (waiting[0], found) if waiting else None


def settle(connection: Connection, name: str, claimed: Progress, new: Progress) -> None:
    """End a lease, unless it ran out and another process has taken over."""
    if progress(connection, name).leased_until == claimed.leased_until:
        _save(connection, name, new)

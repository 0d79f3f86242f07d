"""The files, withdrawals and blocks that this gateway has ever exported.

With it, an export that has no `--since` still knows what the far side may hold.
"""

from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import Connection

from wheelgate.formats.bundles import (
    AbsenceEntry,
    AdvisoryEntry,
    BlockEntry,
    CachedEntry,
    Entry,
    HostedEntry,
    Key,
    WithdrawalEntry,
)
from wheelgate.store.tables import state

_PREFIX = "exported "


def remembered(entries: Iterable[Entry]) -> dict[Key, Entry]:
    """Those that a later bundle may have to take back."""
    found: dict[Key, Entry] = {}
    for entry in entries:
        match entry:
            case (
                CachedEntry()
                | HostedEntry(state="listed")
                | WithdrawalEntry()
                | BlockEntry()
                | AbsenceEntry()
            ):
                found[entry.identity] = entry
            case AdvisoryEntry():
                found[entry.identity] = AdvisoryEntry(entry.index, entry.project)
    return found


def load(connection: Connection) -> list[Entry]:
    return [e for row in state.under(connection, _PREFIX, list[Entry]).values() for e in row]


def record(connection: Connection, entries: Iterable[Entry]) -> None:
    by_project: dict[str, dict[Key, Entry]] = defaultdict(dict)
    for identity, entry in remembered(entries).items():
        by_project[f"{_PREFIX}{entry.index}/{entry.project}"][identity] = entry
    for key, new in by_project.items():
        old = {entry.identity: entry for entry in state.get(connection, key, list[Entry]) or ()}
        if old | new != old:
            state.put(connection, key, list((old | new).values()))

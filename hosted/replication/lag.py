"""Raising an event when a follower stays behind its origin."""

import time

from sqlalchemy import Connection

from wheelgate.core.times import iso
from wheelgate.hosted.replication.ledger import ACTOR
from wheelgate.store.tables import events, followed, state
from wheelgate.store.tables.followed import SyncState

PATIENCE = 300.0
"""How long syncs may fail before that is an event, unless three intervals are longer."""


def note_sync(connection: Connection, index: str, progress: SyncState, interval: float) -> None:
    """Save how a sync ended. One spell of failures raises one event."""
    followed.save_progress(connection, index, progress)
    key, now = f"behind {index}", time.time()
    if not (progress.error or progress.setbacks):
        state.remove(connection, key)
        return
    since, is_raised = state.get(connection, key, tuple[float, bool]) or (now, False)
    is_due = now - since >= max(PATIENCE, 3 * interval)
    if is_due and not is_raised:
        events.record(
            connection,
            "follower_behind",
            ACTOR,
            index=index,
            reason=progress.error or next(iter(progress.setbacks.values())).reason,
            since=iso(since),
            projects_behind=len(progress.setbacks),
        )
    state.put(connection, key, (since, is_raised or is_due))

"""The background scrub: a slow pass over the blobs that finds damage before a client does."""

import logging
import time

from msgspec import Struct

from wheelgate.core.errors import WheelgateError
from wheelgate.core.units import DAY, MIB
from wheelgate.overlay.registry import Indexes
from wheelgate.services.maintenance import repair
from wheelgate.store.blobs import inventory
from wheelgate.store.blobs.inventory import BlobReferences
from wheelgate.store.store import Store
from wheelgate.store.tables import state
from wheelgate.store.tables.hosted import HostedFile

log = logging.getLogger(__name__)
KEY = "scrub"
BYTES_A_ROUND = 256 * MIB
BLOBS_A_ROUND = 500
PASS_EVERY = 30 * DAY


class _Cursor(Struct):
    began_at: float = 0
    after: str | None = None
    """The last hash that was checked; None between passes."""


async def scrub(store: Store, indexes: Indexes) -> None:
    """One round: check the next few blobs, and fetch again what is damaged and can be."""
    db = store.db
    cursor = await db.read(state.get, KEY, _Cursor) or _Cursor()
    if cursor.after is None:
        if abs(time.time() - cursor.began_at) < PASS_EVERY:
            return
        cursor = _Cursor(time.time(), "")
    due = await db.read(inventory.following, cursor.after or "", BLOBS_A_ROUND)
    room = BYTES_A_ROUND
    for sha256, users in sorted(due.blobs.items()):
        await _check(store, indexes, sha256, users)
        cursor.after = sha256
        if (room := room - users.size) <= 0:
            break
    if not due.blobs:
        cursor.after = None
    await db.write_nondurable(state.put, KEY, cursor)


async def _check(store: Store, indexes: Indexes, sha256: str, users: BlobReferences) -> None:
    try:
        if not await inventory.is_lost(store, sha256, users.size):
            return
    except WheelgateError as error:  # One that cannot be read must not hold up the rest.
        log.error("Could not check %s: %s", users.label, error)
        return
    try:
        await repair.blob(store, indexes, sha256, users)
    except WheelgateError as error:
        log.error("%s is missing or damaged, and cannot be repaired: %s", users.label, error)
        for row in users.rows:
            if isinstance(row, HostedFile):
                store.alerts.damaged_hosted(row.index_name, row.filename)

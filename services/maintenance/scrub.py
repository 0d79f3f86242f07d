"""The slow pass over the store, which finds damage before a client does."""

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


class _Place(Struct):
    began_at: float = 0
    after: str | None = None
    """The last hash that was checked; None between passes."""


async def scrub(store: Store, indexes: Indexes) -> None:
    """One round: check the next few blobs, and fetch again what is damaged and can be."""
    db = store.db
    place = await db.read(state.get, KEY, _Place) or _Place()
    if place.after is None:
        if abs(time.time() - place.began_at) < PASS_EVERY:
            return
        place = _Place(time.time(), "")
    due = await db.read(inventory.following, place.after or "", BLOBS_A_ROUND)
    room = BYTES_A_ROUND
    for sha256, users in sorted(due.blobs.items()):
        await _check(store, indexes, sha256, users)
        place.after = sha256
        if (room := room - users.size) <= 0:
            break
    if not due.blobs:
        place.after = None
    await db.write_nondurable(state.put, KEY, place)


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

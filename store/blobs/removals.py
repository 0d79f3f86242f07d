"""Removing blobs from a remote store, which is never called while the write lock is held.

The write that finds a blob unused leaves a tombstone, and the blob is deleted after the commit. A
write that refers to a blob with a tombstone is rolled back, and run again once that deletion has
ended and the blob is back.
"""

import asyncio
import logging
import secrets
import threading
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import msgspec
from cachetools import TTLCache
from msgspec import Struct
from sqlalchemy import Connection, select

from wheelgate.core.batches import batches
from wheelgate.core.errors import StorageError
from wheelgate.core.units import DAY
from wheelgate.store.blobs import references
from wheelgate.store.blobs.disk import Blobs
from wheelgate.store.db import schema
from wheelgate.store.db.database import Database
from wheelgate.store.db.write_lock import WriteTransaction
from wheelgate.store.tables import state

log = logging.getLogger(__name__)
PREFIX = "tombstone "
BEGIN_WITHIN = 60.0
"""No deletion is sent later than this after its tombstone was made."""
ABANDONED_AFTER = 600.0
"""By when one that was sent has ended, with room for clocks that differ."""
PUT_TRUSTED = 3600.0
"""Far less than a tombstone is kept, so any deletion since the put still has its own."""
KEPT = DAY
REMOVAL_TIMEOUT = 5.0


class Tombstone(Struct, frozen=True):
    """The record of a blob's deletion, under way or done."""

    id: str
    made_at: float
    is_done: bool = False

    @property
    def is_under_way(self) -> bool:
        return not self.is_done and time.time() < self.made_at + ABANDONED_AFTER


def _tombstone(connection: Connection, sha256: str) -> Tombstone | None:
    return state.get(connection, PREFIX + sha256, Tombstone)


class Removals:
    """Orders the deletions from a remote blob store against the writes that need the blobs."""

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._put: TTLCache[str, bool] = TTLCache(100_000, PUT_TRUSTED)
        self._guard = threading.Lock()

    def note_put(self, sha256: str) -> None:
        with self._guard:
            self._put[sha256] = True

    def require(self, transaction: WriteTransaction, sha256: str, source: Path | None) -> bool:
        """Whether the blob is there. If that takes a call: yes, and the write is run again."""
        tombstone = _tombstone(transaction.connection, sha256)
        with self._guard:
            if tombstone is None and sha256 in self._put:
                return True
        seen, is_there = transaction.retry_state.get(sha256, (False, False))
        if seen == tombstone and (is_there or source is None):
            return bool(is_there)

        async def find_out(db: Database) -> None:
            deadline = time.monotonic() + REMOVAL_TIMEOUT
            while (ended := await db.read(_tombstone, sha256)) and ended.is_under_way:
                if time.monotonic() > deadline:
                    raise StorageError("An earlier copy of this file is still being removed", 30)
                await asyncio.sleep(0.05)
            found = await asyncio.to_thread(self._blobs.has, sha256)
            if source and not found:
                await asyncio.to_thread(self._blobs.put, {sha256: source})
            transaction.retry_state[sha256] = ended, found or source is not None

        if source or sha256 not in transaction.before_retry:
            transaction.before_retry[sha256] = find_out
        return True

    def schedule(self, transaction: WriteTransaction, digests: Iterable[str]) -> None:
        ours, to_delete = Tombstone(secrets.token_hex(8), time.time()), []
        for sha256 in digests:
            if not ((other := _tombstone(transaction.connection, sha256)) and other.is_under_way):
                state.put(transaction.connection, PREFIX + sha256, ours)
                to_delete.append(sha256)
        if to_delete:
            transaction.after_commit.append(partial(self._delete, to_delete, ours))

    async def _delete(self, to_delete: list[str], ours: Tombstone, db: Database) -> None:
        def delete(batch: list[str]) -> None:
            if time.time() > ours.made_at + BEGIN_WITHIN:
                raise StorageError("It took too long")
            self._blobs.remove(batch)

        def finish(connection: Connection, batch: list[str]) -> None:
            for sha256 in batch:
                if _tombstone(connection, sha256) == ours:
                    state.put(connection, PREFIX + sha256, Tombstone(ours.id, ours.made_at, True))

        try:
            for batch in batches(to_delete):
                await asyncio.to_thread(delete, batch)
                await db.write(finish, batch)
        except StorageError as error:  # The write itself has committed, and stands.
            log.warning("Unused blobs are left for housekeeping to remove: %s", error)


def resume_and_expire(connection: Connection, blobs: Blobs) -> None:
    """Take up the deletions that were abandoned, and forget old tombstones."""
    abandoned, table = [], schema.state
    for key, value in connection.execute(select(table).where(table.c.key.startswith(PREFIX))).all():
        tombstone = msgspec.json.decode(value, type=Tombstone)
        if time.time() > tombstone.made_at + KEPT:
            state.remove(connection, key)
        if not (tombstone.is_done or tombstone.is_under_way):
            abandoned.append(key.removeprefix(PREFIX))
    references.release(connection, blobs, abandoned)

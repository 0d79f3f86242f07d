"""Hourly upkeep: expiring old rows, evicting, and applying retention."""

import time

from wheelgate.config.indexes import HostedSettings
from wheelgate.core.actors import Actor
from wheelgate.core.times import iso
from wheelgate.core.units import DAY
from wheelgate.hosted import lifecycle, retention
from wheelgate.overlay.registry import Indexes
from wheelgate.store.blobs import eviction, references, removals
from wheelgate.store.db import changes
from wheelgate.store.store import Store
from wheelgate.store.tables import downloads, hourly_counters, pages, sent_forms, sessions, tokens

STATISTICS_KEPT = 400 * DAY

UNUSED_PAGES_KEPT = 90 * DAY


async def run_housekeeping(store: Store, indexes: Indexes, max_cache_size: int) -> None:
    db, now = store.db, time.time()
    await db.write_nondurable(changes.trim)
    await db.write_nondurable(sessions.forget_before, now)
    await db.write_nondurable(sent_forms.forget_old)
    await db.write_nondurable(tokens.forget_jobs_before, now)
    await db.write_nondurable(downloads.forget_before, iso(now - STATISTICS_KEPT)[:10])
    await db.write_nondurable(hourly_counters.forget_before, now - STATISTICS_KEPT)
    await db.write_nondurable(eviction.enforce_cap, store.blobs, max_cache_size)
    await db.write_nondurable(
        references.release, store.blobs, await db.write(lifecycle.expire_deleted)
    )
    await db.write_nondurable(removals.resume_and_expire, store.blobs)
    for name, index in indexes.cached.items():
        # A private index's pages stand for the names that it owns.
        if not index.offline and not index.page_client.is_private:
            await db.write_nondurable(pages.forget_unused, name, now - UNUSED_PAGES_KEPT)
    for name, settings in indexes.graph.of_type(HostedSettings).items():
        if await db.read(retention.expired_prereleases, name, settings):
            await db.write(retention.prune, Actor("retention"), name, settings)

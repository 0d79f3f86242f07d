"""Work that a running server repeats."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

from config.errors import WheelgateError
from config.units import DAY
from gateway.keeping.scrubbing import scrub
from gateway.shared_tally import SharedTally
from gateway.tuning import return_memory
from gateway.usage import Usage
from gateway.wiring import Gateway
from overlay import lifecycle, retention
from protocol.times import iso
from store import changes, counters, downloads, eviction, pages, references, removals, state
from store.database import Database

log = logging.getLogger(__name__)

POLL_INTERVAL = 1.0
FLUSH_INTERVAL = 2.0
HOUSEKEEPING_INTERVAL = 3600.0
SCRUB_INTERVAL = 60.0
STATISTICS_KEPT = 400 * DAY
UNUSED_PAGES_KEPT = 90 * DAY

Job = Callable[[], Awaitable[object]]


async def every(interval: float, job: Job, first: float | None = None) -> None:
    await asyncio.sleep(interval if first is None else first)
    last_failure = None
    while True:
        try:
            await job()
            last_failure = None
        except WheelgateError as error:
            if str(error) != last_failure:
                log.warning("%s", last_failure := str(error))
        except Exception:
            log.exception("A background job failed")
        await asyncio.sleep(interval)


async def in_turn(db: Database, name: str, interval: float, job: Job) -> None:
    """Of all the processes on all nodes, one runs the job in each interval."""
    async with db.exclusive(f"timer {name}") as alone:
        last = await db.read(state.get, f"ran {name}", float) or 0
        if alone and abs(time.time() - last) >= interval * 0.9:
            await job()
            await db.write_cache(state.put, f"ran {name}", time.time())


async def keep_house(gateway: Gateway) -> None:
    store, db, now = gateway.store, gateway.store.db, time.time()
    await db.write_cache(changes.trim)
    await db.write_cache(downloads.forget_before, iso(now - STATISTICS_KEPT)[:10])
    await db.write_cache(counters.forget_before, now - STATISTICS_KEPT)
    await db.write_cache(eviction.enforce_cap, store.blobs, gateway.settings.max_cache_size)
    await db.write_cache(references.release, store.blobs, await db.write(lifecycle.expire_deleted))
    await db.write_cache(removals.tidy, store.blobs)
    for name, index in gateway.indexes.cached.items():
        # A private index's pages stand for the names that it owns.
        if not index.offline and not index.mirrors.is_private:
            await db.write_cache(pages.forget_unused, name, now - UNUSED_PAGES_KEPT)
    for name, settings in gateway.settings.index.items():
        if await db.read(retention.surplus, name, settings):
            await db.write(retention.prune, "retention", name, settings)


def start_jobs(gateway: Gateway, usage: Usage, tallies: SharedTally) -> list[asyncio.Task[None]]:
    db, indexes = gateway.store.db, gateway.indexes

    def shared(name: str, interval: float, job: Job, first: float) -> Coroutine[Any, Any, None]:
        return every(interval, partial(in_turn, db, name, interval, job), first)

    jobs = [
        every(POLL_INTERVAL, db.catch_up, first=0),
        every(POLL_INTERVAL, db.listen, first=0),
        every(POLL_INTERVAL, db.probe),
        every(POLL_INTERVAL, tallies.publish),
        every(FLUSH_INTERVAL, usage.flush),
        every(POLL_INTERVAL, return_memory),
        every(60, partial(asyncio.to_thread, gateway.store.scratch.sweep)),
        shared("housekeeping", HOUSEKEEPING_INTERVAL, partial(keep_house, gateway), first=60),
        shared("scrub", SCRUB_INTERVAL, partial(scrub, gateway), first=300),
    ]
    for name, advisories in indexes.advisories.items():
        jobs.append(
            every(gateway.settings.index[name].policy.advisories_refresh, advisories.refresh)
        )
    for name, follower in indexes.followers.items():
        if not indexes.clients[name].offline:
            jobs.append(
                shared(
                    f"sync {name}", gateway.settings.index[name].interval, follower.sync, first=0
                )
            )
    return [asyncio.create_task(job) for job in jobs]

"""Work that a running server repeats."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial

from config.errors import WheelgateError
from config.units import DAY
from gateway.usage import Usage
from gateway.wiring import Gateway
from overlay import lifecycle
from protocol.times import iso
from store import changes, downloads, references, state

log = logging.getLogger(__name__)

POLL_INTERVAL = 1.0
FLUSH_INTERVAL = 5.0
STATISTICS_KEPT = 400 * DAY
HOUSEKEEPING_INTERVAL = 3600.0


async def every(
    interval: float, job: Callable[[], Awaitable[object]], first: float | None = None
) -> None:
    await asyncio.sleep(interval if first is None else first)
    while True:
        try:
            await job()
        except WheelgateError as error:
            log.warning("%s", error)
        except Exception:
            log.exception("A background job failed")
        await asyncio.sleep(interval)


async def keep_house(gateway: Gateway) -> None:
    store = gateway.store
    await asyncio.to_thread(store.scratch.sweep)
    async with store.db.exclusive("housekeeping") as alone:
        if alone:
            await store.db.write_cache(changes.trim)
            await store.db.write_cache(
                downloads.forget_before, iso(time.time() - STATISTICS_KEPT)[:10]
            )
            blobs = await store.db.write(lifecycle.expire_deleted)
            await store.db.write_cache(references.release, store.blobs, blobs)


async def follow(gateway: Gateway, name: str) -> None:
    """With several processes, one of them syncs in each interval."""
    db, interval = gateway.store.db, gateway.settings.index[name].interval
    async with db.exclusive(f"timer {name}") as alone:
        if alone and time.time() >= (await db.read(state.get, f"due {name}", float) or 0):
            await db.write_cache(state.put, f"due {name}", time.time() + interval * 0.9)
            await gateway.indexes.followers[name].sync()


def start_jobs(gateway: Gateway, usage: Usage) -> list[asyncio.Task[None]]:
    jobs = [
        every(POLL_INTERVAL, gateway.store.db.catch_up),
        every(FLUSH_INTERVAL, usage.flush),
        every(HOUSEKEEPING_INTERVAL, lambda: keep_house(gateway), first=60),
    ]
    for name in gateway.indexes.followers:
        if not gateway.indexes.clients[name].offline:
            jobs.append(
                every(
                    gateway.settings.index[name].interval, partial(follow, gateway, name), first=0
                )
            )
    return [asyncio.create_task(job) for job in jobs]

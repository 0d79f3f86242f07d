"""Work that a running server repeats."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from config.errors import WheelgateError
from gateway.usage import Usage
from gateway.wiring import Gateway
from store import changes

log = logging.getLogger(__name__)

POLL_INTERVAL = 1.0
FLUSH_INTERVAL = 5.0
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


def start_jobs(gateway: Gateway, usage: Usage) -> list[asyncio.Task[None]]:
    jobs = [
        every(POLL_INTERVAL, gateway.store.db.catch_up),
        every(FLUSH_INTERVAL, usage.flush),
        every(HOUSEKEEPING_INTERVAL, lambda: keep_house(gateway), first=60),
    ]
    return [asyncio.create_task(job) for job in jobs]

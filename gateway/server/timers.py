"""Repeating a job, in each process or in one of all."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

from wheelgate.core.errors import WheelgateError
from wheelgate.store.db.database import Database
from wheelgate.store.tables import state

log = logging.getLogger(__name__)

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


async def run_once_per_interval(db: Database, name: str, interval: float, job: Job) -> None:
    """Of all the processes on all nodes, one runs the job in each interval."""
    async with db.exclusive(f"timer {name}") as alone:
        last = await db.read(state.get, f"ran {name}", float) or 0
        if alone and abs(time.time() - last) >= interval * 0.9:
            await job()
            await db.write_nondurable(state.put, f"ran {name}", time.time())


def in_one_process(
    db: Database, name: str, interval: float, job: Job, first: float
) -> Coroutine[Any, Any, None]:
    return every(interval, partial(run_once_per_interval, db, name, interval, job), first)

"""Work that a running server repeats."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

from wheelgate.config.indexes import FollowerSettings
from wheelgate.core.errors import WheelgateError
from wheelgate.gateway.app import App
from wheelgate.gateway.server.runtime import return_memory
from wheelgate.gateway.server.shared_counters import SharedCounters
from wheelgate.gateway.server.site import Site
from wheelgate.services.maintenance.housekeeping import run_housekeeping
from wheelgate.services.maintenance.scrub import scrub
from wheelgate.services.usage import Usage
from wheelgate.store.db.database import Database
from wheelgate.store.tables import state

log = logging.getLogger(__name__)

POLL_INTERVAL = 1.0
FLUSH_INTERVAL = 2.0
LAST_USE_INTERVAL = 10.0
HOUSEKEEPING_INTERVAL = 3600.0
SCRUB_INTERVAL = 60.0
PEOPLE_INTERVAL = 60.0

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


def start_jobs(
    app: App, site: Site, usage: Usage, shared_counters: SharedCounters
) -> list[asyncio.Task[None]]:
    db, indexes = app.store.db, app.indexes

    def shared(name: str, interval: float, job: Job, first: float) -> Coroutine[Any, Any, None]:
        return every(interval, partial(run_once_per_interval, db, name, interval, job), first)

    async def release_memory() -> None:
        await indexes.packed_pages.release_if_idle()
        await return_memory()

    jobs = [
        every(POLL_INTERVAL, db.catch_up, first=0),
        every(POLL_INTERVAL, db.listen, first=0),
        every(POLL_INTERVAL, db.probe),
        every(POLL_INTERVAL, shared_counters.publish),
        every(FLUSH_INTERVAL, usage.flush),
        every(POLL_INTERVAL, release_memory),
        every(LAST_USE_INTERVAL, site.authenticator.note_uses),
        every(60, partial(asyncio.to_thread, app.store.temp_dir.sweep)),
        shared(
            "housekeeping",
            HOUSEKEEPING_INTERVAL,
            partial(run_housekeeping, app.store, indexes, app.settings.max_cache_size),
            first=60,
        ),
        shared("scrub", SCRUB_INTERVAL, partial(scrub, app.store, indexes), first=300),
    ]
    if app.settings.sso or app.settings.ldap:
        jobs.append(shared("people", PEOPLE_INTERVAL, app.providers.check_people, first=0))
    for name, advisories in indexes.advisories.items():
        jobs.append(every(app.settings.index[name].policy.advisories_refresh, advisories.refresh))
    for name, settings in indexes.graph.of_type(FollowerSettings).items():
        if not indexes.clients[name].offline:
            jobs.append(
                shared(f"sync {name}", settings.interval, indexes.followers[name].sync, first=0)
            )
    return [asyncio.create_task(job) for job in jobs]

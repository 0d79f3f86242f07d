"""Work that a running server repeats."""

import asyncio
from collections.abc import Coroutine
from functools import partial
from typing import Any

from wheelgate.config.indexes import FollowerSettings
from wheelgate.gateway.app import App
from wheelgate.gateway.server.admin_token import adopt_admin_token
from wheelgate.gateway.server.runtime import return_memory
from wheelgate.gateway.server.shared_counters import SharedCounters
from wheelgate.gateway.server.site import Site
from wheelgate.gateway.server.timers import every, in_one_process
from wheelgate.services.history.detection import ExposureDetector
from wheelgate.services.history.records import DownloadHistory
from wheelgate.services.maintenance.housekeeping import run_housekeeping
from wheelgate.services.maintenance.scrub import scrub
from wheelgate.services.status import save_health
from wheelgate.services.usage import Usage

POLL_INTERVAL = 1.0
FLUSH_INTERVAL = 2.0
LAST_USE_INTERVAL = 10.0
HOUSEKEEPING_INTERVAL = 3600.0
SCRUB_INTERVAL = 60.0
PEOPLE_INTERVAL = 60.0
QUARANTINE_INTERVAL = 30.0
ADMIN_TOKEN_INTERVAL = 5.0
WEBHOOK_INTERVAL = 0.5


def start_jobs(
    app: App, site: Site, usage: Usage, shared_counters: SharedCounters
) -> list[asyncio.Task[None]]:
    db, indexes = app.store.db, app.indexes

    shared = partial(in_one_process, db)

    async def release_memory() -> None:
        await indexes.packed_pages.release_if_idle()
        await db.release_idle()
        await return_memory()

    jobs = [
        every(POLL_INTERVAL, db.catch_up, first=0),
        every(POLL_INTERVAL, db.listen, first=0),
        every(POLL_INTERVAL, db.probe),
        every(POLL_INTERVAL, shared_counters.publish),
        every(FLUSH_INTERVAL, usage.flush),
        every(FLUSH_INTERVAL, partial(save_health, db, indexes)),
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
        *_webhook_jobs(app),
        *_history_jobs(app, usage),
    ]
    if token_file := app.settings.admin_token_file:
        jobs.append(every(ADMIN_TOKEN_INTERVAL, partial(adopt_admin_token, db, token_file)))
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


def _webhook_jobs(app: App) -> list[Coroutine[Any, Any, None]]:
    if not app.settings.webhook:
        return []
    from wheelgate.services.webhooks.sender import Sender  # Only for those with webhooks.

    senders = [
        Sender(name, webhook, app.store.db, app.settings.ca_file)
        for name, webhook in app.settings.webhook.items()
    ]
    app.indexes.other_clients += [sender.client for sender in senders]
    return [every(WEBHOOK_INTERVAL, sender.send_waiting, first=0) for sender in senders]


def _history_jobs(app: App, usage: Usage) -> list[Coroutine[Any, Any, None]]:
    db = app.store.db
    history = DownloadHistory(db, app.settings.download_history)
    expiry = in_one_process(db, "expire history", HOUSEKEEPING_INTERVAL, history.expire, first=120)
    if not app.settings.download_history:
        return [expiry]
    detector = ExposureDetector(db, app.indexes, history, usage.records.unchecked)
    interval = QUARANTINE_INTERVAL
    return [
        expiry,
        # In each process, since each loads advisories at its own time.
        every(POLL_INTERVAL, detector.check_rules),
        in_one_process(db, "quarantines", interval, detector.check_quarantines, first=interval),
    ]

"""The wiring of download history, exposures, the report and purging."""

from collections.abc import Coroutine
from functools import partial
from typing import Any

from wheelgate.gateway.api.history import HistoryQueries, HistoryRoutes
from wheelgate.gateway.app import App
from wheelgate.gateway.http.permissions import admin
from wheelgate.gateway.http.routing import Route
from wheelgate.gateway.server.timers import every, in_one_process
from wheelgate.gateway.web.history import HistoryPages
from wheelgate.gateway.web.routes import page_route
from wheelgate.gateway.wiring.parts import Parts
from wheelgate.services.history.detection import ExposureDetector
from wheelgate.services.history.records import DownloadHistory
from wheelgate.services.usage import Usage

RULES_INTERVAL = 1.0
QUARANTINE_INTERVAL = 30.0
EXPIRY_INTERVAL = 3600.0


def routes(parts: Parts) -> list[Route]:
    app, page = parts.app, partial(page_route, parts.middleware)
    history = DownloadHistory(app.store.db, app.settings.download_history)
    queries = HistoryQueries(app.store, app.indexes, history, parts.usage)
    pages = HistoryPages(app.store, queries)
    return [
        *HistoryRoutes(app.store, queries, app.settings.idle_timeout).routes(),
        page("GET", "/-/who", admin, pages.who),
        page("GET", "/-/report", admin, pages.report),
        page("POST", "/-/purge", admin, pages.purge),
        page("POST", "/-/exposures/dismiss", admin, pages.dismiss),
    ]


def jobs(app: App, usage: Usage) -> list[Coroutine[Any, Any, None]]:
    db = app.store.db
    history = DownloadHistory(db, app.settings.download_history)
    expiry = in_one_process(db, "expire history", EXPIRY_INTERVAL, history.expire, first=120)
    if not app.settings.download_history:
        return [expiry]
    detector = ExposureDetector(db, app.indexes, history, usage.records.unchecked)
    interval = QUARANTINE_INTERVAL
    return [
        expiry,
        # In each process, since each loads advisories at its own time.
        every(RULES_INTERVAL, detector.check_rules),
        in_one_process(db, "quarantines", interval, detector.check_quarantines, first=interval),
    ]

"""The HTTP side of the wiring: every route, the dispatcher and the fast path."""

from collections.abc import Callable
from contextlib import suppress

from wheelgate.auth.authenticator import Authenticator
from wheelgate.auth.minting import Minting
from wheelgate.core.errors import StorageError
from wheelgate.core.units import GIB
from wheelgate.gateway.app import App
from wheelgate.gateway.http.access_log import AccessLog
from wheelgate.gateway.http.disk_cache import DiskCache
from wheelgate.gateway.http.dispatcher import Dispatcher
from wheelgate.gateway.http.fast_path import FastPath
from wheelgate.gateway.http.forwarding import Forwarding
from wheelgate.gateway.http.rate_limits import RateLimiter
from wheelgate.gateway.http.response_cache import ResponseCache
from wheelgate.gateway.http.routing import Route, Router
from wheelgate.gateway.routes.files import FileRoutes
from wheelgate.gateway.routes.json_api import JsonRoutes
from wheelgate.gateway.routes.monitoring import MonitoringRoutes
from wheelgate.gateway.routes.osv import OsvRoutes
from wheelgate.gateway.routes.provenance import ProvenanceRoutes
from wheelgate.gateway.routes.rpc import RpcRoutes
from wheelgate.gateway.routes.signatures import SignatureRoutes
from wheelgate.gateway.routes.simple import SimpleRoutes
from wheelgate.gateway.routes.statistics import StatisticsRoutes
from wheelgate.gateway.routes.trusted_publishing import TrustedPublishingRoutes
from wheelgate.gateway.routes.uploads import UploadRoutes
from wheelgate.gateway.routes.views import ViewRoutes
from wheelgate.gateway.server.shared_counters import SharedCounters
from wheelgate.gateway.web.sessions import Sessions
from wheelgate.overlay.builder import PACKED_SHARE
from wheelgate.services.read_ahead import ReadAhead
from wheelgate.services.status import save_health
from wheelgate.services.usage import Usage
from wheelgate.store.rendered_pages import RenderedPages

MAX_RENDERED_PAGES = 4 * GIB


class Site:
    """What answers requests, for one reading of the settings."""

    def __init__(self, app: App, usage: Usage, shared_counters: SharedCounters) -> None:
        settings, db = app.settings, app.store.db
        self._app = app
        self._usage = usage
        self._forwarding = Forwarding(settings)
        verify = app.providers.verify_id_token
        self.authenticator = Authenticator(db, app.resolver, app.roles, verify)
        self._minting = Minting(db, app.roles, verify) if verify else None
        self._sessions = Sessions(db, self.authenticator, self._forwarding)
        self._limiter = limiter = RateLimiter(settings.rate_limit, settings.redis)
        cap = min(settings.max_cache_size, MAX_RENDERED_PAGES)
        files = RenderedPages(settings.data_dir / "pages", cap, app.store.temp_dir)
        memory = settings.memory_cache - settings.memory_cache // PACKED_SHARE
        self.responses = ResponseCache(memory, DiskCache(files, settings))
        self.read_ahead = ReadAhead(
            settings.read_ahead, app.indexes, app.counters, self.responses.builds_under_way
        )
        self.access_log = AccessLog(settings.log_format == "json") if settings.access_log else None
        self._monitoring = MonitoringRoutes(db, app.indexes, shared_counters, settings)
        self.router = Router(settings.graph, self._client_routes(), self._routes_for_people)
        shared = db, self.authenticator, app.access, self._forwarding, limiter, self.access_log
        self.handle = Dispatcher(self.router, *shared, app.counters, self._sessions.holder).handle
        self._fast_path = FastPath(self.responses, *shared, usage, app.counters)
        self.fast_path = self._fast_path.respond

    def report_when_not_ready(self, problem: Callable[[], str | None]) -> None:
        self._monitoring.settings_problem = problem

    def drain(self) -> None:
        self._monitoring.is_draining = True
        self._fast_path.end_keep_alive()

    async def close(self) -> None:
        await self.read_ahead.close()
        await self.responses.close()
        with suppress(StorageError):
            await self.authenticator.note_uses()
            await save_health(self._app.store.db, self._app.indexes)
        if self.access_log:
            self.access_log.flush()

    def _client_routes(self) -> list[Route]:
        app, responses, usage, ahead = self._app, self.responses, self._usage, self.read_ahead
        settings, db, blobs = app.settings, app.store.db, app.store.blobs
        indexes, catalog, access = app.indexes, app.catalog, app.access
        simple = SimpleRoutes(catalog, responses, ahead)
        return [
            *simple.routes(),
            *FileRoutes(
                settings, indexes, catalog, access, blobs, responses, usage, ahead, self._forwarding
            ).routes(),
            *self._monitoring.routes(),
            *UploadRoutes(settings, app.store).routes(),
            *RpcRoutes(db, access, settings.idle_timeout).routes(),
            *JsonRoutes(indexes, catalog, responses, self._forwarding).routes(),
            *SignatureRoutes(settings.graph, db, catalog, responses).routes(),
            *StatisticsRoutes(db, access, responses, usage, app.mirrors).routes(),
            *TrustedPublishingRoutes(
                self._minting, settings.workload_audience, settings.idle_timeout
            ).routes(),
            *OsvRoutes(indexes, access, settings.idle_timeout).routes(),
            *ProvenanceRoutes(indexes, catalog, db).routes(),
            *ViewRoutes(simple).routes(),
        ]

    def _routes_for_people(self) -> list[Route]:
        # Imported late: a server that only installers call need not hold all this.
        from wheelgate.gateway.server.management import management_routes

        return management_routes(
            self._app, self._usage, self._forwarding, self._sessions, self._limiter
        )

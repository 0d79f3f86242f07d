"""Every route, and what happens to a request on its way to one."""

import logging
from contextlib import suppress

from aiohttp import hdrs, web

from wheelgate.auth.authenticator import Authenticator, Unverified
from wheelgate.auth.principals import ANONYMOUS, Principal
from wheelgate.core.errors import Forbidden, StorageError, Unauthenticated, WheelgateError
from wheelgate.gateway.app import App
from wheelgate.gateway.http.errors import error_response
from wheelgate.gateway.http.forwarding import Forwarding
from wheelgate.gateway.http.rate_limits import RateLimiter
from wheelgate.gateway.http.response_cache import ResponseCache
from wheelgate.gateway.http.routing import Kind, RequestContext, Route, Router
from wheelgate.gateway.routes.files import FileRoutes
from wheelgate.gateway.routes.json_api import JsonRoutes
from wheelgate.gateway.routes.monitoring import MonitoringRoutes
from wheelgate.gateway.routes.rpc import RpcRoutes
from wheelgate.gateway.routes.signatures import SignatureRoutes
from wheelgate.gateway.routes.simple import SimpleRoutes
from wheelgate.gateway.routes.statistics import StatisticsRoutes
from wheelgate.gateway.routes.uploads import UploadRoutes
from wheelgate.gateway.server.shared_counters import SharedCounters
from wheelgate.gateway.web.routes import web_routes
from wheelgate.overlay.builder import PACKED_SHARE
from wheelgate.services.read_ahead import ReadAhead
from wheelgate.services.usage import Usage

log = logging.getLogger(__name__)


def _refuse_cross_site(request: web.BaseRequest) -> None:
    """A browser resends a token that it was once given, whichever site's form is submitted."""
    is_foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    if is_foreign and request.method not in ("GET", "HEAD"):
        raise Forbidden("A page on another site cannot make changes here")


class Dispatcher:
    def __init__(self, app: App, usage: Usage, shared_counters: SharedCounters) -> None:
        settings, db = app.settings, app.store.db
        self._db = db
        self._counters = app.counters
        self._forwarding = Forwarding(settings)
        self._tokens = Authenticator(db)
        memory = settings.memory_cache - settings.memory_cache // PACKED_SHARE
        self.responses = ResponseCache(memory, db, self._tokens, usage, app.counters)
        self._limiter = RateLimiter(settings.rate_limit, settings.redis)
        self._logs_requests = settings.access_log
        self.responses.routed_kinds = (
            {"listing", "files"} if settings.access_log else {*self._limiter.rates}
        )
        self.read_ahead = ReadAhead(
            settings.read_ahead, app.indexes, app.counters, self.responses.under_way
        )
        self.router = Router(settings, self._routes(app, usage, shared_counters))

    def _routes(self, app: App, usage: Usage, shared_counters: SharedCounters) -> list[Route]:
        settings, store = app.settings, app.store
        indexes, access, responses = app.indexes, app.access, self.responses
        return [
            *SimpleRoutes(app.catalog, access, responses, self.read_ahead).routes(),
            *FileRoutes(app, responses, usage, self.read_ahead).routes(),
            *MonitoringRoutes(app, shared_counters).routes(),
            *UploadRoutes(settings, store).routes(),
            *RpcRoutes(settings, store.db, access).routes(),
            *JsonRoutes(indexes, app.catalog, access, responses, self._forwarding).routes(),
            *SignatureRoutes(settings, store.db, app.catalog, access, responses).routes(),
            *StatisticsRoutes(store.db, access, responses, usage, app.mirrors).routes(),
            *web_routes(app, self._tokens, self._forwarding, usage),
        ]

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        kind: Kind = "other"
        context = RequestContext(request, ANONYMOUS, self._forwarding.path(request), {}, "")
        path = context.path
        try:
            is_form = request.method == "POST" and request.content_type.startswith("multipart/")
            host = self._forwarding.host(request)
            route, context.index, context.params = self.router.resolve(
                request.method, host, path, is_form
            )
            kind = route.kind
            _refuse_cross_site(request)
            context.principal = await self._identify(request)
            response = await self._within_limits(route, context)
        except WheelgateError as error:
            if error.status >= 500:
                log.warning("%s %r: %s", request.method, path, error)
            response = error_response(error, as_json=path.startswith("/-/api/"))
        except ConnectionError:
            response = web.Response(status=499, reason="Connection lost")
            if request.transport:
                request.transport.abort()
        except Exception:
            log.exception("%s %r failed", request.method, path)
            unexpected = WheelgateError("The server failed; its log says why")
            response = error_response(unexpected, as_json=path.startswith("/-/api/"))
            if request.writer.output_size and request.transport:  # Too late for a status.
                request.transport.abort()
        self._record(request, path, kind, context.principal, response)
        return response

    async def _within_limits(self, route: Route, context: RequestContext) -> web.StreamResponse:
        request, principal = context.request, context.principal
        if route.kind in self._limiter.rates:
            who = (
                f"token {principal.name}"
                if principal.is_known
                else self._forwarding.client(request)
            )
            await self._limiter.spend(route.kind, who)
        is_refused = False
        try:
            response = await route.handler(context)
            is_refused = response.status == 401
            return response
        except Unauthenticated:
            is_refused = True
            raise
        finally:
            # Installers ask with no credentials first, which is no failure.
            if is_refused and (hdrs.AUTHORIZATION in request.headers or request.method == "POST"):
                await self._limiter.spend("failed_auth", self._forwarding.client(request))

    def _record(
        self,
        request: web.BaseRequest,
        path: str,
        kind: Kind,
        principal: Principal,
        response: web.StreamResponse,
    ) -> None:
        size = response.content_length or 0 if request.method != "HEAD" else 0
        self._counters["requests", kind, str(response.status)] += 1
        if response.status < 300:
            self._counters["sent_bytes", kind] += size
        if self._logs_requests:
            fields = {
                "client": self._forwarding.client(request),
                "token": principal.name,
                "method": request.method,
                "path": path,
                "status": response.status,
                "bytes": size,
            }
            log.info("%s", " ".join(map(str, fields.values())), extra={"fields": fields})

    async def _identify(self, request: web.BaseRequest) -> Principal:
        """Also brings this process up to date. Without the database, public pages still go out."""
        authorization = request.headers.get(hdrs.AUTHORIZATION)
        with suppress(StorageError):
            await self._db.sync()
            return await self._tokens.identify(authorization)
        return Unverified("unverified", is_known=False)

"""Every route, and what happens to a request on its way to one."""

import logging
from contextlib import suppress

from aiohttp import hdrs, web

from config.errors import WheelgateError
from gateway.access import Authenticator, Unverified
from gateway.grants import ANONYMOUS, Caller
from gateway.http.failures import failure
from gateway.http.files import FileRoutes
from gateway.http.forwarding import Forwarding
from gateway.http.json_api import JsonRoutes
from gateway.http.monitoring import MonitoringRoutes
from gateway.http.routing import Call, Kind, Route, Router
from gateway.http.rpc import RpcRoutes
from gateway.http.signatures import SignatureRoutes
from gateway.http.simple import SimpleRoutes
from gateway.http.statistics import StatisticsRoutes
from gateway.http.uploads import UploadRoutes
from gateway.http.warm import Warm
from gateway.indexes import PACKED_SHARE
from gateway.limits import Limiter
from gateway.read_ahead import ReadAhead
from gateway.shared_tally import SharedTally
from gateway.usage import Usage
from gateway.web.routes import web_routes
from gateway.wiring import Gateway
from protocol.errors import Forbidden, StorageError, Unauthenticated

log = logging.getLogger(__name__)


def _refuse_cross_site(request: web.BaseRequest) -> None:
    """A browser resends a token that it was once given, whichever site's form is submitted."""
    is_foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    if is_foreign and request.method not in ("GET", "HEAD"):
        raise Forbidden("A page on another site cannot make changes here")


class Site:
    def __init__(self, gateway: Gateway, usage: Usage, tallies: SharedTally) -> None:
        settings, db = gateway.settings, gateway.store.db
        self._db = db
        self._tally = gateway.tally
        self._forwarding = Forwarding(settings)
        self._tokens = Authenticator(db)
        memory = settings.memory_cache - settings.memory_cache // PACKED_SHARE
        self.warm = Warm(memory, db, self._tokens, usage, gateway.tally)
        self._limiter = Limiter(settings.rate_limit, settings.redis)
        self._logs_requests = settings.access_log
        self.warm.routed_kinds = (
            {"listing", "files"} if settings.access_log else {*self._limiter.rates}
        )
        self.read_ahead = ReadAhead(
            settings.read_ahead, gateway.indexes, gateway.tally, self.warm.under_way
        )
        self.router = Router(settings, self._routes(gateway, usage, tallies))

    def _routes(self, gateway: Gateway, usage: Usage, tallies: SharedTally) -> list[Route]:
        settings, store = gateway.settings, gateway.store
        indexes, access, warm = gateway.indexes, gateway.access, self.warm
        return [
            *SimpleRoutes(indexes, access, warm, self.read_ahead).routes(),
            *FileRoutes(gateway, warm, usage, self.read_ahead).routes(),
            *MonitoringRoutes(gateway, tallies).routes(),
            *UploadRoutes(settings, store).routes(),
            *RpcRoutes(settings, store.db, access).routes(),
            *JsonRoutes(indexes, access, warm, self._forwarding).routes(),
            *SignatureRoutes(settings, store.db, indexes, access, warm).routes(),
            *StatisticsRoutes(store.db, access, warm, usage, indexes.mirrors).routes(),
            *web_routes(gateway, self._tokens, self._forwarding, usage),
        ]

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        kind: Kind = "other"
        call = Call(request, ANONYMOUS, self._forwarding.path(request), {}, "")
        path = call.path
        try:
            is_form = request.method == "POST" and request.content_type.startswith("multipart/")
            host = self._forwarding.host(request)
            route, call.index, call.params = self.router.resolve(
                request.method, host, path, is_form
            )
            kind = route.kind
            _refuse_cross_site(request)
            call.caller = await self._identify(request)
            response = await self._within_limits(route, call)
        except WheelgateError as error:
            if error.status >= 500:
                log.warning("%s %r: %s", request.method, path, error)
            response = failure(error, as_json=path.startswith("/-/api/"))
        except ConnectionError:
            response = web.Response(status=499, reason="Connection lost")
            if request.transport:
                request.transport.abort()
        except Exception:
            log.exception("%s %r failed", request.method, path)
            unexpected = WheelgateError("The server failed; its log says why")
            response = failure(unexpected, as_json=path.startswith("/-/api/"))
            if request.writer.output_size and request.transport:  # Too late for a status.
                request.transport.abort()
        self._record(request, path, kind, call.caller, response)
        return response

    async def _within_limits(self, route: Route, call: Call) -> web.StreamResponse:
        request, caller = call.request, call.caller
        if route.kind in self._limiter.rates:
            who = f"token {caller.name}" if caller.is_known else self._forwarding.client(request)
            await self._limiter.spend(route.kind, who)
        is_refused = False
        try:
            response = await route.handler(call)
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
        caller: Caller,
        response: web.StreamResponse,
    ) -> None:
        size = response.content_length or 0 if request.method != "HEAD" else 0
        self._tally["requests", kind, str(response.status)] += 1
        if response.status < 300:
            self._tally["sent_bytes", kind] += size
        if self._logs_requests:
            fields = {
                "client": self._forwarding.client(request),
                "token": caller.name,
                "method": request.method,
                "path": path,
                "status": response.status,
                "bytes": size,
            }
            log.info("%s", " ".join(map(str, fields.values())), extra={"fields": fields})

    async def _identify(self, request: web.BaseRequest) -> Caller:
        """Also brings this process up to date. Without the database, public pages still go out."""
        authorization = request.headers.get(hdrs.AUTHORIZATION)
        with suppress(StorageError):
            await self._db.sync()
            return await self._tokens.identify(authorization)
        return Unverified("unverified", is_known=False)

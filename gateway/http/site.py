"""Every route, and what happens to a request on its way to one."""

import logging
from contextlib import suppress

from aiohttp import hdrs, web

from config.errors import WheelgateError
from gateway.access import Authenticator, Unverified
from gateway.grants import Caller
from gateway.http.failures import failure
from gateway.http.files import FileRoutes
from gateway.http.forwarding import Forwarding
from gateway.http.json_api import JsonRoutes
from gateway.http.routing import Call, Kind, Route, Router
from gateway.http.rpc import RpcRoutes
from gateway.http.signatures import SignatureRoutes
from gateway.http.simple import SimpleRoutes
from gateway.http.statistics import StatisticsRoutes
from gateway.http.uploads import UploadRoutes
from gateway.http.warm import Warm
from gateway.indexes import PACKED_SHARE
from gateway.usage import Usage
from gateway.web.routes import web_routes
from gateway.wiring import Gateway
from protocol.errors import Forbidden, StorageError

log = logging.getLogger(__name__)


def _refuse_cross_site(request: web.BaseRequest) -> None:
    """A browser resends a token that it was once given, whichever site's form is submitted."""
    is_foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    if is_foreign and request.method not in ("GET", "HEAD"):
        raise Forbidden("A page on another site cannot make changes here")


class Site:
    def __init__(self, gateway: Gateway, usage: Usage) -> None:
        settings, db = gateway.settings, gateway.store.db
        self._db = db
        self._tally = gateway.tally
        self._forwarding = Forwarding(settings)
        self._tokens = Authenticator(db)
        memory = settings.memory_cache - settings.memory_cache // PACKED_SHARE
        self.warm = Warm(memory, db, self._tokens, usage, gateway.tally)
        self.router = Router(settings, self._routes(gateway, usage))

    def _routes(self, gateway: Gateway, usage: Usage) -> list[Route]:
        settings, store = gateway.settings, gateway.store
        indexes, access, warm = gateway.indexes, gateway.access, self.warm
        return [
            *SimpleRoutes(indexes, access, warm).routes(),
            *FileRoutes(settings, indexes, access, warm, usage).routes(),
            *UploadRoutes(settings, store).routes(),
            *RpcRoutes(settings, store.db, access).routes(),
            *JsonRoutes(indexes, access, warm, self._forwarding).routes(),
            *SignatureRoutes(settings, store.db, indexes, access, warm).routes(),
            *StatisticsRoutes(store.db, access, warm, usage, indexes.mirrors).routes(),
            *web_routes(gateway, self._tokens, self._forwarding, usage),
        ]

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        kind: Kind = "other"
        path = self._forwarding.path(request)
        try:
            is_form = request.method == "POST" and request.content_type.startswith("multipart/")
            host = self._forwarding.host(request)
            route, index, params = self.router.resolve(request.method, host, path, is_form)
            kind = route.kind
            _refuse_cross_site(request)
            caller = await self._identify(request)
            response = await route.handler(Call(request, caller, path, params, index))
        except WheelgateError as error:
            if error.status >= 500:
                log.warning("%s %r: %s", request.method, path, error)
            response = failure(error, as_json=path.startswith("/-/api/"))
        except ConnectionError:
            response = web.Response(status=499, reason="Connection lost")
            response.force_close()
            if request.transport:
                request.transport.abort()
        self._tally["requests", kind, str(response.status)] += 1
        if response.status < 300 and request.method != "HEAD":
            self._tally["sent_bytes", kind] += response.content_length or 0
        return response

    async def _identify(self, request: web.BaseRequest) -> Caller:
        """Also brings this process up to date. Without the database, public pages still go out."""
        authorization = request.headers.get(hdrs.AUTHORIZATION)
        with suppress(StorageError):
            await self._db.sync()
            return await self._tokens.identify(authorization)
        return Unverified("unverified", is_known=False)

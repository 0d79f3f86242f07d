"""What happens to a request on its way to its route's handler, and after it."""

import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from aiohttp import hdrs, web

from wheelgate.auth.access import Access
from wheelgate.auth.authenticator import Authenticator, Unverified
from wheelgate.auth.principals import ANONYMOUS, Principal
from wheelgate.core.counters import Counters, count_request
from wheelgate.core.errors import (
    Blocked,
    Forbidden,
    Invalid,
    StorageError,
    Unauthenticated,
    WheelgateError,
)
from wheelgate.gateway.http.access_log import AccessLog
from wheelgate.gateway.http.context import RequestContext
from wheelgate.gateway.http.errors import error_response
from wheelgate.gateway.http.forwarding import Forwarding
from wheelgate.gateway.http.rate_limits import RateLimiter
from wheelgate.gateway.http.request_ids import current_trace
from wheelgate.gateway.http.routing import Route, Router
from wheelgate.store.db.database import Database
from wheelgate.store.db.migrate import Outdated

log = logging.getLogger(__name__)
_ALWAYS_ANSWERED = ("/-/health", "/-/metrics")


class Dispatcher:
    """Routes a request, identifies, limits and authorises its sender, and records the outcome."""

    def __init__(
        self,
        router: Router,
        db: Database,
        authenticator: Authenticator,
        access: Access,
        forwarding: Forwarding,
        limiter: RateLimiter,
        access_log: AccessLog | None,
        counters: Counters,
        session_holder: Callable[[web.BaseRequest], Awaitable[Principal]],
    ) -> None:
        self._session_holder = session_holder
        self._router = router
        self._db = db
        self._authenticator = authenticator
        self._access = access
        self._forwarding = forwarding
        self._limiter = limiter
        self._access_log = access_log
        self._counters = counters

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        context = RequestContext(request, self._forwarding.path(request))
        is_api = context.path.startswith("/-/api/")
        try:
            route = self._resolve(context)
            _refuse_cross_site(request)
            context.principal = await self._identify(request, route)
            if self._db.is_outdated and context.path not in _ALWAYS_ANSWERED:
                raise Outdated  # Even what is in memory may since have been blocked or revoked.
            response = await self._within_limits(route, context)
        except WheelgateError as error:
            if error.status >= 500:
                log.warning("%s %r: %s", request.method, context.path, error)
            response = error_response(error, is_api, self._page_about(error, context))
        except ConnectionError:
            response = web.Response(status=499, reason="Connection lost")
            if request.transport:
                request.transport.abort()
        except Exception:
            log.exception("%s %r failed", request.method, context.path)
            response = error_response(WheelgateError("The server failed; its log says why"), is_api)
            if request.writer.output_size and request.transport:  # Too late for a status.
                request.transport.abort()
        self._record(context, response)
        return response

    def _page_about(self, error: WheelgateError, context: RequestContext) -> str:
        """The web page that explains a blocked file."""
        if isinstance(error, Blocked) and error.project and context.kind == "files":
            with suppress(Invalid):
                base = self._forwarding.base_url(context.request)
                return f"{base}/-/indexes/{context.index}/projects/{error.project}"
        return ""

    def _resolve(self, context: RequestContext) -> Route:
        request = context.request
        is_form = request.method == "POST" and request.content_type.startswith("multipart/")
        host = self._forwarding.host(request)
        context.mounted = self._forwarding.mounted(host)
        context.public_files_url = self._forwarding.public_files_url(host)
        route, context.index, context.params = self._router.resolve(
            request.method, context.mounted, context.path, is_form
        )
        is_download = route.method == "GET" and route.kind != "other" and not route.middleware
        if context.public_files_url and not is_download:
            # Whoever uploads or signs in there may believe that it is PyPI.
            raise Forbidden("Under PyPI's names this gateway only serves packages; use its own")
        context.kind = route.kind
        if context.index in self._access.graph:
            context.is_guarded = self._access.is_guarded(context.index)
        return route

    async def _identify(self, request: web.BaseRequest, route: Route) -> Principal:
        """Also brings this process up to date. Without the database, public pages still go out."""
        with suppress(StorageError):
            await self._db.sync()
            if route.kind == "files" and hdrs.AUTHORIZATION not in request.headers:
                return await self._session_holder(request)
            return await self._authenticator.identify(request.headers.get(hdrs.AUTHORIZATION))
        return Unverified("unverified", is_known=False)

    async def _within_limits(self, route: Route, context: RequestContext) -> web.StreamResponse:
        request = context.request
        if route.kind in self._limiter.budgets:
            client = self._forwarding.client(request)
            await self._limiter.spend(route.kind, context.principal, client)
        handle, is_refused = partial(self._authorised, route), False
        try:
            response = await (
                route.middleware(context, handle) if route.middleware else handle(context)
            )
            is_refused = response.status == 401
            return response
        except Unauthenticated:
            is_refused = True
            raise
        finally:
            # Installers ask with no credentials first, which is no failure.
            if is_refused and (hdrs.AUTHORIZATION in request.headers or request.method == "POST"):
                client = self._forwarding.client(request)
                await self._limiter.spend("failed_auth", ANONYMOUS, client)

    async def _authorised(self, route: Route, context: RequestContext) -> web.StreamResponse:
        route.permission(self._access, context)
        return await route.handler(context)

    def _record(self, context: RequestContext, response: web.StreamResponse) -> None:
        request, status = context.request, response.status
        size = response.content_length or 0 if request.method != "HEAD" else 0
        trace = current_trace.get()
        took = time.perf_counter() - trace.started
        count_request(self._counters, context.kind, status, took)
        if status < 300:
            self._counters["sent_bytes", context.kind] += size
        if self._access_log:
            client, name = self._forwarding.client(request), context.principal.name
            path = context.path.encode(errors="replace").decode()
            agent = request.headers.get(hdrs.USER_AGENT, "").encode(errors="replace").decode()
            self._access_log.add(
                (
                    time.time(),
                    client,
                    name,
                    request.method,
                    path,
                    status,
                    size,
                    took,
                    trace.id,
                    agent,
                )
            )
            self._access_log.flush()


def _refuse_cross_site(request: web.BaseRequest) -> None:
    """A browser resends a token that it was once given, whichever site's form is submitted."""
    is_foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    if is_foreign and request.method not in ("GET", "HEAD"):
        raise Forbidden("A page on another site cannot make changes here")

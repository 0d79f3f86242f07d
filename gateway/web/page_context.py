"""What every page shares: who is looking, its form, its headers, and how an error is shown."""

import logging
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

from aiohttp import web

from wheelgate.core.errors import Invalid, Unauthenticated, WheelgateError
from wheelgate.core.names import printable
from wheelgate.core.units import KIB, Size
from wheelgate.gateway.http.errors import error_response
from wheelgate.gateway.http.forms import small_body
from wheelgate.gateway.http.reports import Reports
from wheelgate.gateway.http.routing import Handler, RequestContext
from wheelgate.gateway.web.rendering import render
from wheelgate.gateway.web.sessions import Sessions, check_csrf, cookie_in, csrf_of, new_cookie
from wheelgate.services.visibility import Visibility

log = logging.getLogger(__name__)

MAX_FORM = Size(64 * KIB)
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "private, no-store",
    "Referrer-Policy": "same-origin",  # A page's address can hold a private name.
    "X-Content-Type-Options": "nosniff",
    # A crawler that followed dependencies would pull all of PyPI through the cache.
    "X-Robots-Tag": "noindex, nofollow",
}
_OWN_PAGE = re.compile(r"-(/[\w@-][\w.@-]*)+(\?[!-~]*)?", re.ASCII)


@dataclass
class PageContext:
    context: RequestContext
    visibility: Visibility
    cookie: str
    is_signed_in: bool = False
    """By a session. A token in a header can read pages, but cannot send their forms."""
    form: dict[str, str] = field(default_factory=dict)

    @property
    def here(self) -> str:
        """The page to come back to after signing in, from the root."""
        if self.context.path == "/-/sign-in":
            place = self.form.get("next", self.context.request.query.get("next", ""))
        elif self.context.request.method == "POST":
            place = (
                self.context.path[1:].rpartition("/")[0] if "project" in self.context.params else ""
            )
        else:
            query = self.context.request.rel_url.raw_query_string
            place = self.context.path[1:] + (f"?{query}" if query else "")
        return place if _OWN_PAGE.fullmatch(place) else ""

    async def page(self, template: str, status: int = 200, /, **values: object) -> web.Response:
        shared = {
            "root": self.context.to_root,
            "here": self.here,
            "query": self.context.request.query,
            "visibility": self.visibility,
            "csrf": csrf_of(self.cookie),
            "is_signed_in": self.is_signed_in,
        }
        body = await render(template, shared | values)
        return web.Response(
            status=status, body=body, content_type="text/html", charset="utf-8", headers=HEADERS
        )

    def go_to(self, place: str) -> web.Response:
        return web.Response(
            status=303, headers={"Location": self.context.to_root + place, **HEADERS}
        )


View = Callable[[PageContext], Awaitable[web.Response]]


class PageMiddleware:
    def __init__(self, sessions: Sessions, reports: Reports, idle_timeout: float) -> None:
        self._sessions = sessions
        self._reports = reports
        self._idle_timeout = idle_timeout

    def handler(self, view: View, needs_session: bool = True) -> Handler:
        """A POST reaches its view only with its CSRF value and, if it needs one, a session."""

        async def handle(context: RequestContext) -> web.StreamResponse:
            visit = PageContext(
                context,
                self._reports.visibility(context, context.principal),
                cookie_in(context.request),
            )
            try:
                if (principal := await self._sessions.principal(visit.cookie)).is_known:
                    visit.visibility, visit.is_signed_in = (
                        self._reports.visibility(context, principal),
                        True,
                    )
                    context.principal = principal  # For the access log.
                if context.request.method == "POST":
                    if needs_session and not visit.is_signed_in:
                        raise Unauthenticated("Sign in to make changes")
                    visit.form = await self._form(context)
                    check_csrf(visit.cookie, visit.form.get("csrf", ""))
                return await view(visit)
            except WheelgateError as error:
                return await self._refusal(visit, error)

        return handle

    async def ask_for_token(self, visit: PageContext, refusal: str = "") -> web.Response:
        """The form needs a cookie for its CSRF value. That one is never a session's."""
        is_new = not visit.cookie
        visit.cookie = visit.cookie or new_cookie()
        response = await visit.page("sign_in", 401 if refusal else 200, refusal=refusal)
        if is_new:
            self._sessions.set_cookie(visit.context.request, response, visit.cookie)
        if refusal:
            # Not Basic, for which a browser would put its own dialog over the form.
            response.headers["WWW-Authenticate"] = 'Bearer realm="wheelgate"'
        return response

    async def _form(self, context: RequestContext) -> dict[str, str]:
        body = await small_body(context.request, MAX_FORM, self._idle_timeout)
        try:
            fields = parse_qsl(body.decode(), keep_blank_values=True, max_num_fields=20)
        except ValueError as error:
            raise Invalid("The form cannot be read") from error
        return {name: printable(value).strip() for name, value in fields}

    async def _refusal(self, visit: PageContext, error: WheelgateError) -> web.Response:
        if isinstance(error, Unauthenticated):
            return await self.ask_for_token(visit, str(error))
        if error.status >= 500:
            log.warning("%s %r: %s", visit.context.request.method, visit.context.path, error)
        response = await visit.page("error", error.status, code=error.status, message=str(error))
        if retry_after := error_response(error).headers.get("Retry-After"):
            response.headers["Retry-After"] = retry_after
        return response

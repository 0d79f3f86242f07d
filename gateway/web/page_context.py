"""What every web page shares: its session, its form, its headers, and how an error is shown."""

import logging
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, fields
from functools import partial
from urllib.parse import parse_qsl

from aiohttp import web

from wheelgate.config.settings import Settings
from wheelgate.core.errors import Invalid, Unauthenticated, WheelgateError
from wheelgate.core.names import printable
from wheelgate.core.units import KIB, Size
from wheelgate.gateway.http.bodies import small_body
from wheelgate.gateway.http.context import RequestContext
from wheelgate.gateway.http.errors import error_response
from wheelgate.gateway.http.reports import Reports
from wheelgate.gateway.http.routing import Handler
from wheelgate.gateway.web import rendering, repeats
from wheelgate.gateway.web.sessions import Sessions, check_csrf, cookie_in, csrf_of, new_cookie
from wheelgate.services.visibility import Visibility
from wheelgate.store.db.database import Database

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


@dataclass(slots=True, kw_only=True)
class PageContext(RequestContext):
    """A request for a web page, with its session and its form."""

    visibility: Visibility
    cookie: str
    has_people: bool
    is_signed_in: bool = False
    """By a session. A token in a header can read pages, but cannot send their forms."""
    form: dict[str, str] = field(default_factory=dict)

    @property
    def here(self) -> str:
        """The page to come back to after signing in, from the root."""
        if self.path.startswith("/-/sign-in"):
            place = self.form.get("next", self.request.query.get("next", ""))
        elif self.request.method == "POST":
            place = self.path[1:].rpartition("/")[0] if "project" in self.params else ""
        else:
            query = self.request.rel_url.raw_query_string
            place = self.path[1:] + (f"?{query}" if query else "")
        return place if _OWN_PAGE.fullmatch(place) else ""

    async def render(self, template: str, status: int = 200, /, **values: object) -> web.Response:
        shared = {
            "root": self.to_root,
            "here": self.here,
            "query": self.request.query,
            "visibility": self.visibility,
            "csrf": csrf_of(self.cookie),
            "is_signed_in": self.is_signed_in,
            "has_people": self.has_people,
        }
        body = await rendering.render(template, shared | values)
        return web.Response(
            status=status, body=body, content_type="text/html", charset="utf-8", headers=HEADERS
        )

    def redirect(self, place: str) -> web.Response:
        return web.Response(status=303, headers={"Location": self.to_root + place, **HEADERS})


View = Callable[[PageContext], Awaitable[web.Response]]


class PageMiddleware:
    """Runs around every page: reads its session and its form, and shows its errors."""

    def __init__(
        self, db: Database, sessions: Sessions, reports: Reports, settings: Settings
    ) -> None:
        self._db = db
        self._sessions = sessions
        self._reports = reports
        self._idle_timeout = settings.idle_timeout
        self._ways_in = {"has_sso": bool(settings.sso), "has_ldap": bool(settings.ldap)}

    async def __call__(
        self, context: RequestContext, handle: Handler, needs_session: bool = True
    ) -> web.StreamResponse:
        """A POST reaches its view only with its CSRF value and, if it needs one, a session."""
        given = {each.name: getattr(context, each.name) for each in fields(context)}
        visibility, cookie = self._reports.visibility(context), cookie_in(context.request)
        page = PageContext(
            **given, visibility=visibility, cookie=cookie, has_people=any(self._ways_in.values())
        )
        try:
            if (principal := await self._sessions.principal(cookie)).is_known:
                page.principal = context.principal = principal  # The second for the access log.
                page.visibility, page.is_signed_in = self._reports.visibility(page), True
            if page.request.method == "POST":
                if needs_session and not page.is_signed_in:
                    raise Unauthenticated("Sign in to make changes")
                page.form = await self._form(page)
                if not _is_harmless_sign_out(page):
                    check_csrf(cookie, page.form.get("csrf", ""))
                if needs_session:
                    sent = f"{page.path} {page.form}"
                    return await repeats.once(self._db, cookie, sent, partial(handle, page))
            return await handle(page)
        except WheelgateError as error:
            return await self._refusal(page, error)

    async def ask_to_sign_in(self, context: PageContext, refusal: str = "") -> web.Response:
        """The form needs a cookie for its CSRF value. That one is never a session's."""
        is_new = not context.cookie
        context.cookie = context.cookie or new_cookie()
        response = await context.render(
            "sign_in", 401 if refusal else 200, refusal=refusal, **self._ways_in
        )
        if is_new:
            self._sessions.set_cookie(context.request, response, context.cookie)
        if refusal:
            # Not Basic, for which a browser would put its own dialog over the form.
            response.headers["WWW-Authenticate"] = 'Bearer realm="wheelgate"'
        return response

    async def _form(self, context: RequestContext) -> dict[str, str]:
        body = await small_body(context.request, MAX_FORM, self._idle_timeout)
        try:
            pairs = parse_qsl(body.decode(), keep_blank_values=True, max_num_fields=20)
        except ValueError as error:
            raise Invalid("The form cannot be read") from error
        return {k: v if k == "password" else printable(v).strip() for k, v in pairs}

    async def _refusal(self, context: PageContext, error: WheelgateError) -> web.Response:
        if isinstance(error, Unauthenticated):
            return await self.ask_to_sign_in(context, str(error))
        if error.status >= 500:
            log.warning("%s %r: %s", context.request.method, context.path, error)
        response = await context.render(
            "error", error.status, code=error.status, message=str(error)
        )
        if retry_after := error_response(error).headers.get("Retry-After"):
            response.headers["Retry-After"] = retry_after
        return response


def _is_harmless_sign_out(page: PageContext) -> bool:
    """A tab that is older than the session has another session's CSRF value."""
    is_own = page.request.headers.get("Sec-Fetch-Site") == "same-origin"
    return page.path == "/-/sign-out" and (is_own or not page.is_signed_in)

"""Signing in, by a provider, a password or a token, and signing out."""

from typing import TYPE_CHECKING

from aiohttp import web

from wheelgate.auth.people import Identity, People
from wheelgate.auth.principals import ANONYMOUS
from wheelgate.auth.providers.configured import Providers
from wheelgate.core.errors import NotFound
from wheelgate.gateway.http.forwarding import Forwarding
from wheelgate.gateway.http.rate_limits import RateLimiter
from wheelgate.gateway.web.page_context import HEADERS, PageContext, PageMiddleware
from wheelgate.gateway.web.sessions import Sessions, new_cookie

if TYPE_CHECKING:
    from wheelgate.auth.providers.sso import SsoProvider

CALLBACK = "/-/sign-in/sso/callback"


class SignInPages:
    """The ways to begin and end a session."""

    def __init__(
        self,
        providers: Providers,
        people: People,
        sessions: Sessions,
        middleware: PageMiddleware,
        forwarding: Forwarding,
        limiter: RateLimiter,
    ) -> None:
        self._providers = providers
        self._people = people
        self._sessions = sessions
        self._middleware = middleware
        self._forwarding = forwarding
        self._limiter = limiter

    async def form(self, context: PageContext) -> web.Response:
        return await self._middleware.ask_to_sign_in(context)

    async def sign_in(self, context: PageContext) -> web.Response:
        form = context.form
        if self._providers.ldap and "password" in form:
            # Before the attempt: unlike a token, a password can be guessed.
            client = self._forwarding.client(context.request)
            await self._limiter.spend("failed_auth", ANONYMOUS, f"{client} password")
            identity = await self._providers.ldap.sign_in(form.get("user", ""), form["password"])
            return await self._as_person(context, identity, context.here)
        cookie = await self._sessions.begin_with_token(form.get("token", ""))
        return await self._replace_session(context, cookie, context.here)

    async def begin_sso(self, context: PageContext) -> web.Response:
        cookie = context.cookie or new_cookie()
        url = await self._sso().begin(cookie, self._callback(context), context.here)
        response = web.Response(status=303, headers={"Location": url, **HEADERS})
        if not context.cookie:
            self._sessions.set_cookie(context.request, response, cookie)
        return response

    async def finish_sso(self, context: PageContext) -> web.Response:
        query = context.request.query
        identity, place = await self._sso().finish(context.cookie, self._callback(context), query)
        return await self._as_person(context, identity, place)

    async def sign_out(self, context: PageContext) -> web.Response:
        if not context.is_signed_in:
            return context.redirect("")
        return await self._replace_session(context, "", "")

    async def _as_person(
        self, context: PageContext, identity: Identity, place: str
    ) -> web.Response:
        cookie = await self._sessions.begin(await self._people.sign_in(identity), is_person=True)
        return await self._replace_session(context, cookie, place)

    async def _replace_session(self, context: PageContext, cookie: str, place: str) -> web.Response:
        if context.is_signed_in:
            await self._sessions.end(context.cookie)
        response = context.redirect(place)
        self._sessions.set_cookie(context.request, response, cookie)
        return response

    def _callback(self, context: PageContext) -> str:
        return self._forwarding.base_url(context.request) + CALLBACK

    def _sso(self) -> "SsoProvider":
        if self._providers.sso is None:
            raise NotFound("Single sign-on is not set up here")
        return self._providers.sso

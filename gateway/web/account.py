"""Signing in and out, and managing tokens."""

from aiohttp import web

from wheelgate.auth import tokens
from wheelgate.core.errors import Conflict, Invalid
from wheelgate.core.units import Duration
from wheelgate.gateway.app import App
from wheelgate.gateway.web.page_context import PageContext, PageMiddleware
from wheelgate.gateway.web.sessions import Sessions


def lifetime_of(expires: str | None) -> float | None:
    try:
        return Duration.parse(expires) if expires else None
    except ValueError as error:
        raise Invalid(f"expires: {error}") from error


class AccountPages:
    def __init__(self, app: App, sessions: Sessions, visits: PageMiddleware) -> None:
        self._settings = app.settings
        self._db = app.store.db
        self._sessions = sessions
        self._visits = visits

    async def sign_in_form(self, visit: PageContext) -> web.Response:
        return await self._visits.ask_for_token(visit)

    async def sign_in(self, visit: PageContext) -> web.Response:
        cookie = await self._sessions.begin(visit.form.get("token", ""))
        if visit.is_signed_in:
            await self._sessions.end(visit.cookie)
        response = visit.go_to(visit.here)
        self._sessions.set_cookie(visit.context.request, response, cookie)
        return response

    async def sign_out(self, visit: PageContext) -> web.Response:
        if visit.is_signed_in:
            await self._sessions.end(visit.cookie)
        response = visit.go_to("")
        self._sessions.set_cookie(visit.context.request, response, "")
        return response

    async def list_tokens(self, visit: PageContext) -> web.Response:
        return await self._tokens_page(visit, 200)

    async def create_token(self, visit: PageContext) -> web.Response:
        """Answered with no redirect, since the secret must not go into an address."""
        form, principal = visit.form, visit.visibility.principal
        name, grants = form.get("name", ""), form.get("grants", "").split()
        try:
            secret, _ = await tokens.create_token(
                self._db,
                self._settings.graph,
                principal,
                name,
                grants,
                lifetime_of(form.get("expires")),
            )
        except (Invalid, Conflict) as error:
            return await self._tokens_page(visit, error.status, problem=str(error))
        return await self._tokens_page(visit, 201, secret=secret)

    async def revoke_token(self, visit: PageContext) -> web.Response:
        await tokens.revoke_token(
            self._db, visit.visibility.principal, visit.context.params["name"]
        )
        return visit.go_to("-/tokens?done=revoke")

    async def _tokens_page(
        self, visit: PageContext, status: int, secret: str = "", problem: str = ""
    ) -> web.Response:
        listed = await tokens.list_tokens(self._db, visit.visibility.principal)
        return await visit.page(
            "tokens", status, tokens=listed, secret=secret, problem=problem, form=visit.form
        )

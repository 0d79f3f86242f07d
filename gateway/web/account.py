"""Signing in and out, and managing tokens."""

from aiohttp import web

from config.units import Duration
from gateway import tokens
from gateway.web.sessions import Sessions
from gateway.web.visits import Visit, Visits
from gateway.wiring import Gateway
from protocol.errors import Conflict, Invalid


def lifetime_of(expires: str | None) -> float | None:
    try:
        return Duration.parse(expires) if expires else None
    except ValueError as error:
        raise Invalid(f"expires: {error}") from error


class AccountPages:
    def __init__(self, gateway: Gateway, sessions: Sessions, visits: Visits) -> None:
        self._settings = gateway.settings
        self._db = gateway.store.db
        self._sessions = sessions
        self._visits = visits

    async def sign_in_form(self, visit: Visit) -> web.Response:
        return await self._visits.ask_for_token(visit)

    async def sign_in(self, visit: Visit) -> web.Response:
        cookie = await self._sessions.begin(visit.form.get("token", ""))
        if visit.is_signed_in:
            await self._sessions.end(visit.cookie)
        response = visit.go_to(visit.here)
        self._sessions.set_cookie(visit.call.request, response, cookie)
        return response

    async def sign_out(self, visit: Visit) -> web.Response:
        if visit.is_signed_in:
            await self._sessions.end(visit.cookie)
        response = visit.go_to("")
        self._sessions.set_cookie(visit.call.request, response, "")
        return response

    async def list_tokens(self, visit: Visit) -> web.Response:
        return await self._tokens_page(visit, 200)

    async def create_token(self, visit: Visit) -> web.Response:
        """Answered with no redirect, since the secret must not go into an address."""
        form, caller = visit.form, visit.sight.caller
        name, grants = form.get("name", ""), form.get("grants", "").split()
        try:
            secret, _ = await tokens.create_token(
                self._db, self._settings, caller, name, grants, lifetime_of(form.get("expires"))
            )
        except (Invalid, Conflict) as error:
            return await self._tokens_page(visit, error.status, problem=str(error))
        return await self._tokens_page(visit, 201, secret=secret)

    async def revoke_token(self, visit: Visit) -> web.Response:
        await tokens.revoke_token(self._db, visit.sight.caller, visit.call.params["name"])
        return visit.go_to("-/tokens?done=revoke")

    async def _tokens_page(
        self, visit: Visit, status: int, secret: str = "", problem: str = ""
    ) -> web.Response:
        listed = await tokens.list_tokens(self._db, visit.sight.caller)
        return await visit.page(
            "tokens", status, tokens=listed, secret=secret, problem=problem, form=visit.form
        )

"""Signing in and out, and managing tokens."""

from aiohttp import web

from wheelgate.auth import tokens
from wheelgate.config.graph import IndexGraph
from wheelgate.core.errors import Conflict, Invalid
from wheelgate.gateway.http.forms import lifetime_of
from wheelgate.gateway.web.page_context import PageContext, PageMiddleware
from wheelgate.gateway.web.sessions import Sessions
from wheelgate.store.db.database import Database


class AccountPages:
    """The sign-in form, and the page of tokens."""

    def __init__(
        self, db: Database, graph: IndexGraph, sessions: Sessions, middleware: PageMiddleware
    ) -> None:
        self._graph = graph
        self._db = db
        self._sessions = sessions
        self._middleware = middleware

    async def sign_in_form(self, context: PageContext) -> web.Response:
        return await self._middleware.ask_for_token(context)

    async def sign_in(self, context: PageContext) -> web.Response:
        cookie = await self._sessions.begin(context.form.get("token", ""))
        if context.is_signed_in:
            await self._sessions.end(context.cookie)
        response = context.redirect(context.here)
        self._sessions.set_cookie(context.request, response, cookie)
        return response

    async def sign_out(self, context: PageContext) -> web.Response:
        if context.is_signed_in:
            await self._sessions.end(context.cookie)
        response = context.redirect("")
        self._sessions.set_cookie(context.request, response, "")
        return response

    async def list_tokens(self, context: PageContext) -> web.Response:
        return await self._tokens_page(context, 200)

    async def create_token(self, context: PageContext) -> web.Response:
        """Answered with no redirect, since the secret must not go into an address."""
        form, principal = context.form, context.principal
        name, grants = form.get("name", ""), form.get("grants", "").split()
        try:
            secret, _ = await tokens.create_token(
                self._db,
                self._graph,
                principal,
                name,
                grants,
                lifetime_of(form.get("expires")),
            )
        except (Invalid, Conflict) as error:
            return await self._tokens_page(context, error.status, problem=str(error))
        return await self._tokens_page(context, 201, secret=secret)

    async def revoke_token(self, context: PageContext) -> web.Response:
        await tokens.revoke_token(self._db, context.principal, context.params["name"])
        return context.redirect("-/tokens?done=revoke")

    async def _tokens_page(
        self, context: PageContext, status: int, secret: str = "", problem: str = ""
    ) -> web.Response:
        listed = await tokens.list_tokens(self._db, context.principal)
        return await context.render(
            "tokens", status, tokens=listed, secret=secret, problem=problem, form=context.form
        )

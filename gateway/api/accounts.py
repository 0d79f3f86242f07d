"""The management API's calls about tokens and people."""

from contextlib import suppress
from functools import partial

from aiohttp import web

from wheelgate.auth.logins import Logins
from wheelgate.auth.people import People
from wheelgate.auth.tokens import NewSecret, Tokens
from wheelgate.config.settings import Settings
from wheelgate.core.errors import Forbidden, NotFound
from wheelgate.core.grants import Action
from wheelgate.core.times import iso
from wheelgate.gateway.api.base import api_route, json_body, json_response
from wheelgate.gateway.api.bodies import (
    Account,
    LoginRequest,
    NewToken,
    Revoked,
    TokenList,
    TokenRequest,
    UserList,
)
from wheelgate.gateway.http.bodies import lifetime_of
from wheelgate.gateway.http.context import RequestContext
from wheelgate.gateway.http.permissions import admin, anyone, known, own_account
from wheelgate.gateway.http.reports import text_in
from wheelgate.gateway.http.routing import Operation, Route

TOKENS, USERS = "/-/api/tokens", "/-/api/users"


def new_token_body(made: NewSecret) -> NewToken:
    token = made.token
    expires = iso(token.expires_at) if token.expires_at else None
    return NewToken(token.name, token.grants.split(), made.secret, token.id, expires)


class AccountRoutes:
    """Tokens and people."""

    def __init__(self, tokens: Tokens, people: People, logins: Logins, settings: Settings) -> None:
        self._tokens = tokens
        self._people = people
        self._logins = logins
        self._graph = settings.graph
        self._has_people = bool(settings.sso or settings.ldap)
        self._idle_timeout = settings.idle_timeout

    def routes(self) -> list[Route]:
        get, post = partial(api_route, "GET"), partial(api_route, "POST")
        # fmt: off
        return [
            get(TOKENS, own_account, self.list_tokens, Operation(
                "list_tokens", "List tokens", TokenList, query=("user",))),
            post(TOKENS, own_account, self.create_token, Operation(
                "create_token", "Make a token", NewToken, TokenRequest, status=201)),
            post(TOKENS + "/{name}/rotate", own_account, self.rotate_token, Operation(
                "rotate_token", "Replace a token's secret", NewToken)),
            api_route("DELETE", TOKENS + "/{name}", own_account, self.revoke_token, Operation(
                "revoke_token", "Revoke a token, and those made with it", Revoked)),
            get("/-/api/account", known, self.account, Operation(
                "get_account", "Say whose these credentials are", Account)),
            post("/-/api/login", anyone, self.login, Operation(
                "login", "Collect the token of an approved login; 202 until it is approved",
                NewToken, LoginRequest, status=201)),
            get(USERS, admin, self.list_users, Operation(
                "list_users", "List people", UserList, query=("user",))),
            post(USERS + "/{name}/disable", admin, partial(self.set_disabled, True), Operation(
                "disable_user", "End a person's sessions and tokens, and refuse them", UserList)),
            post(USERS + "/{name}/enable", admin, partial(self.set_disabled, False), Operation(
                "enable_user", "Let a person sign in again", UserList)),
        ]
        # fmt: on

    async def account(self, context: RequestContext) -> web.StreamResponse:
        principal, uploads = context.principal, []
        for name in self._graph.exposed:
            with suppress(Forbidden):
                if target := self._graph.upload_target(name):
                    principal.require_for_any_project(Action.UPLOAD, target)
                    uploads.append(name)
        return json_response(Account(principal.name, principal.token, uploads))

    async def login(self, context: RequestContext) -> web.StreamResponse:
        if not self._has_people:
            raise NotFound("Nobody can sign in here without [sso] or [ldap]; ask for a token")
        asked = await json_body(context, LoginRequest, self._idle_timeout)
        made = await self._logins.collect(asked.secret, asked.name)
        return json_response(new_token_body(made), 201) if made else json_response({}, 202)

    async def list_tokens(self, context: RequestContext) -> web.StreamResponse:
        listed = await self._tokens.visible(context.principal, text_in(context, "user") or None)
        return json_response(TokenList(listed))

    async def create_token(self, context: RequestContext) -> web.StreamResponse:
        asked = await json_body(context, TokenRequest, self._idle_timeout)
        lifetime = lifetime_of(asked.expires)
        made = await self._tokens.create(
            context.principal, asked.name, asked.grants, lifetime, asked.roles, asked.shared
        )
        return json_response(new_token_body(made), 201)

    async def rotate_token(self, context: RequestContext) -> web.StreamResponse:
        made = await self._tokens.rotate(context.principal, context.params["name"])
        return json_response(new_token_body(made))

    async def revoke_token(self, context: RequestContext) -> web.StreamResponse:
        first, *others = await self._tokens.revoke(context.principal, context.params["name"])
        return json_response(Revoked(first.name, [token.name for token in others]))

    async def list_users(self, context: RequestContext) -> web.StreamResponse:
        listed = await self._people.visible(context.principal, text_in(context, "user") or None)
        return json_response(UserList(listed))

    async def set_disabled(self, is_disabled: bool, context: RequestContext) -> web.StreamResponse:
        name = context.params["name"]
        changed = await self._people.set_disabled(context.principal, name, is_disabled)
        return json_response(UserList(changed))

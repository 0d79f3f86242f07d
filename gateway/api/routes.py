"""The management API under /-/api/. Each route is one call of what the commands call."""

from typing import TypeVar, cast

import msgspec
from aiohttp import web
from msgspec import Struct

from wheelgate.auth import tokens
from wheelgate.core.errors import Invalid
from wheelgate.core.units import KIB, Size
from wheelgate.gateway.app import App
from wheelgate.gateway.http.forms import small_body
from wheelgate.gateway.http.reports import Reports
from wheelgate.gateway.http.routing import At, RequestContext, Route, exposed_index
from wheelgate.gateway.web.account import lifetime_of
from wheelgate.hosted.lifecycle import Selection
from wheelgate.services.release_changes import Act
from wheelgate.services.releases import Releases

T = TypeVar("T")
MAX_BODY = Size(64 * KIB)
VERBS = "yank|unyank|delete|undelete|hide|unhide|restore"
PROJECT = "/-/api/indexes/{index}/projects/{project}"


class ChangeRequest(Struct, forbid_unknown_fields=True):
    version: str | None = None
    file: str | None = None
    reason: str = ""
    permanent: bool = False


class PromoteRequest(Struct, forbid_unknown_fields=True):
    to: str
    version: str


class RefreshRequest(Struct, forbid_unknown_fields=True):
    reset_serial: bool = False


class TokenRequest(Struct, forbid_unknown_fields=True):
    name: str
    grants: list[str]
    expires: str | None = None


class Changed(Struct):
    changed: list[str]


class Released(Struct):
    released: str


class Refreshed(Struct):
    refreshed: list[str]


class TokenList(Struct):
    tokens: list[tokens.TokenView]


class NewToken(Struct):
    name: str
    grants: list[str]
    token: str


class Revoked(Struct):
    revoked: str


def json_response(value: object, status: int = 200) -> web.Response:
    headers = {"Cache-Control": "no-store", "Content-Type": "application/json"}
    return web.Response(status=status, body=msgspec.json.encode(value), headers=headers)


class ApiRoutes:
    def __init__(self, app: App, releases: Releases, reports: Reports) -> None:
        self._app = app
        self._settings = app.settings
        self._db = app.store.db
        self._reports = reports
        self._releases = releases

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/-/api/search", At.ROOT, self.search, "listing"),
            Route("GET", "/-/api/activity", At.ROOT, self.activity),
            Route("GET", "/-/api/status", At.ROOT, self.status),
            Route("GET", "/-/api/openapi[.]json", At.ROOT, self.openapi),
            Route("GET", PROJECT + "/explain", At.ROOT, self.explain, "listing"),
            Route("POST", PROJECT + f"/(?P<verb>{VERBS})", At.ROOT, self.change),
            Route("POST", PROJECT + "/promote", At.ROOT, self.promote),
            Route("POST", PROJECT + "/release-name", At.ROOT, self.release_name),
            Route("POST", PROJECT + "/refresh", At.ROOT, self.refresh),
            Route("GET", "/-/api/tokens", At.ROOT, self.list_tokens),
            Route("POST", "/-/api/tokens", At.ROOT, self.create_token),
            Route("DELETE", "/-/api/tokens/{name}", At.ROOT, self.revoke_token),
        ]

    async def _body(self, context: RequestContext, shape: type[T]) -> T:
        body = await small_body(context.request, MAX_BODY, self._settings.idle_timeout)
        try:
            return msgspec.json.decode(body.strip() or b"{}", type=shape)
        except (ValueError, RecursionError) as error:
            raise Invalid(f"The body is not what this takes: {error}") from error

    async def search(self, context: RequestContext) -> web.StreamResponse:
        visibility = self._reports.visibility(context, context.principal)
        return json_response(await self._reports.search(context, visibility))

    async def activity(self, context: RequestContext) -> web.StreamResponse:
        visibility = self._reports.visibility(context, context.principal)
        return json_response(await self._reports.activity(context, visibility))

    async def status(self, context: RequestContext) -> web.StreamResponse:
        visibility = self._reports.visibility(context, context.principal)
        return json_response(await self._reports.status(context, visibility))

    async def openapi(self, context: RequestContext) -> web.StreamResponse:
        from wheelgate.gateway.api.openapi import description

        return json_response(description())

    async def explain(self, context: RequestContext) -> web.StreamResponse:
        index = exposed_index(self._settings, context)
        why, _ = await self._app.explainer.explain(context.principal, index, context.project)
        return json_response(why)

    async def change(self, context: RequestContext) -> web.StreamResponse:
        asked, verb = await self._body(context, ChangeRequest), cast(Act, context.params["verb"])
        if asked.permanent and verb != "delete":
            raise Invalid("Only a delete can be permanent")
        changed = await self._releases.change(
            context.principal,
            "purge" if asked.permanent else verb,
            exposed_index(self._settings, context),
            Selection(context.project, asked.version, asked.file),
            asked.reason,
        )
        return json_response(Changed(changed))

    async def promote(self, context: RequestContext) -> web.StreamResponse:
        asked, source = (
            await self._body(context, PromoteRequest),
            exposed_index(self._settings, context),
        )
        selection = Selection(context.project, asked.version)
        return json_response(
            Changed(await self._releases.promote(context.principal, source, asked.to, selection))
        )

    async def release_name(self, context: RequestContext) -> web.StreamResponse:
        await self._releases.release_name(
            context.principal, context.params["index"], context.project
        )
        return json_response(Released(context.project))

    async def refresh(self, context: RequestContext) -> web.StreamResponse:
        asked, index = (
            await self._body(context, RefreshRequest),
            exposed_index(self._settings, context),
        )
        layers = await self._releases.refresh(
            context.principal, index, context.project, asked.reset_serial
        )
        return json_response(Refreshed(layers))

    async def list_tokens(self, context: RequestContext) -> web.StreamResponse:
        return json_response(TokenList(await tokens.list_tokens(self._db, context.principal)))

    async def create_token(self, context: RequestContext) -> web.StreamResponse:
        asked = await self._body(context, TokenRequest)
        lifetime = lifetime_of(asked.expires)
        secret, token = await tokens.create_token(
            self._db, self._settings.graph, context.principal, asked.name, asked.grants, lifetime
        )
        return json_response(NewToken(token.name, token.grants.split(), secret), 201)

    async def revoke_token(self, context: RequestContext) -> web.StreamResponse:
        await tokens.revoke_token(self._db, context.principal, context.params["name"])
        return json_response(Revoked(context.params["name"]))

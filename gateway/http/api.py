"""The management API under /-/api/. Each route is one call of what the commands call."""

from typing import TypeVar, cast

import msgspec
from aiohttp import web
from msgspec import Struct

from config.units import KIB, Size
from gateway import tokens
from gateway.explain import explain
from gateway.http.forms import small_body
from gateway.http.routing import At, Call, Route, exposed_index
from gateway.release_changes import Act
from gateway.releases import Releases
from gateway.web.account import lifetime_of
from gateway.web.reports import Reports
from gateway.wiring import Gateway
from overlay.lifecycle import Selection
from protocol.errors import Invalid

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
    def __init__(self, gateway: Gateway, releases: Releases, reports: Reports) -> None:
        self._gateway = gateway
        self._settings = gateway.settings
        self._db = gateway.store.db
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

    async def _body(self, call: Call, shape: type[T]) -> T:
        body = await small_body(call.request, MAX_BODY, self._settings.idle_timeout)
        try:
            return msgspec.json.decode(body.strip() or b"{}", type=shape)
        except (ValueError, RecursionError) as error:
            raise Invalid(f"The body is not what this takes: {error}") from error

    async def search(self, call: Call) -> web.StreamResponse:
        sight = self._reports.sight(call, call.caller)
        return json_response(await self._reports.search(call, sight))

    async def activity(self, call: Call) -> web.StreamResponse:
        sight = self._reports.sight(call, call.caller)
        return json_response(await self._reports.activity(call, sight))

    async def status(self, call: Call) -> web.StreamResponse:
        sight = self._reports.sight(call, call.caller)
        return json_response(await self._reports.status(call, sight))

    async def openapi(self, call: Call) -> web.StreamResponse:
        from gateway.web.openapi import description  # It imports this module's shapes.

        return json_response(description())

    async def explain(self, call: Call) -> web.StreamResponse:
        index = exposed_index(self._settings, call)
        why, _ = await explain(self._gateway, call.caller, index, call.project)
        return json_response(why)

    async def change(self, call: Call) -> web.StreamResponse:
        asked, verb = await self._body(call, ChangeRequest), cast(Act, call.params["verb"])
        if asked.permanent and verb != "delete":
            raise Invalid("Only a delete can be permanent")
        changed = await self._releases.change(
            call.caller,
            "purge" if asked.permanent else verb,
            exposed_index(self._settings, call),
            Selection(call.project, asked.version, asked.file),
            asked.reason,
        )
        return json_response(Changed(changed))

    async def promote(self, call: Call) -> web.StreamResponse:
        asked, source = await self._body(call, PromoteRequest), exposed_index(self._settings, call)
        selection = Selection(call.project, asked.version)
        return json_response(
            Changed(await self._releases.promote(call.caller, source, asked.to, selection))
        )

    async def release_name(self, call: Call) -> web.StreamResponse:
        await self._releases.release_name(call.caller, call.params["index"], call.project)
        return json_response(Released(call.project))

    async def refresh(self, call: Call) -> web.StreamResponse:
        asked, index = await self._body(call, RefreshRequest), exposed_index(self._settings, call)
        layers = await self._releases.refresh(call.caller, index, call.project, asked.reset_serial)
        return json_response(Refreshed(layers))

    async def list_tokens(self, call: Call) -> web.StreamResponse:
        return json_response(TokenList(await tokens.list_tokens(self._db, call.caller)))

    async def create_token(self, call: Call) -> web.StreamResponse:
        asked = await self._body(call, TokenRequest)
        lifetime = lifetime_of(asked.expires)
        secret, token = await tokens.create_token(
            self._db, self._settings, call.caller, asked.name, asked.grants, lifetime
        )
        return json_response(NewToken(token.name, token.grants.split(), secret), 201)

    async def revoke_token(self, call: Call) -> web.StreamResponse:
        await tokens.revoke_token(self._db, call.caller, call.params["name"])
        return json_response(Revoked(call.params["name"]))

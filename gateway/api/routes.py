"""The management API under /-/api/. Each route is one call of what the commands call."""

from functools import partial
from typing import TypeVar

import msgspec
from aiohttp import web

from wheelgate.auth import tokens
from wheelgate.config.settings import Settings
from wheelgate.core.errors import Invalid
from wheelgate.core.units import KIB, Size
from wheelgate.gateway.api.bodies import (
    Changed,
    ChangeRequest,
    NewToken,
    PromoteRequest,
    Refreshed,
    RefreshRequest,
    Released,
    Revoked,
    TokenList,
    TokenRequest,
)
from wheelgate.gateway.http import permissions
from wheelgate.gateway.http.context import Kind, RequestContext
from wheelgate.gateway.http.forms import lifetime_of, small_body
from wheelgate.gateway.http.permissions import Permission
from wheelgate.gateway.http.reports import Reports
from wheelgate.gateway.http.routing import At, Handler, Operation, Route
from wheelgate.hosted.lifecycle import Selection
from wheelgate.services.activity import Activity
from wheelgate.services.explain import Explainer, Explanation
from wheelgate.services.release_changes import Act
from wheelgate.services.releases import Releases
from wheelgate.services.search import Results
from wheelgate.services.status import Status
from wheelgate.store.db.database import Database

T = TypeVar("T")
MAX_BODY = Size(64 * KIB)
PROJECT = "/-/api/indexes/{index}/projects/{project}"


def json_response(value: object, status: int = 200) -> web.Response:
    headers = {"Cache-Control": "no-store", "Content-Type": "application/json"}
    return web.Response(status=status, body=msgspec.json.encode(value), headers=headers)


CHANGES: dict[Act, str] = {
    "yank": "Have installers pass over files unless they are pinned",
    "unyank": "Undo a yank",
    "delete": "Delete hosted files; they can be restored unless it is permanent",
    "undelete": "Undo a delete",
    "hide": "Leave files off this index's pages",
    "unhide": "Undo a hide",
    "restore": "Undo a delete or a hide, whichever there was",
}


def api_route(
    method: str, path: str, permission: Permission, handler: Handler, operation: Operation
) -> Route:
    is_listing = operation.name in ("search", "explain")
    kind: Kind = "listing" if is_listing else "other"
    return Route(method, path, At.ROOT, permission, handler, kind, operation)


class ApiRoutes:
    """Reports, changes to releases, and tokens."""

    def __init__(
        self,
        settings: Settings,
        db: Database,
        releases: Releases,
        explainer: Explainer,
        reports: Reports,
    ) -> None:
        self._settings = settings
        self._db = db
        self._releases = releases
        self._explainer = explainer
        self._reports = reports

    def routes(self) -> list[Route]:
        get, post = partial(api_route, "GET"), partial(api_route, "POST")
        filters = ("log", "index", "project", "actor", "before")
        # fmt: off
        return [
            get("/-/api/search", permissions.filtered, self.search, Operation(
                "search", "Find projects by name and summary", Results,
                query=("q", "index", "page"))),
            get("/-/api/activity", permissions.filtered, self.activity, Operation(
                "activity", "The journal or audit trail", Activity, query=filters)),
            get("/-/api/status", permissions.filtered, self.status, Operation(
                "status", "Traffic, cache, upstreams and followers", Status, query=("period",))),
            get(f"{PROJECT}/explain", permissions.read, self.explain, Operation(
                "explain", "Which layer answers, and what is left out", Explanation)),
            *(
                post(f"{PROJECT}/{act}", permissions.change, partial(self.change, act), Operation(
                    act, summary, Changed, ChangeRequest))
                for act, summary in CHANGES.items()
            ),
            post(f"{PROJECT}/promote", permissions.change, self.promote, Operation(
                "promote", "Copy a release to another hosted index", Changed, PromoteRequest)),
            post(f"{PROJECT}/refresh", permissions.change, self.refresh, Operation(
                "refresh", "Ask the upstream again now", Refreshed, RefreshRequest)),
            post(f"{PROJECT}/release-name", permissions.project_admin, self.release_name, Operation(
                "release_name", "Let later layers answer for a name", Released)),
            get("/-/api/tokens", permissions.admin, self.list_tokens, Operation(
                "list_tokens", "List tokens", TokenList)),
            post("/-/api/tokens", permissions.admin, self.create_token, Operation(
                "create_token", "Make a token", NewToken, TokenRequest, status=201)),
            api_route("DELETE", "/-/api/tokens/{name}", permissions.admin, self.revoke_token,
                Operation("revoke_token", "Revoke a token", Revoked)),
        ]
        # fmt: on

    async def _body(self, context: RequestContext, shape: type[T]) -> T:
        body = await small_body(context.request, MAX_BODY, self._settings.idle_timeout)
        try:
            return msgspec.json.decode(body.strip() or b"{}", type=shape)
        except (ValueError, RecursionError) as error:
            raise Invalid(f"The body is not what this takes: {error}") from error

    async def search(self, context: RequestContext) -> web.StreamResponse:
        return json_response(await self._reports.search(context))

    async def activity(self, context: RequestContext) -> web.StreamResponse:
        return json_response(await self._reports.activity(context))

    async def status(self, context: RequestContext) -> web.StreamResponse:
        return json_response(await self._reports.status(context))

    async def explain(self, context: RequestContext) -> web.StreamResponse:
        index = context.index
        why, _ = await self._explainer.explain(context.principal, index, context.project)
        return json_response(why)

    async def change(self, act: Act, context: RequestContext) -> web.StreamResponse:
        asked = await self._body(context, ChangeRequest)
        if asked.permanent and act != "delete":
            raise Invalid("Only a delete can be permanent")
        changed = await self._releases.change(
            context.principal,
            "purge" if asked.permanent else act,
            context.index,
            Selection(context.project, asked.version, asked.file),
            asked.reason,
        )
        return json_response(Changed(changed))

    async def promote(self, context: RequestContext) -> web.StreamResponse:
        asked, source = (
            await self._body(context, PromoteRequest),
            context.index,
        )
        selection = Selection(context.project, asked.version)
        return json_response(
            Changed(await self._releases.promote(context.principal, source, asked.to, selection))
        )

    async def release_name(self, context: RequestContext) -> web.StreamResponse:
        await self._releases.release_name(context.principal, context.index, context.project)
        return json_response(Released(context.project))

    async def refresh(self, context: RequestContext) -> web.StreamResponse:
        asked, index = (
            await self._body(context, RefreshRequest),
            context.index,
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

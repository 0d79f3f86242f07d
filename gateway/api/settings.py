"""The management API's calls about the applied settings."""

from collections.abc import Callable
from functools import partial
from typing import Any

from aiohttp import hdrs, web
from msgspec import Struct

from wheelgate.config.document import MAX_DOCUMENT
from wheelgate.core.errors import Invalid
from wheelgate.core.units import Size
from wheelgate.gateway.api.base import api_route, json_body, json_response
from wheelgate.gateway.http.context import RequestContext
from wheelgate.gateway.http.permissions import admin, index_admin
from wheelgate.gateway.http.reports import number_in, text_in
from wheelgate.gateway.http.routing import Operation, Route
from wheelgate.services.settings.applied import (
    AppliedSettings,
    IndexView,
    Precondition,
    RevisionView,
    SettingsChange,
    SettingsView,
)

INDEX = "/-/api/indexes/{index}"
_FLAGS = ("dry_run", "force")


class ApplyRequest(Struct, forbid_unknown_fields=True):
    """The indexes, roles and webhooks, as TOML."""

    document: str
    dry_run: bool = False
    force: bool = False


class RollbackRequest(Struct, forbid_unknown_fields=True):
    """The revision to apply again."""

    revision: int
    dry_run: bool = False
    force: bool = False


class IndexRequest(Struct, forbid_unknown_fields=True):
    """An index's whole table. `name` is taken so that what a GET gave can be sent back."""

    settings: dict[str, Any]
    name: str | None = None


class RevisionList(Struct):
    """The revisions, newest first."""

    revisions: list[RevisionView]


class SettingsRoutes:
    """The whole document, and one index of it."""

    def __init__(self, applied: AppliedSettings, idle_timeout: float) -> None:
        self._applied = applied
        self._idle_timeout = idle_timeout

    def routes(self) -> list[Route]:
        get: Callable[..., Route] = partial(api_route, "GET")
        # fmt: off
        return [
            get("/-/api/settings", admin, self.show, Operation(
                "settings", "The settings in force, or a revision", SettingsView,
                query=("revision",))),
            get("/-/api/settings/history", admin, self.history, Operation(
                "settings_history", "List the revisions", RevisionList)),
            api_route("POST", "/-/api/settings/apply", admin, self.apply, Operation(
                "apply", "Put settings in force on every node", SettingsChange, ApplyRequest)),
            api_route("POST", "/-/api/settings/rollback", admin, self.rollback, Operation(
                "rollback", "Apply an earlier revision again", SettingsChange, RollbackRequest)),
            get(INDEX, index_admin, self.index, Operation(
                "get_index", "An index's settings, with an ETag", IndexView)),
            api_route("PUT", INDEX, index_admin, self.put_index, Operation(
                "put_index", "Make or replace an index; takes If-Match", SettingsChange,
                IndexRequest, _FLAGS)),
            api_route("DELETE", INDEX, index_admin, self.delete_index, Operation(
                "delete_index", "Remove an index; takes If-Match", SettingsChange, query=_FLAGS)),
        ]
        # fmt: on

    async def show(self, context: RequestContext) -> web.StreamResponse:
        number = number_in(context, "revision")
        return json_response(await self._applied.show(context.principal, number))

    async def history(self, context: RequestContext) -> web.StreamResponse:
        return json_response(RevisionList(await self._applied.history(context.principal)))

    async def apply(self, context: RequestContext) -> web.StreamResponse:
        asked = await json_body(context, ApplyRequest, self._idle_timeout, Size(2 * MAX_DOCUMENT))
        return json_response(
            await self._applied.apply(context.principal, asked.document, asked.dry_run, asked.force)
        )

    async def rollback(self, context: RequestContext) -> web.StreamResponse:
        asked, who = (
            await json_body(context, RollbackRequest, self._idle_timeout),
            context.principal,
        )
        return json_response(
            await self._applied.rollback(who, asked.revision, asked.dry_run, asked.force)
        )

    async def index(self, context: RequestContext) -> web.StreamResponse:
        view = await self._applied.index(context.principal, context.index)
        response = json_response(view)
        response.headers[hdrs.ETAG] = view.etag
        return response

    async def put_index(self, context: RequestContext) -> web.StreamResponse:
        asked = await json_body(context, IndexRequest, self._idle_timeout)
        if asked.name not in (None, context.index):
            raise Invalid("The name in the body is not the one in the path")
        change, existed = await self._set(context, asked.settings)
        response = json_response(change, 201 if change.applied and not existed else 200)
        if not _flag(context, "dry_run"):
            response.headers[hdrs.ETAG] = IndexView(context.index, asked.settings).etag
        return response

    async def delete_index(self, context: RequestContext) -> web.StreamResponse:
        return json_response((await self._set(context, None))[0])

    async def _set(
        self, context: RequestContext, table: dict[str, Any] | None
    ) -> tuple[SettingsChange, bool]:
        for name in context.request.query.keys() - set(_FLAGS):  # A misspelt dry run is a real one.
            raise Invalid(f"This takes dry_run and force, and not {name[:64]!r}")
        headers = context.request.headers
        precondition = Precondition(headers.get(hdrs.IF_MATCH), headers.get(hdrs.IF_NONE_MATCH))
        dry_run, force = (_flag(context, name) for name in _FLAGS)
        return await self._applied.set_index(
            context.principal, context.index, table, precondition, dry_run, force
        )


def _flag(context: RequestContext, name: str) -> bool:
    text = text_in(context, name).lower() if name in context.request.query else "false"
    if text not in ("true", "false"):
        raise Invalid(f"{name} must be true or false")
    return text == "true"

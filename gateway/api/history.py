"""The management API's calls about download history, exposures and purging."""

import asyncio
from collections.abc import Mapping
from functools import partial

from aiohttp import web
from msgspec import Struct

from wheelgate.auth.principals import Principal
from wheelgate.core.errors import Invalid
from wheelgate.gateway.api.base import api_route, json_body, json_response
from wheelgate.gateway.http.context import RequestContext
from wheelgate.gateway.http.permissions import admin
from wheelgate.gateway.http.routing import Operation, Route
from wheelgate.overlay.registry import Indexes
from wheelgate.services.history.exposures import Exposures, ExposureView
from wheelgate.services.history.records import Downloaders, DownloadHistory
from wheelgate.services.history.report import UseReport, report
from wheelgate.services.purge import Purged, purge
from wheelgate.services.usage import Usage
from wheelgate.store.store import Store


class PurgeRequest(Struct, forbid_unknown_fields=True):
    """A project, and perhaps one version of it."""

    project: str
    version: str | None = None


class DismissRequest(Struct, forbid_unknown_fields=True):
    """One exposure, or all."""

    id: int | None = None
    all: bool = False


class ExposureList(Struct):
    """Exposures, the newest first."""

    exposures: list[ExposureView]


class HistoryQueries:
    """Answers a query string, for the API and the pages, with this process's latest downloads."""

    def __init__(
        self, store: Store, indexes: Indexes, history: DownloadHistory, usage: Usage
    ) -> None:
        self._report = partial(report, store, indexes, history)
        self._history = history
        self._usage = usage

    async def who(self, principal: Principal, query: Mapping[str, str]) -> Downloaders:
        if not (project := query.get("project")):
            raise Invalid("project is required")
        await self._usage.flush_if_possible()
        return await self._history.who(principal, project, query.get("version"), query.get("since"))

    async def report(self, principal: Principal, query: Mapping[str, str]) -> UseReport:
        await self._usage.flush_if_possible()
        return await self._report(principal, query.get("index"), query.get("since"))


async def report_response(made: UseReport, form: str) -> web.Response:
    from wheelgate.services.history.report_formats import encode  # Seldom needed.

    body, media_type = await asyncio.to_thread(encode, made, form)
    headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return web.Response(body=body, headers=headers | {"Content-Type": media_type})


class HistoryRoutes:
    """Who, the report, exposures and purging."""

    def __init__(self, store: Store, queries: HistoryQueries, idle_timeout: float) -> None:
        self._store = store
        self._queries = queries
        self._exposures = Exposures(store.db)
        self._idle_timeout = idle_timeout

    def routes(self) -> list[Route]:
        get, post = partial(api_route, "GET"), partial(api_route, "POST")
        # fmt: off
        return [
            get("/-/api/who", admin, self.who, Operation(
                "who", "List who downloaded a project", Downloaders,
                query=("project", "version", "since"))),
            get("/-/api/report", admin, self.report, Operation(
                "report", "List what is in use", UseReport, query=("index", "since", "format"))),
            post("/-/api/purge", admin, self.purge, Operation(
                "purge", "Remove a project's cached files", Purged, PurgeRequest)),
            get("/-/api/exposures", admin, self.exposures, Operation(
                "list_exposures", "List the exposures not yet dismissed", ExposureList)),
            post("/-/api/exposures/dismiss", admin, self.dismiss, Operation(
                "dismiss_exposures", "Dismiss exposures", ExposureList, DismissRequest)),
        ]
        # fmt: on

    async def who(self, context: RequestContext) -> web.StreamResponse:
        return json_response(await self._queries.who(context.principal, context.request.query))

    async def report(self, context: RequestContext) -> web.StreamResponse:
        query = context.request.query
        made = await self._queries.report(context.principal, query)
        return await report_response(made, query.get("format", "json"))

    async def purge(self, context: RequestContext) -> web.StreamResponse:
        asked = await json_body(context, PurgeRequest, self._idle_timeout)
        purged = await purge(self._store, context.principal, asked.project, asked.version)
        return json_response(purged)

    async def exposures(self, context: RequestContext) -> web.StreamResponse:
        return json_response(ExposureList(await self._exposures.undismissed(context.principal)))

    async def dismiss(self, context: RequestContext) -> web.StreamResponse:
        asked = await json_body(context, DismissRequest, self._idle_timeout)
        if asked.all == (asked.id is not None):
            raise Invalid("Give either id or all")
        dismissed = await self._exposures.dismiss(context.principal, asked.id)
        return json_response(ExposureList(dismissed))

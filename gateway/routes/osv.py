"""OSV's query API, answered from an index's advisories, for `uv audit` and pip-audit."""

from functools import partial

from aiohttp import web

from wheelgate.auth.access import Access
from wheelgate.core.cpu import compute
from wheelgate.core.errors import NotFound, Unavailable
from wheelgate.core.names import NormalizedName
from wheelgate.core.units import MIB, Size
from wheelgate.formats import osv_api
from wheelgate.formats.osv import Advisory
from wheelgate.gateway.api.base import json_response
from wheelgate.gateway.http import permissions
from wheelgate.gateway.http.bodies import small_body
from wheelgate.gateway.http.context import RequestContext
from wheelgate.gateway.http.routing import At, Route
from wheelgate.overlay.registry import Indexes
from wheelgate.services import vulnerabilities

MAX_BODY = Size(MIB)


class OsvRoutes:
    """Queries by release, and records by id. No name in a query is sent to an upstream."""

    def __init__(self, indexes: Indexes, access: Access, idle_timeout: float) -> None:
        self._indexes = indexes
        self._access = access
        self._idle_timeout = idle_timeout

    def routes(self) -> list[Route]:
        return [
            Route(method, f"/osv/v1/{path}", At.INDEX, permissions.browse, handler, "listing")
            for method, path, handler in (
                ("POST", "query", self.query),
                ("POST", "querybatch", self.batch),
                ("GET", "vulns/{id}", self.record),
            )
        ]

    async def query(self, context: RequestContext) -> web.StreamResponse:
        (found,) = await self._answers(context, is_batch=False)
        return await compute(10 * len(found), lambda: json_response(_result(found, False)))

    async def batch(self, context: RequestContext) -> web.StreamResponse:
        answers = await self._answers(context, is_batch=True)
        return await compute(
            sum(map(len, answers)),
            lambda: json_response({"results": [_result(found, True) for found in answers]}),
        )

    async def record(self, context: RequestContext) -> web.StreamResponse:
        may_read = partial(self._access.may_read, context.principal, context.index)
        await self._require_source(context.index)
        named = await vulnerabilities.with_id(self._indexes, context.index, context.params["id"])
        found = [advisory for advisory in named if may_read(advisory.project)]
        if not found:
            raise NotFound(f"{context.index} has no such advisory")
        return json_response(osv_api.records(found)[0])

    async def _require_source(self, index: str) -> None:
        if not await vulnerabilities.has_source(self._indexes, index):
            raise Unavailable(
                f"{index} has no source of advisories; set `advisories` in its policy"
            )

    async def _answers(self, context: RequestContext, is_batch: bool) -> list[list[Advisory]]:
        index = context.index
        body = await small_body(context.request, MAX_BODY, self._idle_timeout)
        await self._require_source(index)
        queries = osv_api.parse_queries(body, is_batch)
        wanted: dict[NormalizedName, set[str]] = {}
        for project, version in queries:
            self._access.require_read(context.principal, index, project)
            wanted.setdefault(project, set()).add(version)
        found = {}
        for project, versions in wanted.items():
            findings = await vulnerabilities.find(self._indexes, index, project, versions)
            if len(findings.by_version) < len(versions):
                raise Unavailable(f"No source of advisories in {index} covers {project}")
            found[project] = findings.by_version
        return [found[project][version] for project, version in queries]


def _result(advisories: list[Advisory], is_brief: bool) -> dict[str, object]:
    return {"vulns": osv_api.records(advisories, is_brief)} if advisories else {}

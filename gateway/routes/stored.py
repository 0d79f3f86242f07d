"""What an index has stored, for a follower of a cache."""

import msgspec
from aiohttp import web

from wheelgate.auth.access import Access
from wheelgate.core.errors import NotFound
from wheelgate.core.names import normalise
from wheelgate.gateway.http import permissions
from wheelgate.gateway.http.context import RequestContext
from wheelgate.gateway.http.responses import CachedResponse
from wheelgate.gateway.http.routing import At, Route
from wheelgate.gateway.http.sending import send
from wheelgate.overlay.catalog import Catalog

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def _read_catalog(access: Access, context: RequestContext) -> None:
    permissions.read(access, context)
    permissions.read_changelog(access, context)


def _json(body: bytes) -> web.Response:
    response = web.Response(body=body, content_type="application/json", headers=_HEADERS)
    response.enable_compression()
    return response


class StoredRoutes:
    """The stored projects, their pages and their files. Each needs the whole catalog readable."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def routes(self) -> list[Route]:
        at, base = At.INDEX | At.MOUNT, "/simple/-/stored"
        file = f"{base}/{{name}}/(?P<key>-|[0-9a-f]{{16}})/{{filename}}"
        return [
            Route("GET", base, at, _read_catalog, self.projects, "listing"),
            Route("GET", f"{base}/{{name}}", at, _read_catalog, self.project, "listing"),
            Route("GET", file, at, _read_catalog, self.file, "files"),
            Route("GET", f"{file}/provenance", at, _read_catalog, self.file, "files"),
        ]

    async def projects(self, context: RequestContext) -> web.StreamResponse:
        return _json(msgspec.json.encode(await self._catalog.stored(context.index).projects()))

    async def project(self, context: RequestContext) -> web.StreamResponse:
        stored, project = self._catalog.stored(context.index), normalise(context.params["name"])
        return _json(msgspec.json.encode(await stored.project(project)))

    async def file(self, context: RequestContext) -> web.StreamResponse:
        stored, project = self._catalog.stored(context.index), normalise(context.params["name"])
        key, filename = context.params["key"], context.params["filename"]
        if not filename.isprintable():
            raise NotFound(f"{context.index} has no such file of {project}")
        if context.path.endswith("/provenance"):
            return _json(await stored.provenance(project, key, filename))
        content = await stored.content(project, key, filename)
        headers = _HEADERS | {"Content-Type": "application/octet-stream"}
        return await send(
            context.request, CachedResponse(context.subject(project), (), headers, content)
        )

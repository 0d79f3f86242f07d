"""Provenance documents (PEP 740)."""

from aiohttp import web

from wheelgate.core.errors import NotFound
from wheelgate.gateway.http import permissions
from wheelgate.gateway.http.context import RequestContext
from wheelgate.gateway.http.routing import At, Route
from wheelgate.overlay.catalog import Catalog
from wheelgate.overlay.provenance import CONTENT_TYPE, provenance_of
from wheelgate.overlay.registry import Indexes
from wheelgate.store.db.database import Database


class ProvenanceRoutes:
    """A file's provenance, for whoever may have the file."""

    def __init__(self, indexes: Indexes, catalog: Catalog, db: Database) -> None:
        self._indexes = indexes
        self._catalog = catalog
        self._db = db

    def routes(self) -> list[Route]:
        path = "/packages/{index}/{project}/(?P<key>-|[0-9a-f]{16})/{filename}/provenance"
        return [Route("GET", path, At.ROOT, permissions.read, self.provenance, "files")]

    async def provenance(self, context: RequestContext) -> web.StreamResponse:
        index, project, name = context.index, context.project, context.params["filename"]
        if not name.isprintable():
            raise NotFound(f"{index} has no such file of {project}")
        (file,), _ = await self._catalog.files(index, project, context.params["key"], name)
        body = await provenance_of(self._indexes, self._db, project, file)
        headers = {"Cache-Control": "private, no-cache", "X-Content-Type-Options": "nosniff"}
        return web.Response(body=body, content_type=CONTENT_TYPE, headers=headers)

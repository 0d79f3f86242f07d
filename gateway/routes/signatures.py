"""PEP 381's `last-modified`, `serverkey` and `serversig`."""

import time
from functools import partial

import msgspec
from aiohttp import hdrs, web

from wheelgate.config.graph import IndexGraph
from wheelgate.core.cpu import compute
from wheelgate.core.errors import NotFound, Unavailable
from wheelgate.core.invalidation import Dependencies
from wheelgate.core.model import Query
from wheelgate.core.names import NormalizedName
from wheelgate.core.times import iso
from wheelgate.formats.pep381 import fingerprint
from wheelgate.formats.simple_render import page_html
from wheelgate.gateway.http import permissions
from wheelgate.gateway.http.context import RequestContext
from wheelgate.gateway.http.response_cache import ResponseCache
from wheelgate.gateway.http.responses import CachedResponse, page_response
from wheelgate.gateway.http.routing import At, Route
from wheelgate.gateway.routes.simple import files_folder
from wheelgate.overlay.catalog import Catalog
from wheelgate.services.server_key import ServerKeys
from wheelgate.store.db.database import Database
from wheelgate.store.tables import followed
from wheelgate.store.tables.followed import Signatures

_UNCACHED = {"Cache-Control": "private, no-cache"}


class SignatureRoutes:
    """The routes by which a PEP 381 client checks a mirror."""

    def __init__(
        self,
        graph: IndexGraph,
        db: Database,
        catalog: Catalog,
        responses: ResponseCache,
    ) -> None:
        self._graph = graph
        self._db = db
        self._catalog = catalog
        self._responses = responses
        self._keys = ServerKeys(db)

    def routes(self) -> list[Route]:
        return [
            Route(
                "GET",
                "/last-modified",
                At.INDEX | At.MOUNT,
                permissions.read,
                self.last_modified,
                "listing",
            ),
            Route(
                "GET",
                "/serversig/{project}/?",
                At.INDEX | At.MOUNT,
                permissions.read,
                self.signature,
                "listing",
            ),
            Route("GET", "/serverkey", At.ROOT, permissions.anyone, self.server_key),
        ]

    async def last_modified(self, context: RequestContext) -> web.StreamResponse:
        moment = time.time()
        for name in self._graph.layers_of_kind(context.index, "follower"):
            synced_at = (await self._db.read(followed.progress, name)).synced_at
            if synced_at is None:
                raise Unavailable(f"{name} has not finished a sync yet")
            moment = min(moment, synced_at)
        return web.Response(text=f"{iso(moment)[:19]}Z\n", headers=_UNCACHED)

    async def server_key(self, context: RequestContext) -> web.StreamResponse:
        key, _ = await self._keys.current()
        return web.Response(body=key.public_pem, content_type="text/plain", headers=_UNCACHED)

    async def signature(self, context: RequestContext) -> web.StreamResponse:
        """Of the page as it is at this mount. A follower asks for JSON, which has both mounts'."""
        index, project = context.index, context.project
        as_json = context.request.headers.get(hdrs.ACCEPT) == "application/json"
        at_root = context.path.rstrip("/").count("/") == 2

        async def build() -> CachedResponse:
            signed, dependencies = await self._sign(index, project)
            body = signed.at_root if at_root else signed.under_index
            kind = "application/json" if as_json else "application/octet-stream"
            subject = context.subject(project)
            pieces = [msgspec.json.encode(signed) if as_json else body]
            return page_response(subject, dependencies, kind, None, pieces, gzip=False)

        key = ("signature", index, project, as_json, at_root)
        return await self._responses.serve(context, key, build)

    async def _sign(self, index: str, project: NormalizedName) -> tuple[Signatures, Dependencies]:
        page, found = await self._catalog.page(index, Query(project))
        if self._graph[index].kind == "follower":
            stored = await self._db.read(followed.page, index, project)
            if not (stored and stored.key and stored.under_index and stored.at_root):
                raise NotFound(
                    f"{index} has signatures only from a wheelgate index of the same name"
                )
            return Signatures(stored.key, stored.under_index, stored.at_root), found.dependencies
        key, dependency = await self._keys.current()

        def sign(depth: int) -> bytes:
            return key.sign(b"".join(page_html(page, files_folder("../" * depth, index, project))))

        under_index, at_root = [await compute(len(page.files), partial(sign, n)) for n in (3, 2)]
        return Signatures(fingerprint(key.numbers), under_index, at_root), (
            *found.dependencies,
            dependency,
        )

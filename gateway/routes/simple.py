"""The Simple API."""

from functools import partial
from typing import TYPE_CHECKING

from aiohttp import hdrs, web

from wheelgate.core.cpu import compute
from wheelgate.core.model import NO_FILE, Lookup, Query
from wheelgate.core.names import NormalizedName
from wheelgate.formats import simple_render as render
from wheelgate.gateway.http import permissions
from wheelgate.gateway.http.context import RequestContext
from wheelgate.gateway.http.negotiation import page_format, takes_gzip
from wheelgate.gateway.http.response_cache import ResponseCache
from wheelgate.gateway.http.responses import CachedResponse, page_response
from wheelgate.gateway.http.routing import At, Handler, Route, redirect
from wheelgate.gateway.routes.pypi_paths import at_pypi_paths
from wheelgate.gateway.routes.stored import StoredRoutes
from wheelgate.overlay.catalog import Catalog
from wheelgate.services.read_ahead import ReadAhead

if TYPE_CHECKING:
    from wheelgate.overlay.views import View


def files_folder(to_root: str, index: str, project: NormalizedName) -> str:
    return f"{to_root}packages/{index}/{project}/"


def simple_routes(prefix: str, project: Handler, projects: Handler) -> list[Route]:
    return [
        Route("GET", prefix + pattern, At.INDEX | At.MOUNT, permissions.read, handler, "listing")
        for pattern, handler in (("/simple/{project}/?", project), ("/simple/?", projects))
    ]


class SimpleRoutes:
    """Project pages, and the list of projects."""

    def __init__(self, catalog: Catalog, responses: ResponseCache, read_ahead: ReadAhead) -> None:
        self._read_ahead = read_ahead
        self._catalog = catalog
        self._responses = responses

    def routes(self) -> list[Route]:
        stored = StoredRoutes(self._catalog).routes()
        devpi = r"/(?:\+|%2[Bb])simple"
        others = [
            Route("GET", pattern, at, permissions.read, handler, "listing")
            for pattern, at, handler in (
                (devpi + "/{project}/?", At.ALIAS, self.project),
                (devpi + "/?", At.ALIAS, self.projects),
                ("/{project}/", At.NAMED_ALIAS, self.project),
                ("/", At.NAMED_ALIAS, self.projects),
            )
        ]
        return [*simple_routes("", self.project, self.projects), *stored, *others]

    async def project(
        self, context: RequestContext, view: "View | None" = None
    ) -> web.StreamResponse:
        index, project = context.index, context.project
        if not context.path.endswith("/"):
            return redirect(context, f"{project}/")
        if context.params["project"] != project:
            return redirect(context, f"../{project}/")
        form, gzip = page_format(context.request), takes_gzip(context.request)
        public = context.public_files_url
        folder = files_folder(f"{public}/" if public else context.to_root, index, project)

        subject, key = context.subject(project), (folder, form, gzip)

        async def probe() -> Lookup:
            return (await self._catalog.page(index, Query(project, (NO_FILE,))))[1]

        async def build() -> tuple[CachedResponse, Lookup]:
            page, found = await self._catalog.page(index, Query(project))
            if view:
                page = await compute(len(page.files), partial(view.narrow, page))
            agent = context.request.headers.get(hdrs.USER_AGENT, "")
            self._read_ahead.page_read(index, page, agent)
            if public:
                page = await compute(len(page.files), partial(at_pypi_paths, page, public))
            write = render.page_json if form == render.JSON else render.page_html

            def prepare() -> CachedResponse:
                return page_response(
                    subject, found.dependencies, form, page.serial, write(page, folder), gzip
                )

            return await compute(len(page.files), prepare), found

        async def build_view() -> CachedResponse:
            return (await build())[0]

        responses = self._responses
        if view:  # Never on disk, where there would be no end to them either.
            return await responses.serve(context, (*key, view), build_view, is_view=True)
        return await responses.serve(context, key, responses.with_disk(key, subject, probe, build))

    async def projects(self, context: RequestContext) -> web.StreamResponse:
        index = context.index
        form, gzip = page_format(context.request), takes_gzip(context.request)
        # bandersnatch asks with no slash, and a redirect would cost it a request.
        folder = "" if form == render.JSON or context.path.endswith("/") else "simple/"

        async def build() -> CachedResponse:
            listed = await self._catalog.projects(index)
            subject = context.subject(None)
            is_json = form == render.JSON
            pieces = render.list_json(listed) if is_json else render.list_html(listed, folder)
            prepare = partial(
                page_response, subject, listed.dependencies, form, listed.serial, pieces, gzip
            )
            return await compute(float("inf"), prepare)

        return await self._responses.serve(context, (index, folder, form, gzip), build)

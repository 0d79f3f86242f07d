"""The Simple API."""

from functools import partial

from aiohttp import hdrs, web

from gateway.access import Access
from gateway.http.answers import Answer, Subject, page_answer
from gateway.http.negotiation import page_format, takes_gzip
from gateway.http.routing import At, Call, Route, redirect
from gateway.http.sending import send
from gateway.http.warm import Warm
from gateway.indexes import Indexes
from gateway.read_ahead import ReadAhead
from protocol import simple_render as render
from protocol.cpu import compute
from protocol.model import Query
from protocol.names import Name


def files_folder(to_root: str, index: str, project: Name) -> str:
    return f"{to_root}packages/{index}/{project}/"


class SimpleRoutes:
    def __init__(self, indexes: Indexes, access: Access, warm: Warm, read_ahead: ReadAhead) -> None:
        self._read_ahead = read_ahead
        self._indexes = indexes
        self._access = access
        self._warm = warm

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/simple/{project}/?", At.INDEX | At.MOUNT, self.project, "listing"),
            Route("GET", "/simple/?", At.INDEX | At.MOUNT, self.projects, "listing"),
        ]

    async def project(self, call: Call) -> web.StreamResponse:
        index, project = call.index, call.project
        self._access.require_read(call.caller, index, project)
        if not call.path.endswith("/"):
            return redirect(call, f"{project}/")
        if call.params["project"] != project:
            return redirect(call, f"../{project}/")
        form, gzip = page_format(call.request), takes_gzip(call.request)
        folder = files_folder(call.to_root, index, project)

        async def build() -> Answer:
            page, found = await self._indexes.page(index, Query(project))
            self._read_ahead.page_read(index, page, call.request.headers.get(hdrs.USER_AGENT, ""))
            subject = Subject("listing", index, project, self._access.is_guarded(index))
            write = render.page_json if form == render.JSON else render.page_html

            def prepare() -> Answer:
                return page_answer(
                    subject, found.lease, form, page.serial, write(page, folder), gzip
                )

            return await compute(len(page.files), prepare)

        return await send(call.request, await self._warm.answer(call, (folder, form, gzip), build))

    async def projects(self, call: Call) -> web.StreamResponse:
        index = call.index
        self._access.require_read(call.caller, index)
        form, gzip = page_format(call.request), takes_gzip(call.request)
        # bandersnatch asks with no slash, and a redirect would cost it a request.
        folder = "" if form == render.JSON or call.path.endswith("/") else "simple/"

        async def build() -> Answer:
            listed = await self._indexes.projects(index)
            subject = Subject("listing", index, None, self._access.is_guarded(index))
            is_json = form == render.JSON
            pieces = render.list_json(listed) if is_json else render.list_html(listed, folder)
            prepare = partial(page_answer, subject, listed.lease, form, listed.serial, pieces, gzip)
            return await compute(float("inf"), prepare)

        answer = await self._warm.answer(call, (index, folder, form, gzip), build)
        return await send(call.request, answer)

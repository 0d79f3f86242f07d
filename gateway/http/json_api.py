"""Warehouse's JSON API."""

import time
from functools import partial

from aiohttp import web
from packaging.metadata import RawMetadata

from gateway.access import Access
from gateway.descriptions import describe_release
from gateway.http.answers import Answer, Subject, page_answer
from gateway.http.forwarding import Forwarding
from gateway.http.negotiation import takes_gzip
from gateway.http.routing import At, Call, Route, redirect
from gateway.http.sending import send
from gateway.http.simple import files_folder
from gateway.http.warm import Warm
from gateway.indexes import Indexes
from protocol import json_api
from protocol.cpu import compute
from protocol.errors import NotFound, Unavailable
from protocol.freshness import Stamp
from protocol.model import Query
from protocol.names import Name, same_version

UNDESCRIBED_FOR = 5.0


class JsonRoutes:
    def __init__(
        self, indexes: Indexes, access: Access, warm: Warm, forwarding: Forwarding
    ) -> None:
        self._indexes = indexes
        self._access = access
        self._warm = warm
        self._forwarding = forwarding

    def routes(self) -> list[Route]:
        pattern = "/pypi/{project}(/{version})?/json/?"
        return [Route("GET", pattern, At.INDEX | At.MOUNT, self.project, "listing")]

    async def project(self, call: Call) -> web.StreamResponse:
        index, project, version = call.index, call.project, call.params.get("version")
        self._access.require_read(call.caller, index, project)
        if call.params["project"] != project:
            after = call.path.split("/")[-1 - bool(version) - call.path.endswith("/") :]
            return redirect(call, "../" * len(after) + "/".join([project, *after]))
        folder = files_folder(f"{self._forwarding.files_url(call.request)}/", index, project)
        base = self._forwarding.base_url(call.request)
        key = (index, project, version, base, folder, takes_gzip(call.request))
        answer = await self._warm.answer(
            call, ("json", *key), partial(self._build, *key), instant=False
        )
        return await send(call.request, answer)

    async def _build(
        self, index: str, project: Name, asked: str | None, base: str, folder: str, gzip: bool
    ) -> Answer:
        page, found = await self._indexes.page(index, Query(project))
        releases = await compute(len(page.files), partial(json_api.releases_of, page))
        matching = {
            v: files for v, files in releases.items() if not asked or same_version(v, asked)
        }
        if not matching:
            raise NotFound(f"{index} has no such release of {project}")
        version, lease = json_api.latest(matching), found.lease
        metadata: RawMetadata = {}
        try:
            metadata = await describe_release(self._indexes, project, releases[version])
        except Unavailable:
            # Like its page, it is served through an outage. Clients read null as "not known".
            lease += (Stamp(time.time() + UNDESCRIBED_FOR),)
        subject = Subject("listing", index, project, self._access.is_guarded(index))
        web_page = f"{base}/-/indexes/{index}/projects/{project}"
        pieces = json_api.document(page, releases, version, metadata, folder, not asked, web_page)
        prepare = partial(
            page_answer, subject, lease, "application/json", page.serial, pieces, gzip
        )
        return await compute(len(page.files) * 2, prepare)

"""Warehouse's JSON API."""

import time
from functools import partial
from typing import Any

import msgspec
from aiohttp import web
from packaging.metadata import RawMetadata

from wheelgate.core.batches import yielding
from wheelgate.core.cpu import compute
from wheelgate.core.errors import NotFound, Offline, Unavailable
from wheelgate.core.invalidation import CacheDependency, Dependencies, are_valid
from wheelgate.core.model import Lookup, Page, Query
from wheelgate.core.names import NormalizedName, same_version
from wheelgate.core.single_flight import SingleFlight
from wheelgate.formats import json_api
from wheelgate.gateway.http import permissions
from wheelgate.gateway.http.context import RequestContext, Subject
from wheelgate.gateway.http.forwarding import Forwarding
from wheelgate.gateway.http.negotiation import takes_gzip
from wheelgate.gateway.http.response_cache import ResponseCache
from wheelgate.gateway.http.responses import CachedResponse, page_response
from wheelgate.gateway.http.routing import At, Route, redirect
from wheelgate.gateway.http.sending import send
from wheelgate.gateway.routes.pypi_paths import at_pypi_paths
from wheelgate.gateway.routes.simple import files_folder
from wheelgate.overlay.catalog import Catalog
from wheelgate.overlay.registry import Indexes
from wheelgate.services import vulnerabilities
from wheelgate.services.descriptions import describe_release
from wheelgate.upstream.vulnerabilities import reported

UNDESCRIBED_FOR = 5.0
REPORTED_FOR = 600.0
NOT_AUDITED = json_api.vulnerability(
    "NOT-AUDITED", [], "The gateway is offline and has no advisories that cover this release", []
) | {"source": "wheelgate", "link": None}
"""Stands for "not known" offline, since pip-audit takes null for "none"."""
_Flaws = tuple[list[dict[str, Any]] | None, Dependencies]
_Reading = tuple[Page, Lookup, json_api.Releases]


class JsonRoutes:
    """A project, or one of its releases, as Warehouse describes it."""

    def __init__(
        self,
        indexes: Indexes,
        catalog: Catalog,
        responses: ResponseCache,
        forwarding: Forwarding,
    ) -> None:
        self._indexes = indexes
        self._catalog = catalog
        self._responses = responses
        self._forwarding = forwarding
        self._reading: SingleFlight[_Reading] = SingleFlight()
        """Shared, since a client may ask about many versions of one large project at once."""

    def routes(self) -> list[Route]:
        pattern = "/pypi/{project}(/{version})?/json/?"
        return [
            Route("GET", pattern, At.INDEX | At.MOUNT, permissions.read, self.project, "listing")
        ]

    async def project(self, context: RequestContext) -> web.StreamResponse:
        index, project, version = context.index, context.project, context.params.get("version")
        if context.params["project"] != project:
            after = context.path.split("/")[-1 - bool(version) - context.path.endswith("/") :]
            return redirect(context, "../" * len(after) + "/".join([project, *after]))
        public = context.public_files_url
        files_url = public or self._forwarding.files_url(context.request)
        folder = files_folder(f"{files_url}/", index, project)
        base = self._forwarding.base_url(context.request)
        key = (index, project, version, base, folder, public, takes_gzip(context.request))
        build = partial(self._build, context.subject(project), *key)
        try:
            response = await self._responses.get(("json", *key), build)
        except (NotFound, Offline):
            if not (version and (flaws := await self._of_absent(index, project, version))):
                raise
            info = {"name": project, "version": version}
            body = msgspec.json.encode({"info": info, "urls": [], "vulnerabilities": flaws})
            headers = {"Content-Type": "application/json", "Cache-Control": "no-store"}
            response = CachedResponse(context.subject(project), (), headers, body)
        return await send(context.request, response)

    def _is_offline(self, index: str) -> bool:
        layers = (self._indexes.cached.get(name) for name in self._indexes.graph.tree(index))
        return self._indexes.offline or any(layer and layer.offline for layer in layers)

    async def _of_absent(
        self, index: str, project: NormalizedName, version: str
    ) -> list[dict[str, Any]] | None:
        """A release that was withdrawn may still be installed, and an audit skips a 404."""
        if not self._is_offline(index):
            return None
        return (await self._vulnerabilities(index, project, version))[0]

    async def _build(
        self,
        subject: Subject,
        index: str,
        project: NormalizedName,
        asked: str | None,
        base: str,
        folder: str,
        public: str,
        gzip: bool,
    ) -> CachedResponse:
        read = partial(self._releases, index, project, public)
        page, found, releases = await self._reading.share((index, project, public), read)
        if not are_valid(found.dependencies):  # That reading may have begun before a change.
            page, found, releases = await self._reading.share((index, project, public), read)
        version = await compute(len(page.files) / 10, partial(_choose, releases, asked))
        if version is None:
            raise NotFound(f"{index} has no such release of {project}")
        dependencies = found.dependencies
        metadata: RawMetadata = {}
        try:
            metadata = await describe_release(self._indexes, project, releases[version])
        except Unavailable:
            # Like its page, it is served through an outage. Clients read null as "not known".
            dependencies += (CacheDependency(time.time() + UNDESCRIBED_FOR),)
        web_page = f"{base}/-/indexes/{index}/projects/{project}"
        flaws, current = await self._vulnerabilities(index, project, version)
        if flaws is None and asked:  # Audits ask by version, so other requests are spared the call.
            layer = releases[version][0].layer
            flaws, expiry = await self._reported(layer, project, version)
            current += expiry
            if flaws is None and self._is_offline(layer):
                flaws = [NOT_AUDITED]
        dependencies += current
        pieces = json_api.document(
            page, releases, version, metadata, folder, not asked, web_page, flaws
        )
        prepare = partial(
            page_response, subject, dependencies, "application/json", page.serial, pieces, gzip
        )
        return await compute(2 * len(releases[version] if asked else page.files), prepare)

    async def _vulnerabilities(self, index: str, project: NormalizedName, version: str) -> _Flaws:
        findings = await vulnerabilities.find(self._indexes, index, project, {version})
        if (found := findings.of(version)) is None:
            return None, findings.dependencies
        entries = [json_api.vulnerability(v.id, v.aliases, v.summary, v.fixed_in) for v in found]
        return entries, findings.dependencies

    async def _reported(self, layer: str, project: NormalizedName, version: str) -> _Flaws:
        """By the upstream that the release came from."""
        if (cached := self._indexes.cached.get(layer)) is None:
            return None, ()
        try:
            found = await reported(
                self._indexes.clients[layer], cached.page_client, project, version
            )
        except Unavailable:
            return None, (CacheDependency(time.time() + UNDESCRIBED_FOR),)
        return found, (CacheDependency(time.time() + REPORTED_FOR),)

    async def _releases(self, index: str, project: NormalizedName, public: str) -> _Reading:
        page, found = await self._catalog.page(index, Query(project))
        if public:
            page = await compute(len(page.files), partial(at_pypi_paths, page, public))
        return page, found, await compute(len(page.files), partial(json_api.releases_of, page))


def _choose(releases: json_api.Releases, asked: str | None) -> str | None:
    if asked and asked not in releases:
        releases = {v: files for v, files in yielding(releases.items()) if same_version(v, asked)}
    elif asked:
        return asked
    return json_api.latest(releases) if releases else None

"""Files and their core metadata, by our own path, by PyPI's, and by any under an alias."""

import hashlib
import re
from contextlib import suppress
from functools import partial

from aiohttp import hdrs, web

from wheelgate.auth.access import Access
from wheelgate.config.settings import Settings
from wheelgate.core.errors import Damaged, Invalid, NotFound, Offline, StorageError, Vanished
from wheelgate.core.invalidation import Dependencies
from wheelgate.core.model import (
    ANY_KEY,
    FILES_TOGETHER,
    METADATA,
    PYPI_FOLDER,
    Content,
    Query,
)
from wheelgate.core.names import NormalizedName, possible_projects, version_of
from wheelgate.gateway.http import permissions
from wheelgate.gateway.http.context import RequestContext, Subject
from wheelgate.gateway.http.forwarding import Forwarding
from wheelgate.gateway.http.response_cache import ResponseCache
from wheelgate.gateway.http.responses import KEPT_IN_MEMORY, CachedResponse
from wheelgate.gateway.http.routing import At, Route
from wheelgate.gateway.http.sending import send
from wheelgate.gateway.routes.pypi_paths import PypiPaths
from wheelgate.overlay.catalog import Catalog
from wheelgate.overlay.registry import Indexes
from wheelgate.services.read_ahead import ReadAhead
from wheelgate.services.usage import Usage
from wheelgate.store.blobs.content import joined, read_whole
from wheelgate.store.blobs.disk import Blobs
from wheelgate.store.blobs.verification import StoredBlob
from wheelgate.store.tables.downloads import Download

_BYTES = {"Content-Type": "application/octet-stream", "X-Content-Type-Options": "nosniff"}
_IMMUTABLE = "max-age=31536000, immutable"
_UNTIL_VERIFIED = "max-age=3600"
_PART = re.compile(r"bytes=\s*[0-9]*-[0-9]+\s*", re.IGNORECASE)
"""A range with no end is not among these: it resumes a download, so its bytes must be verified."""
_UNDER_ALIAS = (
    r"/(?!-/)(?:[^/]+/)*(?P<filename>[^/]+\.(?i:whl|egg|zip|tgz|tar\.\w+)(?:\.metadata)?)"
)


class FileRoutes:
    """Downloads of distributions and of their core metadata."""

    def __init__(
        self,
        settings: Settings,
        indexes: Indexes,
        catalog: Catalog,
        access: Access,
        blobs: Blobs,
        responses: ResponseCache,
        usage: Usage,
        read_ahead: ReadAhead,
        forwarding: Forwarding,
    ) -> None:
        self._forwarding = forwarding
        self._redirects = settings.blob_redirects
        # A rate limit counts requests, so it would let many times more files through together.
        self._most_together = 1 if settings.rate_limit.files else FILES_TOGETHER
        self._indexes = indexes
        self._pypi_paths = PypiPaths(indexes)
        self._catalog = catalog
        self._access = access
        self._blobs = blobs
        self._responses = responses
        self._usage = usage
        self._read_ahead = read_ahead

    def routes(self) -> list[Route]:
        pypi = f"/packages/(?P<folder>{PYPI_FOLDER})/{{filename}}"
        own = "/packages/{index}/{project}/(?P<key>-|[0-9a-f]{16})/{filename}"
        return [
            Route("GET", pypi, At.MOUNT, permissions.read_named_file, self.by_name, "files"),
            Route(
                "GET", _UNDER_ALIAS, At.ALIAS, permissions.read_named_file, self.by_name, "files"
            ),
            Route("GET", own, At.ROOT, permissions.read, self.by_key, "files"),
            Route(
                "GET",
                "/packages/{index}/{project}/",
                At.ROOT,
                permissions.read,
                self.together,
                "files",
            ),
        ]

    async def by_key(self, context: RequestContext) -> web.StreamResponse:
        return await self._serve(context, context.project, context.params["key"], None)

    async def by_name(self, context: RequestContext) -> web.StreamResponse:
        """The path names no project, so it is read from the filename."""
        for project in possible_projects(context.params["filename"].removesuffix(METADATA)):
            if not self._access.may_read(context.principal, context.index, project):
                break
            with suppress(NotFound):
                return await self._serve(context, project, ANY_KEY, context.params.get("folder"))
            # A shorter reading would send a part of what may be a private name upstream.
            if (await self._indexes[context.index].look_up(Query(project))).page:
                break
        raise NotFound(f"{context.index} has no such file")

    async def together(self, context: RequestContext) -> web.StreamResponse:
        """Several files end to end, for a follower, which has their sizes from the page."""
        index, project, request = context.index, context.project, context.request
        names = request.query.getall("file", [])
        if not names or not all(map(str.isprintable, names)):
            raise NotFound(f"{index} has no such file of {project}")
        if len(names) > self._most_together:
            raise Invalid(f"The most files that one request may ask for is {self._most_together}")
        files, _ = await self._catalog.files(index, project, ANY_KEY, *names)
        body = joined([await self._indexes.sources[f.layer].open(project, f) for f in files])
        headers = _BYTES | {"Cache-Control": "no-store"}
        response = await send(request, CachedResponse(context.subject(project), (), headers, body))
        if request.method == "GET" and response.status == 200:
            for file in files:
                self._count(context, (file.layer, project, file.filename))
        return response

    async def _serve(
        self, context: RequestContext, project: NormalizedName, key: str, pypi_folder: str | None
    ) -> web.StreamResponse:
        request, name = context.request, context.params["filename"]
        if not name.isprintable():
            raise NotFound(f"{context.index} has no such file of {project}")
        is_part = not name.endswith(METADATA) and (
            request.method == "HEAD" or bool(_PART.fullmatch(request.headers.get(hdrs.RANGE, "")))
        )
        cache_key = (context.index, project, key, name, pypi_folder, is_part)
        build = partial(self._build, context, project, key, pypi_folder, is_part)
        for _ in range(3):
            cached = await self._responses.get(cache_key, partial(build, False))
            if isinstance(cached.content, StoredBlob) and cached.count_hit():
                self._responses.forget(cache_key)
                cached = await self._responses.get(cache_key, partial(build, True))
            blob = self._redirects and cached.content and cached.content.blob
            if not (blob or is_part):
                self._responses.allow_fast_path(context, cache_key)
            try:
                url = (
                    await self._blobs.signed_url(blob) if blob and request.method == "GET" else None
                )
                response = _redirect(url) if url else await send(request, cached)
            except (FileNotFoundError, Vanished, Damaged):  # Since it was looked up.
                self._responses.forget(cache_key)
                continue
            if cached.download and request.method == "GET":
                if response.status in (200, 302):
                    self._count(context, cached.download)
                elif response.status == 206 and not is_part:  # The end of a download.
                    self._note_taker(context, cached.download)
            return response
        raise StorageError(f"{name} keeps being lost or damaged in the store")

    def _count(self, context: RequestContext, download: Download) -> None:
        self._usage.count(download, context.request.headers.get(hdrs.USER_AGENT, ""))
        self._note_taker(context, download)

    def _note_taker(self, context: RequestContext, download: Download) -> None:
        client = self._forwarding.client(context.request)
        self._usage.note_taker(download, context.index, context.principal, client)

    async def _build(
        self,
        context: RequestContext,
        project: NormalizedName,
        key: str,
        pypi_folder: str | None,
        is_part: bool,
        is_popular: bool,
    ) -> CachedResponse:
        index, name = context.index, context.params["filename"]
        (file,), dependencies = await self._catalog.files(
            index, project, key, name.removesuffix(METADATA)
        )
        if pypi_folder and not await self._pypi_paths.is_at(project, file, pypi_folder):
            raise NotFound(f"{index} has no such file")
        source = self._indexes.sources[file.layer]
        body: bytes | Content
        agent = context.request.headers.get(hdrs.USER_AGENT, "")
        lifetime = _IMMUTABLE if key != ANY_KEY or pypi_folder is not None else "no-cache"
        cached_files = self._indexes.cached_files.get(file.layer)
        if name.endswith(METADATA):
            self._read_ahead.metadata_read(index, project, file, agent)
            if cached_files and self._read_ahead.expects_download(index, project, file, agent):
                body = await cached_files.metadata_before_file(project, file)
            else:
                body = await source.metadata(project, file)
            etag: str | None = hashlib.sha256(body).hexdigest()
            if cached_files and not file.metadata and lifetime == _IMMUTABLE:
                lifetime = _UNTIL_VERIFIED
        else:
            etag = file.sha256
            try:
                if is_part and cached_files:
                    body = await cached_files.open_for_parts(project, file)
                    if not body.blob and context.request.method == "GET":
                        lifetime = "no-store"  # No cache may join unchecked parts into a file.
                else:
                    self._read_ahead.file_read(file, agent)
                    body = await source.open(project, file)
            except Offline:  # It is listed, though only its metadata is here.
                version = version_of(file.filename, project)
                await self._catalog.record_miss(file.layer, project, version)
                raise
            is_slow = self._redirects or not isinstance(body, StoredBlob)
            if body.blob and (body.size or 0) <= KEPT_IN_MEMORY and (is_popular or is_slow):
                with suppress(StorageError):
                    body = await read_whole(body, KEPT_IN_MEMORY, name)
        download = (file.layer, project, name)
        return _file_response(
            context.subject(project), dependencies, body, etag, lifetime, download
        )


def _redirect(url: str) -> web.Response:
    return web.Response(status=302, headers={"Location": url, "Cache-Control": "no-store"})


def _file_response(
    subject: Subject,
    dependencies: Dependencies,
    body: bytes | Content,
    etag: str | None,
    lifetime: str,
    download: tuple[str, str, str],
) -> CachedResponse:
    headers = {
        **_BYTES,
        "Accept-Ranges": "bytes",
        "Cache-Control": f"{'private' if subject.is_guarded else 'public'}, {lifetime}",
    }
    if etag:
        headers["ETag"] = f'"{etag}"'
    return CachedResponse(subject, dependencies, headers, body, download)

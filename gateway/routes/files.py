"""Files and their core metadata, by our own path and by PyPI's."""

import hashlib
import re
from contextlib import suppress
from functools import partial

from aiohttp import hdrs, web

from wheelgate.core.errors import Damaged, Invalid, NotFound, StorageError, Vanished
from wheelgate.core.invalidation import Dependencies
from wheelgate.core.model import ANY_KEY, FILES_TOGETHER, METADATA, Content, File, Query
from wheelgate.core.names import NormalizedName, possible_projects
from wheelgate.core.units import KIB
from wheelgate.gateway.app import App
from wheelgate.gateway.http.response_cache import ResponseCache
from wheelgate.gateway.http.responses import CachedResponse, Subject
from wheelgate.gateway.http.routing import At, RequestContext, Route, exposed_index
from wheelgate.gateway.http.sending import send
from wheelgate.services.read_ahead import ReadAhead
from wheelgate.services.usage import Usage
from wheelgate.store.blobs.content import joined, read_whole

HELD_IN_MEMORY = 256 * KIB
_BYTES = {"Content-Type": "application/octet-stream", "X-Content-Type-Options": "nosniff"}
_PYPI_FOLDER = "[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}"
_PYPI_PATH = re.compile(f"/({_PYPI_FOLDER})/")


class FileRoutes:
    def __init__(
        self, app: App, responses: ResponseCache, usage: Usage, read_ahead: ReadAhead
    ) -> None:
        self._settings = app.settings
        self._indexes = app.indexes
        self._catalog = app.catalog
        self._access = app.access
        self._blobs = app.store.blobs
        self._responses = responses
        self._usage = usage
        self._read_ahead = read_ahead

    def routes(self) -> list[Route]:
        pypi = f"/packages/(?P<folder>{_PYPI_FOLDER})/{{filename}}"
        own = "/packages/{index}/{project}/(?P<key>-|[0-9a-f]{16})/{filename}"
        return [
            Route("GET", pypi, At.MOUNT, self.by_pypi_path, "files"),
            Route("GET", own, At.ROOT, self.by_key, "files"),
            Route("GET", "/packages/{index}/{project}/", At.ROOT, self.together, "files"),
        ]

    async def by_key(self, context: RequestContext) -> web.StreamResponse:
        index, project, key = (
            exposed_index(self._settings, context),
            context.project,
            context.params["key"],
        )
        self._access.require_read(context.principal, index, project)
        return await self._serve(context, index, project, key, None)

    async def by_pypi_path(self, context: RequestContext) -> web.StreamResponse:
        """The path names no project, so it is read from the filename."""
        candidates = possible_projects(context.params["filename"].removesuffix(METADATA))
        for project in candidates:
            self._access.require_read(context.principal, context.index, project)
            with suppress(NotFound):
                return await self._serve(
                    context, context.index, project, ANY_KEY, context.params["folder"]
                )
            # A shorter reading would send a part of what may be a private name upstream.
            if (await self._indexes[context.index].look_up(Query(project))).page:
                break
        raise NotFound(f"{context.index} has no such file")

    async def together(self, context: RequestContext) -> web.StreamResponse:
        """Several files end to end, for a follower, which has their sizes from the page."""
        index, project, request = (
            exposed_index(self._settings, context),
            context.project,
            context.request,
        )
        self._access.require_read(context.principal, index, project)
        names = request.query.getall("file", [])
        if not names or not all(map(str.isprintable, names)):
            raise NotFound(f"{index} has no such file of {project}")
        # A rate limit counts requests, so it would let this many times more files through.
        if len(names) > (most := 1 if self._settings.rate_limit.files else FILES_TOGETHER):
            raise Invalid(f"The most files that one request may ask for is {most}")
        files, _ = await self._catalog.files(index, project, ANY_KEY, *names)
        body = joined([await self._indexes.sources[f.layer].open(project, f) for f in files])
        headers = _BYTES | {"Cache-Control": "no-store"}
        response = await send(
            request, CachedResponse(self._subject(index, project), (), headers, body)
        )
        if request.method == "GET" and response.status == 200:
            agent = request.headers.get(hdrs.USER_AGENT, "")
            for file in files:
                self._usage.count((file.layer, project, file.filename), agent)
        return response

    def _subject(self, index: str, project: NormalizedName) -> Subject:
        return Subject("files", index, project, self._access.is_guarded(index))

    async def _serve(
        self,
        context: RequestContext,
        index: str,
        project: NormalizedName,
        key: str,
        pypi_folder: str | None,
    ) -> web.StreamResponse:
        name = context.params["filename"]
        if not name.isprintable():
            raise NotFound(f"{index} has no such file of {project}")
        slot = (index, project, key, name, pypi_folder)
        agent, is_get = (
            context.request.headers.get(hdrs.USER_AGENT, ""),
            context.request.method == "GET",
        )
        for _ in range(3):
            answer = await self._responses.answer(context, slot, partial(self._build, *slot, agent))
            try:
                url = await self._signed_url(answer) if is_get else None
                response = _redirect(url) if url else await send(context.request, answer)
            except (FileNotFoundError, Vanished, Damaged):  # Since it was looked up.
                self._responses.forget(slot)
                continue
            if answer.download and is_get and response.status in (200, 302):
                self._usage.count(answer.download, agent)
            return response
        raise StorageError(f"{name} keeps being lost or damaged in the store")

    async def _signed_url(self, answer: CachedResponse) -> str | None:
        blob = self._settings.blob_redirects and answer.content and answer.content.blob
        return await self._blobs.signed_url(blob) if blob else None

    async def _build(
        self,
        index: str,
        project: NormalizedName,
        key: str,
        name: str,
        pypi_folder: str | None,
        agent: str,
    ) -> CachedResponse:
        (file,), dependencies = await self._catalog.files(
            index, project, key, name.removesuffix(METADATA)
        )
        if pypi_folder and not _may_be_at(file, pypi_folder):
            raise NotFound(f"{index} has no such file")
        subject, source = self._subject(index, project), self._indexes.sources[file.layer]
        body: bytes | Content
        if name.endswith(METADATA):
            self._read_ahead.metadata_read(index, project, file, agent)
            body = await source.metadata(project, file)
            etag: str | None = hashlib.sha256(body).hexdigest()
        else:
            self._read_ahead.file_read(file)
            body, etag = await source.open(project, file), file.sha256
            if body.blob and (body.size or 0) <= HELD_IN_MEMORY:
                with suppress(StorageError):
                    body = await read_whole(body, HELD_IN_MEMORY, name)
        is_keyed = key != ANY_KEY or pypi_folder is not None
        return _file_answer(
            subject, dependencies, body, etag, is_keyed, (file.layer, project, name)
        )


def _redirect(url: str) -> web.Response:
    return web.Response(status=302, headers={"Location": url, "Cache-Control": "no-store"})


def _may_be_at(file: File, pypi_folder: str) -> bool:
    """A hosted namesake is not PyPI's file. An upstream with paths of its own is taken by name."""
    return bool(file.url) and _PYPI_PATH.findall(file.url) in ([], [pypi_folder])


def _file_answer(
    subject: Subject,
    dependencies: Dependencies,
    body: bytes | Content,
    etag: str | None,
    is_keyed: bool,
    download: tuple[str, str, str],
) -> CachedResponse:
    lifetime = "max-age=31536000, immutable" if is_keyed else "no-cache"
    headers = {
        **_BYTES,
        "Accept-Ranges": "bytes",
        "Cache-Control": f"{'private' if subject.is_guarded else 'public'}, {lifetime}",
    }
    if etag:
        headers["ETag"] = f'"{etag}"'
    return CachedResponse(subject, dependencies, headers, body, download)

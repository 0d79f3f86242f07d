"""Revalidating cached files for which the upstream's page gives no hash."""

import logging
import time
from collections.abc import Awaitable, Callable

from msgspec.structs import replace
from sqlalchemy import Connection

from wheelgate.core.model import ANY_KEY, METADATA, File
from wheelgate.core.names import NormalizedName
from wheelgate.store.blobs import references
from wheelgate.store.blobs.temp_files import TempFile
from wheelgate.store.store import Store
from wheelgate.store.tables import cached_files
from wheelgate.store.tables.cached_files import CachedFile
from wheelgate.upstream.files.download import Download, Missing, Unchanged
from wheelgate.upstream.http.client import Client
from wheelgate.upstream.pages.cache import PageCache

log = logging.getLogger(__name__)
Keep = Callable[[NormalizedName, File, TempFile, Download], Awaitable[None]]


class HashlessFiles:
    """Detects that the upstream has replaced a cached file with no hash, and fetches it again."""

    def __init__(
        self, index: str, store: Store, client: Client, pages: PageCache, keep: Keep
    ) -> None:
        self._index = index
        self._store = store
        self._client = client
        self._pages = pages
        self._keep = keep

    async def revalidate(self, project: NormalizedName) -> None:
        """Called when the project's page has been checked."""
        cached = await self._store.db.read(cached_files.of_project, self._index, project)
        names = {name.removesuffix(METADATA) for name, row in cached.items() if row.key == ANY_KEY}
        for file in await self._pages.listed(project, *names) if names else ():
            if file.key != ANY_KEY:
                continue
            if row := cached.get(file.filename):
                await self._check(file, row)
            elif not file.metadata and not cached[file.filename + METADATA].pinned:
                await self._store.db.write_nondurable(self._forget_metadata, project, file)

    async def _check(self, file: File, row: CachedFile) -> None:
        known = await self._store.db.read(cached_files.validator, row)
        download = Download(self._client, file.filename, file.url, {}, None, unless=known)
        with self._store.temp_dir.new() as written:
            try:
                await download.write_to(written)
            except (Unchanged, Missing):  # It is for the page to say that a file has gone.
                return
            if download.digests["sha256"] != row.sha256:
                log.warning("The upstream of %s replaced %s", self._index, file.filename)
                # First, so that the new bytes never pass min_age on the age of the old.
                now = int(time.time())
                await self._pages.amend(row.project, file, lambda f: replace(f, first_seen=now))
                await self._store.db.write_nondurable(self._forget_metadata, row.project, file)
            await self._keep(row.project, file, written, download)

    def _forget_metadata(self, connection: Connection, project: NormalizedName, file: File) -> None:
        cached = cached_files.of_project(connection, self._index, project, file.filename + METADATA)
        cached_files.forget(connection, list(cached.values()))
        references.release(connection, self._store.blobs, [row.sha256 for row in cached.values()])

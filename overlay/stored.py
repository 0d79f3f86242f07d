"""An index narrowed to what it has stored, for a follower. No public upstream is asked."""

import time
from functools import partial

from msgspec.structs import replace
from sqlalchemy import Connection

from wheelgate.core.cpu import compute
from wheelgate.core.errors import NotFound
from wheelgate.core.model import Content, File, LayerScope, Lookup, Page, Query
from wheelgate.core.names import NormalizedName
from wheelgate.formats.simple_render import page_json
from wheelgate.formats.stored import StoredList, StoredProject
from wheelgate.hosted.replication.selection import digest
from wheelgate.overlay.blocking import blocked_error, blocking_rule
from wheelgate.overlay.registry import Indexes
from wheelgate.store.db.database import Database
from wheelgate.store.tables import cached_files, holdings, pages, provenance, rules
from wheelgate.upstream.index import NOT_CACHED

RETAGGED_EVERY = 3600
"""Some changes leave no trace in the store, such as a new advisory."""


class StoredView:
    """The projects and files of one index whose bytes are in the store."""

    def __init__(self, index: str, indexes: Indexes, db: Database) -> None:
        self._index = index
        self._indexes = indexes
        self._db = db
        self._layers = indexes.graph.tree(index)

    async def projects(self) -> StoredList:
        def read(connection: Connection) -> StoredList:
            serials = holdings.newest_serials(connection, self._layers)
            tags = {str(project): str(serial) for project, serial in serials.items()}
            for layer in self._indexes.graph.layers_of_kind(self._index, "cached"):
                for project, text in holdings.cached_projects(connection, layer):
                    tags[project] = digest(tags.get(project), text)
                if (cached := self._indexes.cached[layer]).page_client.is_private:
                    # The copy must own these names, even with none of their files.
                    for project, _ in pages.names(connection, layer, cached.source):
                        tags.setdefault(project, "")
            now = time.time()
            blocks, waivers = rules.every_block(connection), rules.waivers_after(connection, now)
            decisions = sorted(blocks), sorted(waivers), self._indexes.graph.reserved(self._index)
            return StoredList(digest(*decisions, now // RETAGGED_EVERY), tags)

        return await self._db.read(read)

    async def project(self, project: NormalizedName) -> StoredProject:
        found = await self._look_up(Query(project))
        is_public = all(
            layer in found.public_copies or not self._indexes.origins(layer).hosted
            for layer in found.layers
        )
        is_released = await self._db.read(holdings.was_released, self._layers, project)
        page = Page(project, []) if found.blocked else found.page
        if page is None and not found.excluded:
            asked = (self._indexes.cached[name].page_client for name in found.asked)
            may_be_evicted = not all(client.is_private for client in asked)
            return StoredProject(None, [], is_public, is_released, may_be_evicted)
        page = page or Page(project, [])
        # An offline cache leaves out what it has evicted, which is not a withdrawal.
        evicted = [each.file for each in found.excluded if each.rules == [NOT_CACHED]]
        offered = [*page.files, *evicted] if not found.blocked else []

        def read(connection: Connection) -> tuple[list[File], list[str]]:
            rows = {
                layer: cached_files.of_project(connection, layer, project)
                for layer in {file.layer for file in offered}
            }
            documents = provenance.of_project(connection, project)
            files, stored = [], []
            for file in offered:
                row = rows[file.layer].get(file.filename)
                if not file.url or cached_files.is_cached(file, row):
                    stored.append(file.filename)
                key = file.filename, provenance.origin_of(file, file.sha256 or "")
                files.append(file if key in documents else replace(file, provenance=None))
            return files, stored

        files, stored = await self._db.read(read)
        page = replace(page, files=files, versions=None, serial=None)
        body = await compute(len(files), partial(b"".join, page_json(page, f"{project}/")))
        return StoredProject(body.decode(), stored, is_public, is_released)

    async def content(self, project: NormalizedName, key: str, filename: str) -> Content:
        file = await self._file(project, key, filename)
        cache = self._indexes.cached_files.get(file.layer)
        if cache is None:
            return await self._indexes.sources[file.layer].open(project, file)
        if content := await cache.stored(project, file):
            return content
        raise NotFound(f"{self._index} no longer has {filename} stored")

    async def provenance(self, project: NormalizedName, key: str, filename: str) -> bytes:
        file = await self._file(project, key, filename)
        origin = provenance.origin_of(file, file.sha256 or "")
        if body := await self._db.read(provenance.load, project, filename, origin):
            return body
        raise NotFound(f"{self._index} has no provenance of {filename} stored")

    async def _file(self, project: NormalizedName, key: str, filename: str) -> File:
        found = await self._look_up(Query(project, (filename,)))
        if rule := found.blocked or blocking_rule(found, filename, key):
            raise blocked_error(filename, rule, project)
        for file in found.page.files if found.page else ():
            if file.filename == filename and file.has_key(key):
                return file
        raise NotFound(f"{self._index} has no such file of {project}")

    async def _look_up(self, query: Query) -> Lookup:
        index, cached = self._indexes[self._index], self._indexes.cached
        found = await index.look_up(replace(query, stored_only=True))
        passed = (cached[name] for name in found.asked if name not in found.layers)
        if found.page and any(layer.page_client.is_private for layer in passed):
            # That it has no stored page does not show that a private upstream lacks the name.
            await index.look_up(replace(query, reach=LayerScope.PRIVATE))
            found = await index.look_up(replace(query, stored_only=True))
        return found

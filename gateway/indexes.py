"""The indexes that the settings describe, wired together."""

import asyncio
from collections.abc import Iterable

from cachetools import LRUCache

from config.settings import IndexSettings, Settings
from overlay.composite import Overlay
from overlay.hosted import HostedIndex
from protocol.errors import Blocked, NotFound
from protocol.freshness import Lease
from protocol.model import File, FileSource, Index, ListQuery, Lookup, Page, ProjectList, Query
from protocol.names import Name, NameSet
from protocol.tally import Tally
from store.store import Store
from upstream.cached import CachedIndex
from upstream.client import Client
from upstream.files import CachedFiles
from upstream.marks import Marks
from upstream.mirrors import Mirrors
from upstream.page_cache import Bodies, PageCache

PACKED_SHARE = 16
"""Packed pages get this fraction of `memory_cache`. The rest holds prepared answers."""


class Indexes:
    def __init__(self, settings: Settings, store: Store, marks: Marks, tally: Tally) -> None:
        self.sources: dict[str, FileSource] = {}
        """By a file's layer."""
        self.cached: dict[str, CachedIndex] = {}
        self.cached_files: dict[str, CachedFiles] = {}
        self.clients = {
            name: Client(name, index, settings.ca_file, settings.offline)
            for name, index in settings.index.items()
            if index.urls
        }
        self._settings = settings
        self._store = store
        self._marks = marks
        self._tally = tally
        self._bodies: Bodies = LRUCache(settings.memory_cache // PACKED_SHARE, len)
        self._indexes: dict[str, Index] = {}
        for name in settings.index:
            self._build(name)

    def __getitem__(self, name: str) -> Index:
        if name not in self._indexes:
            raise NotFound(f"There is no index named {name[:64]!r}")
        return self._indexes[name]

    async def page(self, index: str, query: Query) -> tuple[Page, Lookup]:
        """The one decision about a project that every route to it goes through."""
        found = await self[index].look_up(query)
        if found.blocked:
            raise Blocked(f"{query.project} is blocked: {found.blocked}")
        if found.page is None:
            raise NotFound(f"{index} has no project named {query.project}")
        return found.page, found

    async def file(self, index: str, project: Name, filename: str, key: str) -> tuple[File, Lease]:
        found = await self[index].look_up(Query(project, filename))
        if found.blocked:
            raise Blocked(f"{filename} is blocked: {found.blocked}")
        for file in found.page.files if found.page else ():
            if file.has_key(key):
                return file, found.lease
        for exclusion in found.excluded:
            if exclusion.file.has_key(key):
                raise Blocked(f"{filename} is blocked: {exclusion.rule}")
        raise NotFound(f"{index} has no such file of {project}")

    async def projects(self, index: str) -> ProjectList:
        hosted = self._settings.layers_of_kind(index, "hosted", "follower")
        return await self[index].projects(ListQuery(tuple(hosted)))

    async def close(self, patience: float = 0) -> None:
        """`patience` is how long fills get to finish."""
        await asyncio.gather(*(files.close(patience) for files in self.cached_files.values()))
        await asyncio.gather(*(index.close() for index in self.cached.values()))
        await asyncio.gather(*(client.close() for client in self.clients.values()))

    def _build(self, name: str) -> Index:
        if name not in self._indexes:
            settings = self._settings.index[name]
            index: Index
            if settings.kind == "overlay":
                layers = [self._build(layer) for layer in dict.fromkeys(settings.layers)]
                index = Overlay(
                    name, layers, NameSet(self._reserved(name)), NameSet(settings.merge)
                )
            elif settings.kind == "cached":
                index = self._build_cached(name, settings)
            else:
                index = self.sources[name] = HostedIndex(name, self._store)
            self._indexes[name] = index
        return self._indexes[name]

    def _reserved(self, name: str) -> Iterable[str]:
        """A name that an inner overlay reserves is kept from the outer one's public layers too."""
        for layer in self._settings.tree(name):
            yield from self._settings.index[layer].reserved

    def _build_cached(self, name: str, settings: IndexSettings) -> CachedIndex:
        client, db, tally = self.clients[name], self._store.db, self._tally
        mirrors = Mirrors(name, settings, client, self._marks, tally)
        cache = PageCache(
            name, settings, client.offline, db, mirrors, self._marks, self._bodies, tally
        )
        files = CachedFiles(name, self._store, client, self._settings.max_cache_size, tally)
        self.sources[name] = self.cached_files[name] = files
        self.cached[name] = CachedIndex(name, settings, client.offline, db, mirrors, cache)
        return self.cached[name]

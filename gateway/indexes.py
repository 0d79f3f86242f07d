"""The indexes that the settings describe, wired together."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from config.settings import LOCAL_KINDS, IndexSettings, Policy, Settings
from overlay.advisories import Advisories
from overlay.composite import Overlay
from overlay.followed import FollowedIndex
from overlay.follower import Follower
from overlay.governed import Governed
from overlay.hosted import HostedIndex
from overlay.policy import Judge
from protocol.errors import Blocked, Invalid, NotFound, Offline, StorageError
from protocol.freshness import Lease
from protocol.model import File, FileSource, Index, ListQuery, Lookup, Page, ProjectList, Query
from protocol.names import Name, NameSet, parse_version, version_of
from protocol.tally import Tally
from store import misses, overrides
from store.changes import OVERRIDES
from store.store import Store
from store.watched import Watched
from upstream.cached import NOT_HELD, CachedIndex
from upstream.client import Client, public_form
from upstream.files import CachedFiles
from upstream.marks import Marks
from upstream.mirrors import Mirrors
from upstream.origin import Origin
from upstream.page_cache import Bodies, PageCache

PACKED_SHARE = 32
"""Packed pages get this fraction of `memory_cache`. The rest holds prepared answers."""


class Indexes:
    def __init__(self, settings: Settings, store: Store, marks: Marks, tally: Tally) -> None:
        self.sources: dict[str, FileSource] = {}
        """By a file's layer."""
        self.cached: dict[str, CachedIndex] = {}
        self.cached_files: dict[str, CachedFiles] = {}
        self.followers: dict[str, Follower] = {}
        self.advisories: dict[str, Advisories] = {}
        self.clients = {
            name: Client(name, index, settings.ca_file, settings.offline)
            for name, index in settings.index.items()
            if index.urls
        }
        self._settings = settings
        self._store = store
        self._marks = marks
        self._tally = tally
        self._bodies = Bodies(settings.memory_cache // PACKED_SHARE)
        self._overrides = Watched(store.db, OVERRIDES, overrides.every)
        self._plain_clients: list[Client] = []
        self.mirrors = {public_form(url): self._plain_client(url) for url in settings.mirrors}
        """Those whose statistics are added to ours."""
        self._indexes: dict[str, Index] = {}
        for name in settings.index:
            self._build(name)

    def __getitem__(self, name: str) -> Index:
        if name not in self._indexes:
            raise NotFound(f"There is no index named {name[:64]!r}")
        return self._indexes[name]

    def follower(self, name: str) -> Follower:
        if self[name].name not in self.followers:
            raise Invalid(f"{name} follows nothing")
        return self.followers[name]

    async def page(self, index: str, query: Query) -> tuple[Page, Lookup]:
        """The one decision about a project that every route to it goes through."""
        found = await self[index].look_up(query)
        if found.blocked:
            raise self._blocked(query.project, found.blocked)
        is_bare = found.page is None or (
            not found.page.files and any(each.rule == NOT_HELD for each in found.excluded)
        )
        if is_bare:
            await self._refuse_if_offline(found, query.project, "")
        if found.page is None:
            raise NotFound(f"{index} has no project named {query.project}")
        return found.page, found

    async def files(
        self, index: str, project: Name, key: str, *filenames: str
    ) -> tuple[list[File], Lease]:
        """Raises for the first that is blocked or missing."""
        found = await self[index].look_up(Query(project, tuple(set(filenames))))
        if found.blocked:
            raise self._blocked(filenames[0], found.blocked)
        listed = found.page.files if found.page else ()
        offered = {file.filename: file for file in listed if file.has_key(key)}
        absent = next((filename for filename in filenames if filename not in offered), None)
        if absent is None:
            return [offered[filename] for filename in filenames], found.lease
        for exclusion in found.excluded:
            file = exclusion.file
            if file.filename == absent and file.has_key(key) and exclusion.rule != NOT_HELD:
                raise self._blocked(absent, exclusion.rule)
        await self._refuse_if_offline(found, project, version_of(absent, project))
        raise NotFound(f"{index} has no such file of {project}")

    def _blocked(self, what: str, rule: str) -> Blocked:
        self._tally["policy_blocks",] += 1
        return Blocked(f"{what} is blocked: {rule}")

    async def _refuse_if_offline(self, found: Lookup, project: Name, version: str) -> None:
        """A miss is recorded, to be asked for in the next transfer."""
        if offline := [name for name in found.asked if self.cached[name].offline]:
            version = version if parse_version(version) else ""
            with suppress(StorageError):
                await self._store.db.write_cache(misses.record, offline[-1], project, version)
            raise Offline(f"The gateway is offline and does not hold {project} {version}".rstrip())

    async def projects(self, index: str) -> ProjectList:
        hosted = self._settings.layers_of_kind(index, *LOCAL_KINDS)
        return await self[index].projects(ListQuery(tuple(hosted)))

    async def close(self, patience: float = 0) -> None:
        """`patience` is how long fills get to finish."""
        await asyncio.gather(*(files.close(patience) for files in self.cached_files.values()))
        await asyncio.gather(*(index.close() for index in self.cached.values()))
        await asyncio.gather(
            *(client.close() for client in (*self.clients.values(), *self._plain_clients))
        )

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
            elif settings.hosted or self.clients[name].offline:
                index = self.sources[name] = HostedIndex(name, self._store)
            else:
                index = self.sources[name] = FollowedIndex(name, self._store, settings.projects)
            if settings.kind == "follower":
                client = self.clients[name]
                pages = Mirrors(name, settings, client, self._marks, self._tally)
                self.followers[name] = Follower(name, settings, self._store, Origin(client, pages))
            self._indexes[name] = self._govern(index, settings)
        return self._indexes[name]

    def _govern(self, index: Index, settings: IndexSettings) -> Index:
        policy, top = settings.policy, self._settings
        judge = (
            None if policy == Policy() else Judge(index.name, policy, settings.kind != "overlay")
        )
        if policy.advisories:
            client = self._plain_client(policy.advisories_url) if policy.advisories_url else None
            self.advisories[index.name] = Advisories(
                index.name, policy, top.data_dir, self._store.scratch, client, self._tally
            )
        return Governed(
            index, self._store.db, self._overrides, judge, self.advisories.get(index.name)
        )

    def _plain_client(self, url: str) -> Client:
        top = self._settings
        self._plain_clients.append(Client("", IndexSettings(follow=url), top.ca_file, top.offline))
        return self._plain_clients[-1]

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
        files = CachedFiles(name, self._store, client, cache, self._settings.max_cache_size, tally)
        cache.check_files = files.hashless.revalidate
        self.sources[name] = self.cached_files[name] = files
        self.cached[name] = CachedIndex(name, settings, client.offline, db, mirrors, cache)
        return self.cached[name]

"""Building the indexes that the settings describe."""

from collections.abc import Iterator

from wheelgate.config.indexes import (
    CachedSettings,
    FollowerSettings,
    HostedSettings,
    IndexSettings,
    OverlaySettings,
    Policy,
    RemoteSettings,
)
from wheelgate.config.named_files import files_named, stamp
from wheelgate.config.settings import Settings
from wheelgate.config.validation import check_layer_order
from wheelgate.core.counters import Counters
from wheelgate.core.model import (
    Index,
)
from wheelgate.core.names import NameSet
from wheelgate.hosted.index import HostedIndex
from wheelgate.overlay.admin_rules import AdminRules
from wheelgate.overlay.advisories import Advisories
from wheelgate.overlay.composite import Overlay
from wheelgate.overlay.filtered import FilteredIndex
from wheelgate.overlay.inspection import InspectingRule
from wheelgate.overlay.policy import PolicyEvaluator
from wheelgate.overlay.registry import Indexes
from wheelgate.store.db.cached_query import CachedQuery
from wheelgate.store.db.changes import OVERRIDES, RULES
from wheelgate.store.store import Store
from wheelgate.store.tables import overrides
from wheelgate.upstream.files.cache import CachedFiles
from wheelgate.upstream.http.client import Client
from wheelgate.upstream.http.credentials import netrc_of
from wheelgate.upstream.index import CachedIndex
from wheelgate.upstream.pages.cache import PackedPageCache, PageCache
from wheelgate.upstream.pages.client import UpstreamPageClient
from wheelgate.upstream.pages.negative_cache import NegativeCache

PACKED_SHARE = 32
"""Packed pages get this fraction of `memory_cache`. The rest holds cached responses."""


def build_indexes(
    settings: Settings,
    store: Store,
    negative_cache: NegativeCache,
    counters: Counters,
    previous: Indexes | None = None,
) -> Indexes:
    """Raises ConfigError. Close the result when it is no longer needed.

    It borrows the caches and advisories of `previous` whose settings are the same.
    """
    builder = _Builder(settings, store, negative_cache, counters, previous)
    for name in settings.graph:
        builder.build(name)
    cached = builder.indexes.cached
    check_layer_order(
        settings, [name for name in cached if not cached[name].page_client.is_private]
    )
    return builder.indexes


class _Builder:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        negative_cache: NegativeCache,
        counters: Counters,
        previous: Indexes | None,
    ) -> None:
        self._previous = previous
        self._packed = PackedPageCache(settings.memory_cache // PACKED_SHARE)
        if previous and previous.packed_pages.maxsize == self._packed.maxsize:
            self._packed = previous.packed_pages
        self.indexes = Indexes(
            settings.graph, settings.offline, self._packed, CachedQuery(store.db, RULES, AdminRules)
        )
        self.indexes.files_url = (settings.files_url or settings.public_url or "").rstrip("/")
        self._settings = settings
        self._store = store
        self._negative_cache = negative_cache
        self._counters = counters
        self._overrides = CachedQuery(store.db, OVERRIDES, overrides.every)

    def build(self, name: str) -> Index:
        served, graph = self.indexes.served, self._settings.graph
        if name not in served:
            index: Index
            self.indexes.made_from[name] = self._made_from(graph[name])
            match settings := graph[name]:
                case OverlaySettings():
                    layers = [self.build(layer) for layer in dict.fromkeys(settings.layers)]
                    reserved, merged = NameSet(graph.reserved(name)), NameSet(settings.merge)
                    index = Overlay(name, layers, reserved, merged)
                case CachedSettings():
                    index = self._cached(name, settings)
                case FollowerSettings():
                    index = self.indexes.sources[name] = self._follower(name, settings)
                case HostedSettings():
                    index = self.indexes.sources[name] = HostedIndex(name, self._store)
            served[name] = self._filtered(index, settings)
        return served[name]

    def _made_from(self, settings: IndexSettings) -> object:
        top = self._settings
        netrc = netrc_of(settings) if isinstance(settings, RemoteSettings) else None
        files = [file for file in (*files_named(settings), netrc, top.ca_file) if file]
        # Applied settings call for advisories without the server's netrc.
        uses_netrc = bool(settings.policy.advisories_url) and not top.revision
        shared = top.offline, top.max_cache_size, top.memory_cache, uses_netrc
        return settings, shared, [(file, stamp(file)) for file in files]

    def _lender(self, name: str) -> Indexes | None:
        """The previous indexes, if this one is the same there."""
        old = self._previous
        return old if old and old.made_from.get(name) == self.indexes.made_from[name] else None

    def _clients(self, name: str, settings: RemoteSettings) -> tuple[Client, UpstreamPageClient]:
        top = self._settings
        client = self.indexes.clients[name] = Client(name, settings, top.ca_file, top.offline)
        return client, UpstreamPageClient(
            name, settings, client, self._negative_cache, self._counters
        )

    def _cached(self, name: str, settings: CachedSettings) -> CachedIndex:
        if old := self._lender(name):
            new = self.indexes
            new.clients[name], new.cached[name] = old.clients[name], old.cached[name]
            new.sources[name] = new.cached_files[name] = old.cached_files[name]
            new.borrowed |= {new.clients[name], new.cached[name], new.cached_files[name]}
            return new.cached[name]
        (client, pages), db, counters = (
            self._clients(name, settings),
            self._store.db,
            self._counters,
        )
        cache = PageCache(
            name, settings, client.offline, db, pages, self._negative_cache, self._packed, counters
        )
        files = CachedFiles(
            name, self._store, client, cache, self._settings.max_cache_size, counters
        )
        cache.check_files = files.hashless.revalidate
        self.indexes.sources[name] = self.indexes.cached_files[name] = files
        self.indexes.cached[name] = CachedIndex(name, settings, client.offline, db, pages, cache)
        return self.indexes.cached[name]

    def _follower(self, name: str, settings: FollowerSettings) -> HostedIndex:
        # Late, so that they cost nothing where nothing is followed.
        from wheelgate.hosted.replication.follower import Follower
        from wheelgate.hosted.replication.index import FollowedIndex
        from wheelgate.hosted.replication.origin import Origin
        from wheelgate.overlay.selection import RuleSelection

        client, pages = self._clients(name, settings)
        selection = RuleSelection(name, settings, self.indexes, self._store.db)
        origin = Origin(client, pages)
        self.indexes.followers[name] = Follower(name, settings, self._store, origin, selection)
        return FollowedIndex(name, self._store, None if client.offline else selection)

    def _filtered(self, index: Index, settings: IndexSettings) -> Index:
        name, policy = index.name, settings.policy
        evaluator = advisories = None
        if policy != Policy():
            evaluator = PolicyEvaluator(name, policy, settings.kind != "overlay")
        if policy.advisories:
            advisories = self.indexes.advisories[name] = self._advisories(name, policy)
        rules, origins = self.indexes.rules, self.indexes.origins(name)
        inspecting = list(self._inspecting_rules(policy))
        return FilteredIndex(
            index,
            self._store.db,
            self._overrides,
            rules,
            origins,
            evaluator,
            advisories,
            inspecting,
        )

    def _advisories(self, name: str, policy: Policy) -> Advisories:
        top, clients = self._settings, self.indexes.advisory_clients
        if old := self._lender(name):
            if name in old.advisory_clients:
                clients[name] = old.advisory_clients[name]
                self.indexes.borrowed.add(clients[name])
            return old.advisories[name]
        if url := policy.advisories_url:
            clients[name] = Client.for_url(url, top.ca_file, top.offline, not top.revision)
        temp_dir = self._store.temp_dir
        return Advisories(name, policy, top.data_dir, temp_dir, clients.get(name), self._counters)

    def _inspecting_rules(self, policy: Policy) -> Iterator[InspectingRule]:
        """Imported late, so that they cost nothing where they are not used."""
        if policy.deny_licenses:
            from wheelgate.overlay.licenses import LicenseRule

            yield LicenseRule(self.indexes, self._store, policy.deny_licenses)
        if policy.provenance == "no-downgrade":
            from wheelgate.overlay.downgrades import NoDowngradeRule

            yield NoDowngradeRule(self.indexes, self._store, policy.provenance_exempt)

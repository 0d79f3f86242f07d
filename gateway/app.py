"""The wiring: the one place where the parts are put together, for the server and the commands."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import cached_property

from wheelgate.auth.access import Access
from wheelgate.auth.logins import Logins
from wheelgate.auth.people import People
from wheelgate.auth.providers.configured import Providers
from wheelgate.auth.resolver import PrincipalResolver
from wheelgate.auth.roles import Roles
from wheelgate.auth.tokens import Tokens
from wheelgate.config.settings import Settings
from wheelgate.core.counters import Counters, new_counters
from wheelgate.overlay.builder import build_indexes, plain_client
from wheelgate.overlay.catalog import Catalog
from wheelgate.services.blocks import Blocks
from wheelgate.services.explain import Explainer
from wheelgate.services.releases import Releases
from wheelgate.store.store import Store, open_store
from wheelgate.upstream.http.client import without_credentials
from wheelgate.upstream.pages.negative_cache import NegativeCache

DOWNLOAD_GRACE = 2.0
"""How long downloads from upstreams get to finish when the process ends."""


class App:
    """The services that one reading of the settings makes.

    Only wiring code takes this. Every other class takes the parts that it uses.
    """

    def __init__(
        self, settings: Settings, store: Store, negative_cache: NegativeCache, counters: Counters
    ) -> None:
        self.settings = settings
        self.store = store
        self.negative_cache = negative_cache
        self.counters = counters
        self.indexes = indexes = build_indexes(settings, store, negative_cache, counters)
        self.mirrors = {
            without_credentials(url): plain_client(settings, indexes, url)
            for url in settings.mirrors
        }
        """Clients of the mirrors whose statistics are added to ours."""
        with_credentials = [
            name for name, each in indexes.clients.items() if each.credentials.exist
        ]
        self.access = Access(settings.graph, with_credentials)
        self.roles = Roles(settings)
        self.resolver = PrincipalResolver(store.db, settings, self.roles)
        self.tokens = Tokens(store.db, settings.graph, self.roles)
        self.people = People(store.db, self.roles)
        self.logins = Logins(store.db, self.resolver, self.tokens)
        self.catalog = Catalog(indexes, store.db, counters)
        self.releases = Releases(store, indexes, self.access)
        self.blocks = Blocks(store.db, indexes)
        self.explainer = Explainer(store.db, indexes, self.access)

    @cached_property
    def providers(self) -> Providers:
        """Made on first use, since only a server calls them."""
        providers = Providers(self.settings, self.store.db, self.people)
        self.indexes.other_clients += providers.clients
        return providers

    def with_settings(self, settings: Settings) -> "App":
        """Another on the same store. Close its indexes when it is no longer needed."""
        return App(settings, self.store, self.negative_cache, self.counters)


@asynccontextmanager
async def open_app(settings: Settings) -> AsyncIterator[App]:
    with closing(open_store(settings)) as store:
        app = App(settings, store, NegativeCache(settings.redis), new_counters())
        try:
            yield app
        finally:
            await app.indexes.close(DOWNLOAD_GRACE)
            await app.negative_cache.close()

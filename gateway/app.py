"""The wiring: the one place where the parts are put together, for the server and the commands."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import cached_property
from typing import TYPE_CHECKING, Self

from wheelgate.auth.access import Access
from wheelgate.auth.logins import Logins
from wheelgate.auth.people import People
from wheelgate.auth.providers.configured import Providers
from wheelgate.auth.resolver import PrincipalResolver
from wheelgate.auth.roles import Roles
from wheelgate.auth.tokens import Tokens
from wheelgate.config.settings import Settings
from wheelgate.config.webhooks import signing_key
from wheelgate.core.counters import Counters, new_counters
from wheelgate.overlay.builder import build_indexes
from wheelgate.overlay.catalog import Catalog
from wheelgate.overlay.registry import Indexes
from wheelgate.services.settings.in_force import settings_in_force
from wheelgate.store.store import Store, open_store
from wheelgate.upstream.http.client import Client, without_credentials
from wheelgate.upstream.pages.negative_cache import NegativeCache

if TYPE_CHECKING:
    from wheelgate.services.blocks import Blocks
    from wheelgate.services.explain import Explainer
    from wheelgate.services.releases import Releases
    from wheelgate.services.settings.applied import AppliedSettings

DOWNLOAD_GRACE = 2.0
"""How long downloads from upstreams get to finish when the process ends."""


class App:
    """The services that one reading of the settings makes.

    Only wiring code takes this. Every other class takes the parts that it uses.
    """

    def __init__(
        self,
        settings: Settings,
        store: Store,
        negative_cache: NegativeCache,
        counters: Counters,
        previous: Indexes | None = None,
    ) -> None:
        self.settings = settings
        self.store = store
        self.negative_cache = negative_cache
        self.counters = counters
        self.indexes = indexes = build_indexes(settings, store, negative_cache, counters, previous)
        self.mirrors = {
            without_credentials(url): Client.for_url(url, settings.ca_file, settings.offline)
            for url in settings.mirrors
        }
        """Clients of the mirrors whose statistics are added to ours."""
        indexes.other_clients += self.mirrors.values()
        self._with_credentials = with_credentials = [
            name for name, each in indexes.clients.items() if each.credentials.exist
        ]
        self.access = Access(settings.graph, with_credentials)
        self.roles = Roles(settings)
        self.resolver = PrincipalResolver(store.db, settings, self.roles)
        self.tokens = Tokens(store.db, settings.graph, self.roles)
        self.people = People(store.db, self.roles)
        self.logins = Logins(store.db, self.resolver, self.tokens)
        self.catalog = Catalog(indexes, store.db, counters)

    # Only people call the next three, so a server loads them when one first does.
    @cached_property
    def releases(self) -> "Releases":
        from wheelgate.services.releases import Releases

        return Releases(self.store, self.indexes, self.access)

    @cached_property
    def blocks(self) -> "Blocks":
        from wheelgate.services.blocks import Blocks

        return Blocks(self.store.db, self.indexes)

    @cached_property
    def explainer(self) -> "Explainer":
        from wheelgate.services.explain import Explainer

        return Explainer(self.store.db, self.indexes, self.access)

    @cached_property
    def providers(self) -> Providers:
        """Made on first use, since only a server calls them."""
        providers = Providers(self.settings, self.store.db, self.people)
        self.indexes.other_clients += providers.clients
        return providers

    @cached_property
    def applied(self) -> "AppliedSettings":
        from wheelgate.services.settings.applied import AppliedSettings  # Only admins need it.

        async def try_out(settings: Settings) -> None:
            await (await self.with_settings(settings).prepare()).indexes.close()

        return AppliedSettings(self.store.db, self.settings, self._with_credentials, try_out)

    def with_settings(self, settings: Settings) -> "App":
        """Another on the same store, which borrows what is unchanged.

        Close its indexes when it is no longer needed.
        """
        return App(settings, self.store, self.negative_cache, self.counters, self.indexes)

    async def prepare(self) -> Self:
        """Read whatever else the settings name, so that a fault in it shows now."""
        try:
            _ = self.providers
            for name, webhook in self.settings.webhook.items():
                signing_key(name, webhook)
            for advisories in self.indexes.advisories.values():
                await advisories.refresh()
        except BaseException:
            await self.indexes.close()
            raise
        return self


@asynccontextmanager
async def open_app(settings: Settings, own_settings: bool = False) -> AsyncIterator[App]:
    """`own_settings` leaves applied ones out, so that those which cannot be used can be mended."""
    with closing(open_store(settings)) as store:
        if not own_settings:
            settings = await settings_in_force(settings, store.db)
        app = App(settings, store, NegativeCache(settings.redis), new_counters())
        try:
            yield app
        finally:
            await app.indexes.close(DOWNLOAD_GRACE)
            await app.negative_cache.close()

"""The pages that only read: home, an index, search, activity and operations."""

from functools import partial

from aiohttp import web

from wheelgate.auth.access import Access
from wheelgate.gateway.http.context import RequestContext
from wheelgate.gateway.http.forwarding import Forwarding
from wheelgate.gateway.http.reports import Reports
from wheelgate.gateway.web.page_context import PageContext
from wheelgate.gateway.web.snippets import Address, snippets
from wheelgate.overlay.registry import Indexes
from wheelgate.services.history.exposures import Exposures
from wheelgate.store.db.database import Database
from wheelgate.store.tables import overview


def address_of(
    access: Access, forwarding: Forwarding, context: RequestContext, index: str
) -> Address:
    return Address(
        forwarding.base_url(context.request),
        index,
        needs_token=access.is_guarded(index),
        takes_uploads=access.graph.upload_target(index) is not None,
    )


class Pages:
    """The web pages that change nothing."""

    def __init__(
        self,
        db: Database,
        indexes: Indexes,
        access: Access,
        forwarding: Forwarding,
        reports: Reports,
    ) -> None:
        self._db = db
        self._indexes = indexes
        self._graph = indexes.graph
        self._access = access
        self._forwarding = forwarding
        self._reports = reports

    async def home(self, context: PageContext) -> web.Response:
        return await context.render(
            "home", **await self._about(context, context.visibility.indexes)
        )

    async def index(self, context: PageContext) -> web.Response:
        index = context.index
        found = await self._reports.search(context)
        return await context.render("index", found=found, **await self._about(context, [index]))

    async def search(self, context: PageContext) -> web.Response:
        return await context.render("search", found=await self._reports.search(context))

    async def activity(self, context: PageContext) -> web.Response:
        report = await self._reports.activity(context)
        layers = list(context.visibility.scope())
        return await context.render("activity", report=report, layers=layers)

    async def operations(self, context: PageContext) -> web.Response:
        report = await self._reports.status(context)
        is_admin = context.visibility.is_admin
        exposures = await Exposures(self._db).undismissed(context.principal) if is_admin else []
        return await context.render("operations", report=report, exposures=exposures)

    async def _about(self, context: PageContext, indexes: list[str]) -> dict[str, object]:
        """For the picture of these indexes, and the set-up of the first."""
        graph = self._graph
        layers = {layer for name in indexes for layer in graph.tree(name)}
        counts = await self._db.read(overview.project_counts, context.visibility.scope(layers))
        beneath = {layer for name in indexes for layer in graph.tree(name)[1:]}
        return {
            "tops": [name for name in indexes if name not in beneath],
            "indexes": {name: graph[name] for name in layers},
            "default_index": graph.default,
            "guarded": set(filter(self._access.is_guarded, layers)),
            "counts": counts,
            **(self._setup(context, indexes[0]) if indexes else {"address": None}),
        }

    def _setup(self, context: PageContext, index: str) -> dict[str, object]:
        address = partial(address_of, self._access, self._forwarding, context)
        with_serials = (
            address(name)
            for name in self._graph.tree(index)
            if name in context.visibility.indexes and self._indexes[name].domain
        )
        return {
            "address": address(index),
            "snippets": snippets(address(index), next(with_serials, None)),
        }

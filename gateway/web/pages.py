"""The pages that only read: home, an index, search, activity and operations."""

from functools import partial

from aiohttp import web

from wheelgate.gateway.app import App
from wheelgate.gateway.http.forwarding import Forwarding
from wheelgate.gateway.http.reports import Reports
from wheelgate.gateway.http.routing import RequestContext, exposed_index
from wheelgate.gateway.web.page_context import PageContext
from wheelgate.gateway.web.snippets import Address, snippets
from wheelgate.store.tables import overview


def address_of(app: App, forwarding: Forwarding, context: RequestContext, index: str) -> Address:
    return Address(
        forwarding.base_url(context.request),
        index,
        needs_token=app.access.is_guarded(index),
        takes_uploads=app.settings.graph.upload_target(index) is not None,
    )


class Pages:
    def __init__(self, app: App, forwarding: Forwarding, reports: Reports) -> None:
        self._app = app
        self._forwarding = forwarding
        self._reports = reports

    async def home(self, visit: PageContext) -> web.Response:
        return await visit.page("home", **await self._about(visit, visit.visibility.indexes))

    async def index(self, visit: PageContext) -> web.Response:
        index = exposed_index(self._app.settings, visit.context)
        found = await self._reports.search(visit.context, visit.visibility)
        return await visit.page("index", found=found, **await self._about(visit, [index]))

    async def search(self, visit: PageContext) -> web.Response:
        return await visit.page(
            "search", found=await self._reports.search(visit.context, visit.visibility)
        )

    async def activity(self, visit: PageContext) -> web.Response:
        report = await self._reports.activity(visit.context, visit.visibility)
        layers = list(visit.visibility.scope(self._app.settings.index))
        return await visit.page("activity", report=report, layers=layers)

    async def operations(self, visit: PageContext) -> web.Response:
        report = await self._reports.status(visit.context, visit.visibility)
        return await visit.page("operations", report=report)

    async def _about(self, visit: PageContext, indexes: list[str]) -> dict[str, object]:
        """For the picture of these indexes, and the set-up of the first."""
        app, settings = self._app, self._app.settings
        layers = {layer for name in indexes for layer in settings.graph.tree(name)}
        counts = await app.store.db.read(overview.project_counts, visit.visibility.scope(layers))
        beneath = {layer for name in indexes for layer in settings.graph.tree(name)[1:]}
        return {
            "tops": [name for name in indexes if name not in beneath],
            "indexes": {name: settings.index[name] for name in layers},
            "default_index": settings.default_index,
            "guarded": set(filter(app.access.is_guarded, layers)),
            "counts": counts,
            **(self._setup(visit, indexes[0]) if indexes else {"address": None}),
        }

    def _setup(self, visit: PageContext, index: str) -> dict[str, object]:
        address = partial(address_of, self._app, self._forwarding, visit.context)
        with_serials = (
            address(name)
            for name in self._app.settings.graph.tree(index)
            if name in visit.visibility.indexes and self._app.indexes[name].domain
        )
        return {
            "address": address(index),
            "snippets": snippets(address(index), next(with_serials, None)),
        }

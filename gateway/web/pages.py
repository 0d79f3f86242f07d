"""The pages that only read: home, an index, search, activity and operations."""

from functools import partial

from aiohttp import web

from gateway.http.forwarding import Forwarding
from gateway.http.routing import Call, exposed_index
from gateway.web.reports import Reports
from gateway.web.snippets import Address, snippets
from gateway.web.visits import Visit
from gateway.wiring import Gateway
from store import overview


def address_of(gateway: Gateway, forwarding: Forwarding, call: Call, index: str) -> Address:
    return Address(
        forwarding.base_url(call.request),
        index,
        needs_token=gateway.access.is_guarded(index),
        takes_uploads=gateway.settings.upload_target(index) is not None,
    )


class Pages:
    def __init__(self, gateway: Gateway, forwarding: Forwarding, reports: Reports) -> None:
        self._gateway = gateway
        self._forwarding = forwarding
        self._reports = reports

    async def home(self, visit: Visit) -> web.Response:
        return await visit.page("home", **await self._about(visit, visit.sight.indexes))

    async def index(self, visit: Visit) -> web.Response:
        index = exposed_index(self._gateway.settings, visit.call)
        found = await self._reports.search(visit.call, visit.sight)
        return await visit.page("index", found=found, **await self._about(visit, [index]))

    async def search(self, visit: Visit) -> web.Response:
        return await visit.page("search", found=await self._reports.search(visit.call, visit.sight))

    async def activity(self, visit: Visit) -> web.Response:
        report = await self._reports.activity(visit.call, visit.sight)
        layers = list(visit.sight.scope(self._gateway.settings.index))
        return await visit.page("activity", report=report, layers=layers)

    async def operations(self, visit: Visit) -> web.Response:
        report = await self._reports.status(visit.call, visit.sight)
        return await visit.page("operations", report=report)

    async def _about(self, visit: Visit, indexes: list[str]) -> dict[str, object]:
        """For the picture of these indexes, and the set-up of the first."""
        gateway, settings = self._gateway, self._gateway.settings
        layers = {layer for name in indexes for layer in settings.tree(name)}
        counts = await gateway.store.db.read(overview.project_counts, visit.sight.scope(layers))
        beneath = {layer for name in indexes for layer in settings.tree(name)[1:]}
        return {
            "tops": [name for name in indexes if name not in beneath],
            "indexes": {name: settings.index[name] for name in layers},
            "default_index": settings.default_index,
            "guarded": set(filter(gateway.access.is_guarded, layers)),
            "counts": counts,
            **(self._setup(visit, indexes[0]) if indexes else {"address": None}),
        }

    def _setup(self, visit: Visit, index: str) -> dict[str, object]:
        address = partial(address_of, self._gateway, self._forwarding, visit.call)
        with_serials = (
            address(name)
            for name in self._gateway.settings.tree(index)
            if name in visit.sight.indexes and self._gateway.indexes[name].domain
        )
        return {
            "address": address(index),
            "snippets": snippets(address(index), next(with_serials, None)),
        }

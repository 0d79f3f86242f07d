"""The Simple API under `/at/<date>` and `/for/<target>`."""

from typing import TYPE_CHECKING

from aiohttp import web

from wheelgate.gateway.http.context import RequestContext
from wheelgate.gateway.http.routing import Route
from wheelgate.gateway.routes.simple import SimpleRoutes, simple_routes

if TYPE_CHECKING:
    from wheelgate.overlay.views import View

# Wider than what is valid, so that a bad view gets an explanation. /at/simple/… is left to an index
# named "at".
_PREFIX = r"(?!/(?:at|for)/simple/[^/]*/?$)/(?P<view>(?:at|for)/.*?)"


class ViewRoutes:
    """The pages of the Simple API, narrowed by the view in their path."""

    def __init__(self, simple: SimpleRoutes) -> None:
        self._simple = simple

    def routes(self) -> list[Route]:
        return simple_routes(_PREFIX, self.project, self.projects)

    async def project(self, context: RequestContext) -> web.StreamResponse:
        return await self._simple.project(context, _view(context))

    async def projects(self, context: RequestContext) -> web.StreamResponse:
        """The index's own list: to narrow it would take every project's page."""
        _view(context)
        return await self._simple.projects(context)


def _view(context: RequestContext) -> "View":
    # Imported late: a server that is asked for no view need not load packaging's parsers.
    from wheelgate.overlay.views import View

    return View.parse(context.params["view"])

"""The wiring of the OSV routes."""

from wheelgate.gateway.http.routing import Route
from wheelgate.gateway.routes.osv import OsvRoutes
from wheelgate.gateway.wiring.parts import Parts


def routes(parts: Parts) -> list[Route]:
    app = parts.app
    return OsvRoutes(app.indexes, app.access, app.settings.idle_timeout).routes()

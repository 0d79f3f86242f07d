"""The wiring of attestations."""

from wheelgate.gateway.http.routing import Route
from wheelgate.gateway.routes.provenance import ProvenanceRoutes
from wheelgate.gateway.wiring.parts import Parts


def routes(parts: Parts) -> list[Route]:
    app = parts.app
    return ProvenanceRoutes(app.indexes, app.catalog, app.store.db).routes()

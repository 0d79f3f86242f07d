"""The wiring of the OSV routes."""

from wheelgate.gateway.http.routing import Route
from wheelgate.gateway.wiring.parts import Parts


def routes(parts: Parts) -> list[Route]:
    return []

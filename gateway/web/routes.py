"""The web interface's routes."""

from gateway.access import Authenticator
from gateway.http.api import ApiRoutes
from gateway.http.forwarding import Forwarding
from gateway.http.routing import Route
from gateway.releases import Releases
from gateway.usage import Usage
from gateway.wiring import Gateway


def web_routes(
    gateway: Gateway, tokens: Authenticator, forwarding: Forwarding, usage: Usage
) -> list[Route]:
    """The pages and the management API."""
    return ApiRoutes(gateway.settings, gateway.store.db, Releases(gateway)).routes()

"""The wiring of events and webhooks."""

from collections.abc import Coroutine
from typing import Any

from wheelgate.gateway.app import App
from wheelgate.gateway.http.routing import Route
from wheelgate.gateway.wiring.parts import Parts


def routes(parts: Parts) -> list[Route]:
    return []


def jobs(app: App) -> list[Coroutine[Any, Any, None]]:
    return []

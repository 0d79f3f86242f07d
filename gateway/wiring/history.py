"""The wiring of download history, exposures, the report and purging."""

from collections.abc import Coroutine
from typing import Any

from wheelgate.gateway.app import App
from wheelgate.gateway.http.routing import Route
from wheelgate.gateway.wiring.parts import Parts
from wheelgate.services.usage import Usage


def routes(parts: Parts) -> list[Route]:
    return []


def jobs(app: App, usage: Usage) -> list[Coroutine[Any, Any, None]]:
    return []

"""What an area's routes are built from."""

from typing import NamedTuple

from wheelgate.gateway.app import App
from wheelgate.gateway.http.forwarding import Forwarding
from wheelgate.gateway.http.reports import Reports
from wheelgate.gateway.http.response_cache import ResponseCache
from wheelgate.gateway.web.page_context import PageMiddleware
from wheelgate.services.usage import Usage


class Parts(NamedTuple):
    """The services, and the HTTP side's shared objects."""

    app: App
    usage: Usage
    forwarding: Forwarding
    responses: ResponseCache
    reports: Reports
    middleware: PageMiddleware

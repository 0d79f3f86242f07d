"""The wiring of events and webhooks."""

from collections.abc import Coroutine
from functools import partial
from typing import Any

from aiohttp import web

from wheelgate.gateway.api.base import api_route, json_response
from wheelgate.gateway.app import App
from wheelgate.gateway.http import permissions
from wheelgate.gateway.http.context import RequestContext
from wheelgate.gateway.http.reports import number_in, text_in
from wheelgate.gateway.http.routing import Operation, Route
from wheelgate.gateway.server.timers import every
from wheelgate.gateway.web.activity_export import export
from wheelgate.gateway.web.routes import page_route
from wheelgate.gateway.wiring.parts import Parts
from wheelgate.services.events import Events, read_after

POLL_INTERVAL = 0.5


def routes(parts: Parts) -> list[Route]:
    db = parts.app.store.db

    async def events(context: RequestContext) -> web.StreamResponse:
        after = 0 if text_in(context, "after") == "0" else number_in(context, "after") or 0
        return json_response(await read_after(db, context.principal, after))

    operation = Operation("events", "What happened, oldest first", Events, query=("after",))
    as_csv = partial(export, db)
    return [
        api_route("GET", "/-/api/events", permissions.admin, events, operation),
        page_route(parts.middleware, "GET", "/-/activity[.]csv", permissions.filtered, as_csv),
    ]


def jobs(app: App) -> list[Coroutine[Any, Any, None]]:
    if not app.settings.webhook:
        return []
    from wheelgate.services.webhooks.sender import Sender

    senders = [
        Sender(name, webhook, app.store.db, app.settings.ca_file)
        for name, webhook in app.settings.webhook.items()
    ]
    app.indexes.other_clients += [sender.client for sender in senders]
    return [every(POLL_INTERVAL, sender.send_waiting, first=0) for sender in senders]

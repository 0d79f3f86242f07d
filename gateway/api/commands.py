"""The API call that runs a command for `wheelgate --url`."""

from aiohttp import web

from wheelgate.gateway.api.base import api_route
from wheelgate.gateway.app import App
from wheelgate.gateway.command_messages import CommandCall, CommandOutput
from wheelgate.gateway.http.context import RequestContext
from wheelgate.gateway.http.permissions import known
from wheelgate.gateway.http.routing import Operation, Route


def command_route(app: App) -> Route:
    async def handle(context: RequestContext) -> web.StreamResponse:
        # Imported late: most servers are never sent a command.
        from wheelgate.gateway.cli.remote.streaming import answer

        return await answer(app, context)

    summary = "Run a command with the caller's rights. Its last item has the exit status"
    operation = Operation("command", summary, list[CommandOutput], CommandCall)
    return api_route("POST", "/-/api/commands", known, handle, operation)

"""One serving process, from its start through reloads to its graceful end."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from aiohttp import web

from config.settings import Settings
from gateway.http.connection import Server
from gateway.http.site import Site
from gateway.jobs import start_jobs
from gateway.listening import BACKLOG, tls_context
from gateway.shared_tally import SharedTally
from gateway.usage import Usage
from gateway.wiring import FILL_PATIENCE, Gateway, open_gateway, wire
from protocol.errors import StorageError
from protocol.flights import Flights
from store.turns import SERVER

SHUTDOWN_PATIENCE = 15.0
"""How long requests under way get to finish."""
RETIRE_AFTER = 3600.0
"""How long downloads that began before a reload may go on using the old connections."""


class Serving:
    def __init__(self, gateway: Gateway, tls: ssl.SSLContext | None, tallies: Path | None) -> None:
        gateway.store.db.set_patience(SERVER)
        gateway.store.alerts.tally = gateway.tally
        self.usage = Usage(gateway.store.db, gateway.tally)
        self._tallies = SharedTally(gateway.tally, tallies)
        self._tls = tls
        self._retiring: Flights[None] = Flights()
        self._take_up(gateway)
        self.server = Server(self._handle, self.site.warm.instant, gateway.settings.idle_timeout)

    async def reload(self, settings: Settings) -> None:
        """If anything in the new settings cannot be used, this raises and nothing changes."""
        old = self.gateway
        new = await prepare(wire(settings, old.store, old.marks, old.tally))
        if self._tls and tls_context(settings):
            tls_context(settings, self._tls)
        await self._put_down()
        self._take_up(new)
        self.server.instant = self.site.warm.instant
        self._retiring.start(id(old), lambda: _retire(old))

    async def stop(self, patience: float) -> None:
        self.server.pre_shutdown()
        await self.server.shutdown(patience)
        await self._put_down()
        await self._retiring.finish(0)
        await self.gateway.indexes.close(min(patience, FILL_PATIENCE))
        await self._tallies.publish()
        with suppress(StorageError):
            await self.usage.flush()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        return await self.site.handle(request)

    def _take_up(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self.site = Site(gateway, self.usage, self._tallies)
        self._jobs = start_jobs(gateway, self.usage, self._tallies)

    async def _put_down(self) -> None:
        for job in self._jobs:
            job.cancel()
        await asyncio.gather(*self._jobs, self.site.read_ahead.close(), return_exceptions=True)


async def prepare(gateway: Gateway) -> Gateway:
    """Read whatever else the settings name, so that a fault in it shows now."""
    try:
        for advisories in gateway.indexes.advisories.values():
            await advisories.refresh()
    except BaseException:
        await gateway.indexes.close()
        raise
    return gateway


async def _retire(old: Gateway) -> None:
    try:
        await asyncio.sleep(RETIRE_AFTER)
    finally:
        await old.indexes.close()


@asynccontextmanager
async def serving(
    settings: Settings,
    listener: socket.socket,
    patience: float = SHUTDOWN_PATIENCE,
    tallies: Path | None = None,
) -> AsyncIterator[Serving]:
    """`tallies` is the folder that the workers of one server share."""
    tls = tls_context(settings)
    async with open_gateway(settings) as gateway:
        gateway.store.scratch.sweep()
        running = Serving(await prepare(gateway), tls, tallies)
        accepting = await asyncio.get_running_loop().create_server(
            running.server, sock=listener, backlog=BACKLOG, ssl=tls
        )
        try:
            yield running
        finally:
            accepting.close()
            await running.stop(patience)

"""One serving process, from its start to its graceful end."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from config.settings import Settings
from gateway.http.connection import Server
from gateway.http.site import Site
from gateway.jobs import start_jobs
from gateway.listening import BACKLOG, tls_context
from gateway.usage import Usage
from gateway.wiring import Gateway, open_gateway
from protocol.errors import StorageError

SHUTDOWN_PATIENCE = 15.0
"""How long requests under way get to finish."""


class Serving:
    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self.usage = Usage(gateway.store.db, gateway.tally)
        self.site = Site(gateway, self.usage)
        self.server = Server(
            self.site.handle, self.site.warm.instant, gateway.settings.idle_timeout
        )
        self._jobs = start_jobs(gateway, self.usage)

    async def stop(self, patience: float) -> None:
        self.server.pre_shutdown()
        await self.server.shutdown(patience)
        for job in self._jobs:
            job.cancel()
        await asyncio.gather(*self._jobs, return_exceptions=True)
        with suppress(StorageError):
            await self.usage.flush()


@asynccontextmanager
async def serving(
    settings: Settings, listener: socket.socket, patience: float = SHUTDOWN_PATIENCE
) -> AsyncIterator[Serving]:
    tls = tls_context(settings)
    async with open_gateway(settings) as gateway:
        gateway.store.scratch.sweep()
        running = Serving(gateway)
        accepting = await asyncio.get_running_loop().create_server(
            running.server, sock=listener, backlog=BACKLOG, ssl=tls
        )
        try:
            yield running
        finally:
            accepting.close()
            await running.stop(patience)

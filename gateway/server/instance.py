"""One serving process, from its start through reloads to its graceful end."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from aiohttp import web
from msgspec.structs import asdict

from wheelgate.config.settings import Settings
from wheelgate.core.errors import StorageError, Unavailable
from wheelgate.core.single_flight import SingleFlight
from wheelgate.gateway.app import DOWNLOAD_GRACE, App, open_app
from wheelgate.gateway.http.connection import Server
from wheelgate.gateway.http.errors import error_response
from wheelgate.gateway.server.admin_token import read_admin_token
from wheelgate.gateway.server.jobs import start_jobs
from wheelgate.gateway.server.listening import BACKLOG, public_names_context, tls_context
from wheelgate.gateway.server.reloading import Reloader
from wheelgate.gateway.server.shared_counters import SharedCounters
from wheelgate.gateway.server.site import Site
from wheelgate.services.usage import Usage
from wheelgate.store.db.write_lock import SERVER

SHUTDOWN_TIMEOUT = 15.0
"""How long requests under way get to finish."""
RETIRE_AFTER = 3600.0
"""How long downloads that began before a reload may go on using the old connections."""
_NOT_IN_PAGES = {
    *("index", "role", "webhook", "default_index", "revision", "own", "indexes_file"),
    *("sso", "ldap", "audience", "rate_limit", "tls_cert", "tls_key", "secrets_dir"),
    *("log_format", "log_level", "access_log", "max_upload_size", "drain_delay", "read_ahead"),
}
_PROBES = ("/-/health", "/-/ready", "/-/metrics")


class Instance:
    """The server in one process: its site, its background jobs, and its reloads."""

    def __init__(self, app: App, tls: ssl.SSLContext | None, shared_counters: Path | None) -> None:
        app.store.db.set_timeouts(SERVER)
        app.store.alerts.counters = app.counters
        self.usage = Usage(app.store.db, app.counters)
        self._shared_counters = SharedCounters(app.counters, shared_counters)
        self._tls = tls
        self._retiring: SingleFlight[None] = SingleFlight()
        self._db = app.store.db
        self._is_draining = False
        self.reloader = Reloader(self._db, app.settings, self._use, self._hold)
        self.reload = self.reloader.reload
        self._start_site(app)
        self.server = Server(self._handle, self.site.fast_path, app.settings.idle_timeout)
        self.server.tunnel = self._tunnels(app)

    async def _use(self, settings: Settings) -> None:
        """If anything in the new settings cannot be used, this raises and nothing changes."""
        old = self.app
        new = await prepare(old.with_settings(settings))
        tunnels = self._tunnels(new)
        if self._tls and tls_context(settings):
            tls_context(settings, self._tls)
        await self._stop_site()
        unchanged, responses = new.indexes.take_over(old.indexes), self.site.responses
        self._start_site(new)
        if _for_pages(old.settings) == _for_pages(settings):
            self.site.responses.inherit(responses, unchanged)
        if self._is_draining:
            self.site.drain()
        self.server.tunnel = tunnels
        self._hold(self.reloader.is_holding)
        self._retiring.start(id(old), lambda: _retire(old))

    def _hold(self, is_holding: bool) -> None:
        self.server.fast_path = (lambda *_: False) if is_holding else self.site.fast_path

    async def drain(self) -> None:
        """Go on serving while load balancers notice, and close each connection after its answer."""
        self._is_draining = True
        self.site.drain()
        self.server.keeps_alive = False
        await asyncio.sleep(self.app.settings.drain_delay)

    async def stop(self, timeout: float) -> None:
        await self.server.shut_down(timeout)
        await self.reloader.stop()
        await self._stop_site()
        await self._retiring.finish(0)
        await self.app.indexes.close(min(timeout, DOWNLOAD_GRACE))
        await self._shared_counters.publish()
        await self.usage.flush_if_possible()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if self._db.is_behind():
            with suppress(StorageError):
                await self._db.sync()
        if self.reloader.is_holding and not request.path.endswith(_PROBES):
            try:
                await self.reloader.wait()
            except Unavailable as error:
                return error_response(error)
        return await self.site.handle(request)

    def _tunnels(self, app: App) -> Callable[[asyncio.Transport, bytes], None] | None:
        if (names := app.settings.public_names) is None:
            return None
        from wheelgate.gateway.http.tunnel import Tunnels  # Only for those who use it.

        return Tunnels(self.server, names.hosts, public_names_context(names), app.counters)

    def _start_site(self, app: App) -> None:
        self.app = app
        self.usage.keeps_records = bool(app.settings.download_history)
        self.site = Site(app, self.usage, self._shared_counters)
        self.site.report_when_not_ready(lambda: self.reloader.problem)
        self._jobs = start_jobs(app, self.site, self.usage, self._shared_counters)

    async def _stop_site(self) -> None:
        for job in self._jobs:
            job.cancel()
        await asyncio.gather(*self._jobs, self.site.close(), return_exceptions=True)


async def prepare(app: App) -> App:
    """Read whatever else the settings name, so that a fault in it shows now."""
    if app.settings.public_names:
        public_names_context(app.settings.public_names)
    if app.settings.admin_token_file:
        read_admin_token(app.settings.admin_token_file)
    return await app.prepare()


def _for_pages(settings: Settings) -> dict[str, object]:
    """All that may go into any index's responses."""
    return {key: value for key, value in asdict(settings).items() if key not in _NOT_IN_PAGES}


async def _retire(old: App) -> None:
    try:
        await asyncio.sleep(RETIRE_AFTER)
    finally:
        await old.indexes.close()


@asynccontextmanager
async def serving(
    settings: Settings,
    listener: socket.socket,
    timeout: float = SHUTDOWN_TIMEOUT,
    shared_counters: Path | None = None,
) -> AsyncIterator[Instance]:
    """`shared_counters` is the folder that the workers of one server share."""
    tls = tls_context(settings)
    async with open_app(settings) as app:
        app.store.temp_dir.sweep()
        running = Instance(await prepare(app), tls, shared_counters)
        await running.reloader.start()
        accepting = await asyncio.get_running_loop().create_server(
            running.server, sock=listener, backlog=BACKLOG, ssl=tls
        )
        try:
            yield running
            await running.drain()
        finally:
            accepting.close()
            await running.stop(timeout)

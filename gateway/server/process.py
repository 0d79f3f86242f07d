"""`wheelgate serve` as a process: its signals, its greeting and its reloads."""

import asyncio
import logging
import signal
import socket
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, closing, suppress

import uvloop
from msgspec.structs import replace

from wheelgate.config.loading import Source
from wheelgate.config.settings import Settings
from wheelgate.core.actors import Actor
from wheelgate.core.errors import StorageError, WheelgateError
from wheelgate.gateway.app import App, open_app
from wheelgate.gateway.server.banner import print_banner
from wheelgate.gateway.server.file_watch import INTERVAL, FileWatch
from wheelgate.gateway.server.instance import prepare, serving
from wheelgate.gateway.server.listening import listen, listen_together, tls_context
from wheelgate.gateway.server.logs import set_up_logs
from wheelgate.gateway.server.runtime import configure_runtime, freeze_heap
from wheelgate.gateway.server.workers import Workers
from wheelgate.services.store_guards import is_new_store, note_indexes_file, require_own_indexes
from wheelgate.store.store import open_store
from wheelgate.store.tables import events

log = logging.getLogger(__name__)

NEED_RESTART = (
    *("data_dir", "host", "port", "workers", "idle_timeout", "min_free_disk", "database"),
    *("blobs", "redis", "s3_endpoint", "s3_region", "blob_cache_size"),
)


def run(source: Source) -> None:
    files = FileWatch([source.file] if source.file else [])
    settings = source.load()
    set_up_logs(settings)
    configure_runtime()
    with ExitStack() as stack:
        several = settings.workers > 1
        listeners = listen_together(settings) if several else [listen(settings)]
        for listener in listeners:
            stack.enter_context(listener)
        # A parent only passes settings on, and asyncio lets it write to a worker that has died.
        (asyncio.run if several else uvloop.run)(_serve(settings, source, listeners, files))


async def _serve(
    settings: Settings, source: Source, listeners: list[socket.socket], files: FileWatch
) -> None:
    is_new = is_new_store(settings)
    with closing(open_store(settings)) as store:
        await require_own_indexes(store.db, source)
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)

    async def attend(app: App, apply: Callable[[Settings], Awaitable[None]]) -> None:
        await note_indexes_file(app.store.db, source)
        await print_banner(app, listeners[0].getsockname()[1], is_new)
        freeze_heap()
        while cause := await _next_reload(signals, files):
            await _reload(app, source, apply, cause, files)

    if settings.workers == 1:
        async with serving(settings, listeners[0]) as running:
            await attend(running.app, running.reload)
        return
    async with (
        open_app(settings) as app,
        Workers(await check(settings), listeners) as workers,
    ):

        async def reload_workers(new: Settings) -> None:
            workers.reload(await check(new))

        await attend(app, reload_workers)


async def check(settings: Settings) -> Settings:
    """Raises unless everything that the settings name can be used."""
    tls_context(settings)
    async with open_app(settings) as app:
        await prepare(app)
    return settings


async def _next_reload(signals: asyncio.Queue[int], files: FileWatch) -> str | None:
    """What asks for it: "signal" or "file". None when the server is to stop."""
    while not files.has_settled():
        with suppress(TimeoutError):
            async with asyncio.timeout(INTERVAL):
                number = await signals.get()
            files.mark_read()
            return "signal" if number == signal.SIGHUP else None
    return "file"


async def _reload(
    app: App,
    source: Source,
    apply: Callable[[Settings], Awaitable[None]],
    cause: str,
    files: FileWatch,
) -> None:
    try:
        new, started = source.load(), app.settings
        if not files.is_as_read():  # It is being written again, and will be read when still.
            return
        fixed = {key: getattr(started, key) for key in NEED_RESTART}
        if bool(new.tls_cert) != bool(started.tls_cert):
            fixed |= {"tls_cert": started.tls_cert, "tls_key": started.tls_key}
        await apply(replace(new, **fixed))
    except WheelgateError as error:
        log.error("Kept the old settings: %s", error)
        return
    set_up_logs(new)
    waiting = [key for key, value in fixed.items() if getattr(new, key) != value]
    log.info(
        "Reloaded the settings%s", f"; a restart is needed for {', '.join(waiting)}" * bool(waiting)
    )
    with suppress(StorageError):
        await note_indexes_file(app.store.db, source)
        await app.store.db.write(events.record, "settings", Actor(cause))

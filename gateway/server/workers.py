"""Several serving processes under one parent, which replaces any that dies.

The parent sends settings down each worker's standard input. The end of that input stops the worker,
so none outlives its parent.
"""

import asyncio
import logging
import pickle
import signal
import socket
import sys
import tempfile
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from pathlib import Path
from typing import Self

import uvloop

from wheelgate.config.settings import Settings
from wheelgate.core.errors import ConfigError, WheelgateError
from wheelgate.gateway.server.instance import serving
from wheelgate.gateway.server.logs import set_up_logs
from wheelgate.gateway.server.runtime import configure_runtime, freeze_heap

log = logging.getLogger("wheelgate.gateway.server.workers")
RESTART_PAUSE = 0.2


class Workers:
    """The worker processes, as their parent starts, reloads and replaces them."""

    def __init__(self, settings: Settings, listeners: list[socket.socket]) -> None:
        self._settings = settings
        self._listeners = listeners
        self._processes: dict[int, Process] = {}
        self._keepers: list[asyncio.Task[None]] = []
        self._shared_counters = tempfile.TemporaryDirectory(prefix="wheelgate-")

    async def __aenter__(self) -> Self:
        if not all(await asyncio.gather(*map(self._start, self._listeners))):
            await self.__aexit__()
            raise ConfigError("A worker could not start")
        self._keepers = [asyncio.create_task(self._keep(each)) for each in self._listeners]
        return self

    async def __aexit__(self, *_: object) -> None:
        for keeper in self._keepers:
            keeper.cancel()
        for listener in self._listeners:
            listener.close()
        for process in self._processes.values():
            assert process.stdin is not None
            process.stdin.close()
        await asyncio.gather(*(process.wait() for process in self._processes.values()))
        self._shared_counters.cleanup()

    def reload(self, settings: Settings) -> None:
        self._settings = settings
        for process in self._processes.values():
            self._send(process)

    def _send(self, process: Process) -> None:
        assert process.stdin is not None
        process.stdin.write(pickle.dumps(self._settings))

    async def _start(self, listener: socket.socket) -> bool:
        descriptor = listener.fileno()
        process = self._processes[descriptor] = await asyncio.create_subprocess_exec(
            # -P, or a folder named `config` in the working directory would be imported as ours.
            *(sys.executable, "-P", "-m", __name__, str(descriptor), self._shared_counters.name),
            stdin=PIPE,
            stdout=PIPE,
            pass_fds=[descriptor],
        )
        self._send(process)
        assert process.stdout is not None
        return bool(await process.stdout.readline())

    async def _keep(self, listener: socket.socket) -> None:
        """The parent holds the socket open, so its clients wait for the new worker."""
        while True:
            process = self._processes[listener.fileno()]
            log.error(
                "Worker %s ended with %s; starting another", process.pid, await process.wait()
            )
            await asyncio.sleep(RESTART_PAUSE)
            await self._start(listener)


def _next_settings() -> Settings | None:
    with suppress(EOFError):
        settings: Settings = pickle.load(sys.stdin.buffer)
        set_up_logs(settings)
        return settings
    return None


async def _work(settings: Settings, listener: socket.socket, shared_counters: Path) -> None:
    async with serving(settings, listener, shared_counters=shared_counters) as running:
        freeze_heap()
        print("ready", flush=True)
        while new := await asyncio.to_thread(_next_settings):
            try:
                await running.reload(new)
            except WheelgateError as error:
                log.error("A worker kept the old settings: %s", error)


def main() -> None:
    # A terminal or systemd may signal the whole group. The parent decides what follows.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    configure_runtime()
    try:
        if settings := _next_settings():
            listener = socket.socket(proto=socket.IPPROTO_TCP, fileno=int(sys.argv[1]))
            uvloop.run(_work(settings, listener, Path(sys.argv[2])))
    except WheelgateError as error:
        raise SystemExit(f"Error: {error}") from None


if __name__ == "__main__":
    main()

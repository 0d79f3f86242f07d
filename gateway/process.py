"""The server as a process: its signals, and how the interpreter is tuned."""

import asyncio
import signal
import socket
import sys

from config.settings import Settings
from gateway.greeting import greeting, issue_first_token
from gateway.listening import listen
from gateway.logs import set_up_logs
from gateway.server import serving

SWITCH_INTERVAL = 0.0001
"""The loop gives up the interpreter at every socket call, and waits this long to have it back."""


def run(settings: Settings) -> None:
    set_up_logs(settings)
    sys.setswitchinterval(SWITCH_INTERVAL)
    with listen(settings) as listener:
        asyncio.run(_serve(settings, listener))


async def _serve(settings: Settings, listener: socket.socket) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    host = {"0.0.0.0": "127.0.0.1", "::": "::1", "": "127.0.0.1"}.get(settings.host, settings.host)
    scheme = "https" if settings.tls_cert else "http"
    base = f"{scheme}://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    async with serving(settings, listener) as running:
        token_file = await issue_first_token(running.gateway.store.db, settings.data_dir)
        print(greeting(settings, running.gateway.access, base, token_file), flush=True)
        await stop.wait()

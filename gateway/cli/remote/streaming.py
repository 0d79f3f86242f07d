"""The server's side of a remote command: a thread runs it, and its output streams back."""

import asyncio
import logging
import threading
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from aiohttp import web
from msgspec.structs import replace

from wheelgate.auth.principals import Principal
from wheelgate.core import VERSION
from wheelgate.core.errors import Invalid, RateLimited, TooLarge
from wheelgate.core.grants import Action
from wheelgate.gateway.app import DOWNLOAD_GRACE, App
from wheelgate.gateway.cli.caller import NotSent, remote_caller
from wheelgate.gateway.cli.remote.invocation import invoke
from wheelgate.gateway.command_messages import (
    HEARTBEAT,
    MAX_CALL,
    PROTOCOL,
    CommandCall,
    CommandOutput,
    CommandProgress,
)
from wheelgate.gateway.http.bodies import small_body
from wheelgate.gateway.http.context import RequestContext

T = TypeVar("T")
log = logging.getLogger(__name__)

AT_ONCE = 8
"""In one process, for admins, and as many again for everyone else, who so cannot lock them out."""
MAX_ARGUMENTS = 1000
PROGRESS_INTERVAL = 0.1
_HEADERS = {
    "Content-Type": "application/json",
    "Cache-Control": "no-store, no-transform",
    "X-Accel-Buffering": "no",  # Or nginx would hold the output back.
}
_running: Counter[bool] = Counter()


async def answer(app: App, context: RequestContext) -> web.StreamResponse:
    is_admin = context.principal.may(Action.ADMIN, None)
    if _running[is_admin] >= AT_ONCE:
        raise RateLimited(f"The server is running {AT_ONCE} commands already; try again", 5)
    _running[is_admin] += 1
    try:
        call = _parse(await small_body(context.request, MAX_CALL, app.settings.idle_timeout))
        response = web.StreamResponse(headers=_HEADERS)
        await response.prepare(context.request)
        command = _Command(app, context.principal, call)
        threading.Thread(target=command.main, name="command", daemon=True).start()
        try:
            await _stream(command.outputs, response, app.settings.idle_timeout)
        finally:
            await command.stop()
        return response
    finally:
        _running[is_admin] -= 1


def _parse(body: bytes) -> CommandCall:
    try:
        call = msgspec.json.decode(body, type=CommandCall)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"The body is not what wheelgate {VERSION} takes: {error}") from error
    if call.protocol != PROTOCOL:
        raise Invalid(f"The server runs wheelgate {VERSION}; use that release to send it commands")
    if len(call.arguments) > MAX_ARGUMENTS:
        raise TooLarge(f"A remote command takes at most {MAX_ARGUMENTS} arguments")
    if any("\0" in each for each in call.arguments):
        raise Invalid("An argument holds a NUL, as no command line can")
    return call


async def _stream(
    outputs: asyncio.Queue[CommandOutput], response: web.StreamResponse, idle_timeout: float
) -> None:
    async def write(data: bytes) -> None:
        try:
            async with asyncio.timeout(idle_timeout):
                await response.write(data)
        except TimeoutError:
            raise ConnectionResetError("The client has stopped reading") from None

    await write(b"[\n")
    while True:
        try:
            async with asyncio.timeout(HEARTBEAT):
                output = await outputs.get()
        except TimeoutError:
            await write(b"\n")
            continue
        await write(msgspec.json.encode(output) + (b"\n]\n" if output.is_last else b",\n"))
        if output.is_last:
            return


class _Command:
    """One command under way. It is the `RemoteCaller` of its thread and of the work it starts."""

    def __init__(self, app: App, principal: Principal, call: CommandCall) -> None:
        self.principal = principal
        self._call = call
        self.outputs: asyncio.Queue[CommandOutput] = asyncio.Queue()
        self._app = app
        self._loop = asyncio.get_running_loop()
        self._task: asyncio.Task[Any] | None = None
        self._is_stopped = False
        self._progress_at = 0.0

    def main(self) -> None:
        remote_caller.set(self)
        try:
            self._send(invoke(self._call, self.file))
            return
        except CancelledError:
            self.write("Error: The command was stopped before it ended\n", True)
        except Exception:
            log.exception("The command %r failed", self._call.arguments[:1])
            self.write("Error: The server failed; its log says why\n", True)
        self._send(CommandOutput(exit=1))

    async def stop(self) -> None:
        """As Ctrl-C would: the work under way is cancelled, and no more begins."""
        self._is_stopped = True
        if self._task and self._task.cancel():
            await asyncio.wait([self._task])

    def run(self, work: Callable[[App], Awaitable[T]], offline: bool = False) -> T:
        if self._is_stopped:
            raise CancelledError
        return asyncio.run_coroutine_threadsafe(self._run(work, offline), self._loop).result()

    async def _run(self, work: Callable[[App], Awaitable[T]], offline: bool) -> T:
        if self._is_stopped:
            raise asyncio.CancelledError
        self._task, app = asyncio.current_task(), self._app
        if not offline or app.settings.offline:
            return await work(app)
        app = app.with_settings(replace(app.settings, offline=True))
        try:
            return await work(app)
        finally:
            await app.indexes.close(DOWNLOAD_GRACE)

    def file(self, name: str) -> bytes:
        if name not in self._call.files:
            raise NotSent(file=name)
        return self._call.files[name]

    def variable(self, name: str) -> str:
        if name not in self._call.variables:
            raise NotSent(variable=name)
        return self._call.variables[name]

    def write(self, text: str | bytes, err: bool) -> None:
        decoded = text.decode() if isinstance(text, bytes) else text
        self._send(CommandOutput(decoded, err, is_document=isinstance(text, bytes)))

    def show_progress(self, label: str, done: int, total: int) -> None:
        if (now := time.monotonic()) - self._progress_at >= PROGRESS_INTERVAL:
            self._progress_at = now
            self._send(CommandOutput(progress=CommandProgress(label, done, total)))

    def _send(self, output: CommandOutput) -> None:
        if not self._is_stopped:
            with suppress(RuntimeError):  # The server has ended, and its loop is closed.
                self._loop.call_soon_threadsafe(self.outputs.put_nowait, output)

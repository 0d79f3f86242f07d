"""aiohttp's connection handler, with prepared answers written straight from its parser.

A request through aiohttp's router costs two tasks and three turns of the loop, several times what
a prepared answer needs. The private parts of aiohttp that this takes are all in this file.
"""

import time
from collections.abc import Awaitable, Callable

from aiohttp import HttpVersion11, web
from aiohttp.http_parser import RawRequestMessage
from aiohttp.streams import EMPTY_PAYLOAD

LINGER = 120.0
"""How long a refused upload is read and dropped: a client sends it all before it reads."""

Instant = Callable[[RawRequestMessage, float], bytes | bytearray | None]


class _Connection(web.RequestHandler):
    __slots__ = ("server",)
    server: "Server"

    def data_received(self, data: bytes) -> None:
        waiter = self._waiter
        if waiter is None or waiter.done():  # A request is being handled.
            super().data_received(data)
            return
        self._waiter = None  # So that parsing wakes nothing.
        try:
            super().data_received(data)
        finally:
            self._waiter = waiter
        if self._messages and not self._answer_at_once() and not waiter.done():
            waiter.set_result(None)

    def _answer_at_once(self) -> bool:
        message, payload = self._messages[0]
        transport, parser = self.transport, self._parser
        if (
            len(self._messages) > 1
            or payload is not EMPTY_PAYLOAD
            or type(message) is not RawRequestMessage
            or message.method != "GET"
            or message.should_close
            or message.upgrade
            or message.version != HttpVersion11
            or self._paused  # The client is not reading what it has been sent.
            or transport is None
            or parser is None
        ):
            return False
        response = self.server.instant(message, time.time())
        if response is None:
            return False
        self._messages.clear()
        parser.message_consumed()
        self._keepalive = True
        self._next_keepalive_close_time = self._loop.time() + self._keepalive_timeout
        transport.write(response)
        return True


class Server(web.Server):
    def __init__(
        self,
        handler: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]],
        instant: Instant,
        idle_timeout: float,
    ) -> None:
        super().__init__(
            handler,
            keepalive_timeout=idle_timeout,
            access_log=None,
            auto_decompress=False,
            lingering_time=LINGER,
        )
        self.instant = instant

    def __call__(self) -> web.RequestHandler:
        connection = _Connection(self, loop=self._loop, **self._kwargs)
        connection.server = self
        return connection

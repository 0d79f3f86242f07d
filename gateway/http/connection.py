"""The HTTP server: a small protocol that answers from the cache, and hands the rest to aiohttp.

A request through aiohttp costs two tasks and three turns of the loop, several times what a cached
response needs. Only public parts of aiohttp are used.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import cast

import httptools
from aiohttp import hdrs, web

from wheelgate.core.cpu import pace
from wheelgate.gateway.http import request_ids
from wheelgate.gateway.http.transfers import Transfer

LINGER = 120.0
"""How long a refused upload is read and dropped: a client sends it all before it reads."""
POLL_INTERVAL = 0.02

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]
FastPath = Callable[["Connection", bytes], bool]
"""Answers the bytes if they are one whole request that needs no waiting, and says if it did."""


class Server:
    """The factory of connections, which also closes the idle ones."""

    def __init__(self, handler: Handler, fast_path: FastPath, idle_timeout: float) -> None:
        self.handler = handler
        self.fast_path = fast_path
        self.tunnel: Callable[[asyncio.Transport, bytes], None] | None = None
        """Takes over a connection that begins with CONNECT."""
        self.keeps_alive = True
        self.connections: set[Connection] = set()
        self.clock = time.monotonic()
        """Advanced by each sweep, so that no request has to read the time."""
        self.aiohttp = web.Server(
            self._handle,
            # It does not see the requests that the fast path answers, so it cannot tell idleness.
            keepalive_timeout=10**8,
            access_log=None,
            auto_decompress=False,
            lingering_time=LINGER,
        )
        self._sweeper = asyncio.create_task(self._close_idle(idle_timeout))

    def __call__(self) -> "Connection":
        return Connection(self)

    async def shut_down(self, timeout: float) -> None:
        """Gives requests under way this long to finish."""
        deadline = time.monotonic() + timeout
        self._sweeper.cancel()
        while time.monotonic() < deadline:
            for connection in [each for each in self.connections if not each.is_busy]:
                if not connection.transport.is_closing():
                    connection.close()
            if not any(each.is_busy for each in self.connections):
                break
            await asyncio.sleep(POLL_INTERVAL)
        await self.aiohttp.shutdown(POLL_INTERVAL)
        for connection in list(self.connections):
            connection.transport.abort()

    async def _close_idle(self, timeout: float) -> None:
        interval = min(1.0, timeout / 8)
        while True:
            await asyncio.sleep(interval)
            self.clock = time.monotonic()
            for connection in list(self.connections):
                if connection.is_busy:
                    connection.idle_since = self.clock
                elif connection.idle_since < self.clock - timeout - interval:
                    connection.close()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            connection = connection_of(request)
        except ConnectionError:  # The client left before its turn, which is no error to log.
            return web.Response(status=499, reason="Connection lost")
        connection.begin_response()
        given = request.headers.get(request_ids.HEADER, "")
        trace = request_ids.Trace(request_ids.id_for(given), time.perf_counter())
        request_ids.current_trace.set(trace)
        keeps_alive = False
        try:
            if not connection.is_warm:
                await pace(is_new=True)
            connection.is_warm = False
            response = await self.handler(_with_credentials(request, connection.authorization))
            if response.status >= 400 and not response.prepared:
                response.headers[request_ids.HEADER] = trace.id
            if not self.keeps_alive:
                response.force_close()
            # aiohttp would do this itself, but would not say when the response is out.
            with suppress(ConnectionError):
                await response.prepare(request)
                await response.write_eof()
            keeps_alive = bool(response.keep_alive)
            return response
        finally:
            trace.id = ""
            connection.end_response(keeps_alive)


def _with_credentials(request: web.BaseRequest, authorization: str) -> web.BaseRequest:
    if not authorization or hdrs.AUTHORIZATION in request.headers:
        return request
    return request.clone(headers=[*request.headers.items(), (hdrs.AUTHORIZATION, authorization)])


def connection_of(request: web.BaseRequest) -> "Connection":
    if request.transport is None or request.transport.is_closing():
        raise ConnectionResetError
    return cast(Connection, request.transport.get_protocol())


class _Delegate:
    """aiohttp's protocol for one connection, and a count of the requests that it has been given."""

    def __init__(self, protocol: web.RequestHandler) -> None:
        self.protocol = protocol
        self.is_responding = self.is_in_body = False
        self.unanswered = 0
        self._is_in_message = False
        self._parser: httptools.HttpRequestParser | None = httptools.HttpRequestParser(self)

    @property
    def is_done(self) -> bool:
        return not (self.unanswered or self._is_in_message or self._parser is None)

    def feed(self, data: bytes) -> None:
        try:
            if self._parser:
                self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            # Where the next request begins is now unknown, so aiohttp keeps the connection.
            self._parser, self.is_in_body = None, False
        self.protocol.data_received(data)

    def close(self, error: Exception | None) -> None:
        self._parser = None  # It refers back to this.
        self.protocol.connection_lost(error)

    def on_message_begin(self) -> None:
        self._is_in_message = True
        self.unanswered += 1

    def on_headers_complete(self) -> None:
        self.is_in_body = True

    def on_message_complete(self) -> None:
        self._is_in_message = self.is_in_body = False


class Connection(asyncio.Protocol):
    """One client. Its requests are answered in order, each by the fast path or by aiohttp."""

    __slots__ = (
        *("_delegate", "_is_free", "_peer", "_server", "_transfer", "_unread", "idle_since"),
        *("authorization", "is_paused", "is_tls", "is_warm", "transport"),
    )

    def __init__(self, server: Server) -> None:
        self.authorization = ""
        """Given to us as a proxy. It stands for that of each request that has none."""
        self.is_paused = False
        """Whether the client has yet to read much of what it was sent."""
        self.is_warm = False
        """Whether its next response is cached, so that it need not queue behind heavy work."""
        self.idle_since = server.clock
        self._server = server
        self._is_free = True
        self._delegate: _Delegate | None = None
        self._transfer: Transfer | None = None
        self._unread = b""
        self._peer: str | None = None

    @property
    def peer(self) -> str:
        if self._peer is None:
            self._peer = str((self.transport.get_extra_info("peername") or ("",))[0])
        return self._peer

    @property
    def is_busy(self) -> bool:
        """Whether it is in the middle of work that has time limits of its own."""
        delegate = self._delegate
        if self._transfer or (delegate and (delegate.is_responding or delegate.is_in_body)):
            return True
        return self.transport.get_write_buffer_size() > 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.is_tls = transport.get_extra_info("sslcontext") is not None
        if self.is_tls:  # What is buffered is this client's own encrypted copy.
            self.transport.set_write_buffer_limits(high=1)
        self._server.connections.add(self)

    def data_received(self, data: bytes) -> None:
        server = self._server
        if self._is_free and server.fast_path(self, data):
            self.idle_since = server.clock
        elif self._transfer and not (self._delegate and self._delegate.is_responding):
            self._unread += data
            self.transport.pause_reading()
        elif server.tunnel and not self._delegate and data[:8] == b"CONNECT ":
            server.connections.discard(self)
            server.tunnel(self.transport, data)
        else:
            self._delegated().feed(data)
            self._update()

    def pause_writing(self) -> None:
        self.is_paused, self._is_free = True, False
        if self._delegate:
            self._delegate.protocol.pause_writing()

    def resume_writing(self) -> None:
        self.is_paused = False
        if self._delegate:
            self._delegate.protocol.resume_writing()
        self._update()
        if self._transfer:
            self._transfer.resume()

    def connection_lost(self, error: Exception | None) -> None:
        self._server.connections.discard(self)
        if self._transfer:
            self._transfer.finish(is_complete=False)
        if self._delegate:
            self._delegate.close(error)

    def close(self) -> None:
        if not self.transport.is_closing():  # A second close breaks asyncio's TLS transport.
            self.transport.close()

    def begin_response(self) -> None:
        self._delegated().is_responding = True

    def end_response(self, keeps_alive: bool) -> None:
        delegate = self._delegated()
        delegate.is_responding = False
        if keeps_alive:  # Otherwise the fast path could answer before aiohttp has closed.
            delegate.unanswered -= 1
        self.idle_since = self._server.clock
        self._update()

    def send(self, transfer: Transfer, then: Callable[[bool], object] | None = None) -> None:
        """`then` is told whether all of it was sent. If not, the connection is reset."""

        def done(is_complete: bool) -> None:
            self._transfer, self.idle_since = None, self._server.clock
            self._update()
            if then:
                then(is_complete)
            if self._unread and not self.transport.is_closing():
                # A pipelined request. aiohttp queues those, and bounds its queue.
                data, self._unread = self._unread, b""
                self.transport.resume_reading()
                self._delegated().feed(data)
                self._update()

        self._transfer, self._is_free = transfer, False
        transfer.start(self, done)

    def _delegated(self) -> _Delegate:
        if self._delegate is None:
            self._delegate = _Delegate(self._server.aiohttp())
            self._delegate.protocol.connection_made(self.transport)
            if self.is_paused:
                self._delegate.protocol.pause_writing()
        return self._delegate

    def _update(self) -> None:
        is_done = self._delegate is None or self._delegate.is_done
        self._is_free = is_done and not (self.is_paused or self._transfer)

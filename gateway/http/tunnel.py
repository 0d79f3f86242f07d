"""The gateway as an HTTPS proxy: it takes CONNECT for the public names, and answers as them.

It never opens a connection for a client.
"""

import asyncio
import ssl
from collections.abc import Collection
from contextlib import suppress

import httptools

from wheelgate.core.counters import Counters
from wheelgate.core.single_flight import SingleFlight
from wheelgate.gateway.http.connection import Server
from wheelgate.gateway.http.request_heads import MAX_HEAD

SET_UP_TIMEOUT = 30.0


class Tunnels:
    """Takes over each connection that begins with CONNECT, until its TLS is set up."""

    def __init__(
        self, server: Server, hosts: Collection[str], tls: ssl.SSLContext, counters: Counters
    ) -> None:
        self._server = server
        self._targets = {f"{host}:443" for host in hosts}
        self._refusal = f"This gateway is a proxy only for {' and '.join(hosts)}"
        self._tls = tls
        self._counters = counters
        self._opening: SingleFlight[None] = SingleFlight()

    def __call__(self, transport: asyncio.Transport, data: bytes) -> None:
        transport.set_protocol(opening := _Opening(transport))
        opening.data_received(data)
        self._opening.start(opening, lambda: self._open(opening))

    async def _open(self, opening: "_Opening") -> None:
        is_settled = False
        try:
            with suppress(OSError, TimeoutError):
                async with asyncio.timeout(SET_UP_TIMEOUT):
                    await opening.has_head.wait()
                    await self._answer(opening)
                    is_settled = True
        finally:
            if not is_settled:
                opening.transport.abort()

    async def _answer(self, opening: "_Opening") -> None:
        transport = opening.transport
        if transport.is_closing():
            return
        if opening.target not in self._targets:
            self._counters["requests", "other", "403"] += 1
            head = f"HTTP/1.1 403 {self._refusal}\r\nContent-Length: 0\r\nConnection: close"
            transport.write(f"{head}\r\n\r\n".encode())
            transport.close()
            return
        transport.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        loop = asyncio.get_running_loop()
        inner = await loop.start_tls(transport, opening, self._tls, server_side=True)
        if inner is None or opening.is_lost:
            raise ConnectionResetError
        inner.set_protocol(connection := self._server())
        connection.authorization = opening.authorization
        connection.connection_made(inner)
        if opening.unread:
            connection.data_received(opening.unread)


class _Opening(asyncio.Protocol):
    """Reads the CONNECT request, and then keeps what arrives with the end of the handshake."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self.transport = transport
        self.has_head = asyncio.Event()
        self.target = self.authorization = ""
        """The target stays empty for a request that cannot be read."""
        self.unread = b""
        self.is_lost = False

    def data_received(self, data: bytes) -> None:
        self.unread += data
        if self.has_head.is_set():
            return
        head, end, rest = self.unread.partition(b"\r\n\r\n")
        if not end and len(head) <= MAX_HEAD:
            return
        if len(head) <= MAX_HEAD and not rest:
            try:
                httptools.HttpRequestParser(self).feed_data(self.unread)
            except httptools.HttpParserUpgrade:  # Its word for a whole CONNECT request.
                pass
            except httptools.HttpParserError:
                self.target = ""
        self.unread = b""
        self.transport.pause_reading()
        self.has_head.set()

    def connection_lost(self, error: Exception | None) -> None:
        self.is_lost = True
        self.has_head.set()

    def on_url(self, url: bytes) -> None:
        self.target = url.decode("latin-1").lower()

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"proxy-authorization":
            self.authorization = value.strip().decode("latin-1")

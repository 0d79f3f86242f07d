"""Sends bytes in pieces to a gateway, and holds its fast path to aiohttp's reading of them."""

import asyncio
import random
import socket
import tempfile
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from unittest.mock import Mock, patch

from aiohttp.http import HttpProcessingError, HttpRequestParser

from tests.support.dists import wheel
from tests.support.gateway import Gateway
from tests.support.programs import Authority
from wheelgate.gateway.http.connection import Connection
from wheelgate.gateway.http.request_heads import HeadParser, RequestHead
from wheelgate.gateway.http.tunnel import Tunnels

# No index has an upstream, so no input can make the gateway call out.
CONFIG = """
rate_limit.failed_auth = ""
[index.open]
hosted = true
anonymous_read = true
[index.closed]
hosted = true
"""
PUBLIC, PRIVATE, LARGE = wheel("lib"), wheel("secret"), wheel("large", size=300_000)
CUT, TOKEN = b"|", b"TOKEN"
"""In an input: where a piece ends, and the secret of a token that may read."""


def get(path, *lines):
    return "\r\n".join([f"GET {path} HTTP/1.1", "Host: h", *lines, "", ""]).encode()


OPEN = get("/open/simple/lib/")
SIGNED = get("/closed/simple/secret/", "Authorization: Bearer TOKEN")
UNSIGNED = get("/closed/simple/secret/")
POST = b"POST /open/pypi HTTP/1.1\r\nHost: h\r\n"
CONNECT = b"CONNECT upstream.example:443 HTTP/1.1\r\nHost: h\r\nProxy-Authorization: a b\r\n\r\n"
SEEDS = [
    CUT.join(pieces)
    for pieces in [
        (OPEN, SIGNED, UNSIGNED, OPEN + SIGNED, OPEN),
        (POST + b"Content-Length: %d\r\n\r\n" % len(OPEN), OPEN, OPEN),
        (
            POST + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n" % len(OPEN),
            OPEN,
            b"\r\n0\r\n\r\n",
            OPEN,
        ),
        (get("/open/simple/lib/", f"Content-Length: {len(OPEN)}"), OPEN, OPEN),
        (UNSIGNED[:-2] + b"X-A: ", SIGNED, OPEN),
        (SIGNED[:-2] + b"X-Request-Id: a\r\nTraceparent: b\r\nX-Forwarded-For: 10.0.0.1\r\n\r\n",),
        (get("/open/simple/lib/", "Connection: upgrade", "Upgrade: websocket"), OPEN),
        (get("/open/simple/", "Connection: close"), OPEN),
        (get("/open/simple/lib/", "Connection: keep-alive", 'If-None-Match: "a"'), b"\r\n", OPEN),
        (get(LARGE.path("open")), SIGNED, get(LARGE.path("open"), "Range: bytes=1-2"), OPEN),
        (OPEN.replace(b"1.1", b"1.0"), OPEN),
        (OPEN, CONNECT[:20], CONNECT[20:], OPEN),
        (CONNECT,),
    ]
]


def pieces_of(data):
    """Cut at each mark, and at random places that the bytes decide; with the turns to wait."""
    chance = random.Random(data)
    for piece in filter(None, data.split(CUT)):
        cuts = sorted(chance.choices(range(len(piece)), k=chance.choice((0, 0, 0, 1, 3))))
        for start, end in zip([0, *cuts], [*cuts, len(piece)], strict=True):
            yield piece[start:end], chance.choice((1, 2, 3, 4, 12))


def new_parser():
    return HttpRequestParser(Mock(), asyncio.get_running_loop(), 2**20, auto_decompress=False)


def requests_in(data):
    try:
        return new_parser().feed_data(data)[0]
    except (HttpProcessingError, ValueError):
        return []


def as_sent(request):
    return request.method, request.path, request.raw_headers


def aiohttp_s_reading(reads):
    """For each read, its request if it is exactly one with no body; and all of the requests."""
    parser, whole, every, is_over = new_parser(), [], [], False
    for data in reads:
        request = None
        was_between = not is_over and (not every or every[-1][1].is_eof())
        try:
            found, is_upgraded, _ = ([], False, b"") if is_over else parser.feed_data(data)
            every += found
            is_over |= is_upgraded or any(each.should_close for each, _ in found)
            if was_between and len(found) == 1 and found[0][1].is_eof():
                alone = requests_in(data)
                is_same = [as_sent(each) for each, _ in alone] == [as_sent(found[0][0])]
                request = found[0][0] if is_same else None
        except (HttpProcessingError, ValueError):
            is_over = True
        whole.append(request)
    return whole, [request for request, _ in every]


class Front:
    """A running gateway, with a record of each read and of those that the fast path answered."""

    def __init__(self, gate, token):
        self.gate, self.token = gate, token
        self.reads, self.answered = [], []
        self.heads = HeadParser()
        self.compared = 0

    async def exchange(self, pieces):
        self.reads.clear()
        self.answered.clear()
        received, server = bytearray(), self.gate.running.server
        with socket.create_connection(("127.0.0.1", self.gate.port)) as client:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client.setblocking(False)
            for piece, turns in [(b"", 4), *pieces, (b"", 12)]:
                with suppress(OSError):
                    client.send(piece)
                for _ in range(turns):
                    await asyncio.sleep(0)
                    with suppress(OSError):
                        received += client.recv(2**20)
        async with asyncio.timeout(4):
            while server.connections:
                await asyncio.sleep(0)
        return bytes(received)

    async def check(self, data, pieces):
        received = await self.exchange(
            pieces or pieces_of(data.replace(TOKEN, self.token.encode()))
        )
        whole, every = aiohttp_s_reading(self.reads)
        for number in self.answered:
            read, request = self.reads[number], whole[number]
            assert request, f"aiohttp sees no request of its own in read {number} of {self.reads}"
            head, _ = self.heads.read(read[read.index(b" ", 4) :])
            names = [field.replace("_", "-") for field in RequestHead._fields[:-1]]
            assert [*head[:-1]] == [request.headers.get(n, "").strip(" \t") for n in names], read
            assert head.closes or not request.should_close, read
            self.compared += 1
        signed = sum(self.token in each.headers.get("Authorization", "") for each in every)
        assert received.count(f">{PRIVATE.filename}</a>".encode()) <= signed, self.reads
        assert b"HTTP/1.1 500" not in received and b"HTTP/1.0 500" not in received, self.reads
        if b"200 Connection established" in received:
            assert b"upstream.example:443" in data.replace(CUT, b"").lower()


@asynccontextmanager
async def front(folder):
    gate = await Gateway(folder, CONFIG).start()
    try:
        await gate.publish(PUBLIC, LARGE, index="open")
        await gate.publish(PRIVATE, index="closed")
        await gate.session.close()
        found, server = Front(gate, await gate.token("read:*:*")), gate.running.server
        tls, counters = Authority(folder).server(), gate.running.app.counters
        server.tunnel = Tunnels(server, ["upstream.example"], tls, counters)
        for request in (OPEN, SIGNED, get(LARGE.path("open"))):  # The fast path needs them cached.
            reader, writer = await asyncio.open_connection("127.0.0.1", gate.port)
            writer.write(request.replace(TOKEN, found.token.encode()))
            assert await reader.readline() == b"HTTP/1.1 200 OK\r\n"
            writer.close()
        receive, respond, faults = Connection.data_received, server.fast_path, []

        def data_received(connection, data):
            found.reads.append(data)
            try:
                receive(connection, data)
            except Exception as error:
                faults.append(error)

        def fast_path(connection, data):
            if is_answered := respond(connection, data):
                found.answered.append(len(found.reads) - 1)
            return is_answered

        async def check(data, pieces=None):
            await found.check(data, pieces)
            if faults:
                raise faults.pop()
            return found.compared

        server.fast_path = fast_path
        with patch.object(Connection, "data_received", data_received):
            yield check
    finally:
        await gate.stop()


@contextmanager
def blocking_check():
    with tempfile.TemporaryDirectory() as folder, asyncio.Runner() as runner:
        context = front(Path(folder))
        check = runner.run(context.__aenter__())
        try:
            yield lambda data: runner.run(check(data))
        finally:
            runner.run(context.__aexit__(None, None, None))

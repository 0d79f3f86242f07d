"""The protocol in front of aiohttp, on both event loops, with and without TLS."""

import asyncio
import random
from pathlib import Path

import pytest

from tests.support.dists import wheel
from tests.support.programs import Authority, eventually

SMALL, MEDIUM, LARGE = (wheel("lib", f"{n}", size=s) for n, s in enumerate((10, 200_000, 9 << 20)))


class Client:
    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer

    def send(self, text):
        self.writer.write(text.encode())

    async def reply(self):
        head = (await self.reader.readuntil(b"\r\n\r\n")).decode().lower().split("\r\n")[:-2]
        headers = dict(line.split(": ", 1) for line in head[1:])
        return int(head[0].split()[1]), await self.reader.readexactly(
            int(headers["content-length"])
        )

    async def get(self, path):
        self.send(request(path))
        return await self.reply()


def request(path, version="1.1", more=""):
    return f"GET {path} HTTP/{version}\r\nHost: gate\r\n{more}\r\n"


@pytest.fixture(params=["plain", "tls", "plain process", "tls process"])
async def connect(request, serve, upstream, tmp_path):
    authority, is_tls, clients = Authority(tmp_path), "tls" in request.param, []
    upstream.add(SMALL, MEDIUM, LARGE)
    top = 'idle_timeout = "2s"\n' + f'tls_cert = "{authority.cert_file}"' * is_tls
    gate = await serve(top=top, process="process" in request.param)

    async def open_one():
        tls = authority.client() if is_tls else None
        clients.append(Client(*await asyncio.open_connection("127.0.0.1", gate.port, ssl=tls)))
        return clients[-1]

    open_one.gate, first = gate, await open_one()
    for dist in (SMALL, MEDIUM, LARGE):
        await first.get(dist.path("pypi"))
    await eventually(lambda: len(list(gate.data.glob("blobs/*/*"))) == 3)
    await asyncio.sleep(0.05)
    for dist in (SMALL, MEDIUM, LARGE) * 2:
        await first.get(dist.path("pypi"))
    yield open_one
    for client in clients:
        client.writer.transport.abort()


async def test_requests_are_answered_in_order_however_they_arrive(connect):
    client, chance = await connect(), random.Random(13)
    cases = [(request(each.path("pypi")), (200, each.data)) for each in (SMALL, MEDIUM, LARGE)]
    cases.append((request("/-/health"), (200, b"alive\n")))
    # Its body is a request, which must never be answered.
    body = request(SMALL.path("pypi"))
    post = f"POST /-/health HTTP/1.1\r\nHost: gate\r\nContent-Length: {len(body)}\r\n\r\n"
    cases.append(((post, body), (405, b"This URL takes GET\n")))
    for _ in range(12):
        batch = chance.choices(cases, [4, 3, 1, 3, 3], k=chance.choice([1, 1, 2, 4]))
        pieces = [p for sent, _ in batch for p in ([sent] if isinstance(sent, str) else sent)]
        if chance.random() < 0.4:
            whole, cut = "".join(pieces), chance.randrange(1, 40)
            pieces = [whole[:cut], whole[cut:]]
        for piece in pieces:
            client.send(piece)
            await asyncio.sleep(0.003)
        assert [await client.reply() for _ in batch] == [expected for _, expected in batch]
    for version, more in (("1.0", ""), ("1.1", "Connection: close\r\n")):
        for dist in (SMALL, MEDIUM, LARGE):
            client = await connect()
            client.send(request(dist.path("pypi"), version, more))
            assert (await client.reply(), await client.reader.read()) == ((200, dist.data), b"")


@pytest.mark.parametrize("connect", ["plain"], indirect=True)
async def test_the_fast_path_takes_a_connection_back_after_a_miss(connect):
    client, site, routed = await connect(), connect.gate.running.site, []
    handle, site.handle = site.handle, lambda asked: routed.append(asked.path) or handle(asked)
    for path in (SMALL.path("pypi"), "/-/health", LARGE.path("pypi"), MEDIUM.path("pypi")):
        assert (await client.get(path))[0] == 200
    assert routed == ["/-/health"]


@pytest.mark.parametrize("connect", ["plain process"], indirect=True)
async def test_only_idle_connections_are_closed_and_no_descriptor_is_left(connect):
    busy, silent, trickling, leaving = [await connect() for _ in range(4)]
    await busy.get("/-/health")
    leaving.send(request(LARGE.path("pypi")))
    await leaving.reader.readexactly(1000)
    leaving.writer.transport.abort()
    trickling.send("GET / HTTP/1.1\r\n")
    while not (
        silent.reader.at_eof() and trickling.writer.is_closing() | trickling.reader.at_eof()
    ):
        trickling.send("A: b\r\n")
        assert await busy.get(SMALL.path("pypi")) == (200, SMALL.data)
        await asyncio.sleep(0.2)
    assert (await busy.get("/-/health"))[0] == 200
    opened = [
        str(each.readlink()) for each in Path(f"/proc/{connect.gate.process.pid}/fd").iterdir()
    ]
    assert [name for name in opened if "blobs" in name] == []


@pytest.mark.parametrize("connect", ["plain process", "tls process"], indirect=True)
async def test_a_stored_file_finishes_through_a_shutdown(connect):
    client = await connect()
    client.send(request(LARGE.path("pypi")))
    await asyncio.sleep(0.1)
    connect.gate.process.terminate()
    await asyncio.sleep(0.2)
    assert await client.reply() == (200, LARGE.data)
    assert await connect.gate.process.wait() == 0


async def test_a_client_that_leaves_before_its_turn_is_no_error(gate, caplog):
    server, handled = gate.running.server, asyncio.Event()
    handle = server.aiohttp.request_handler

    async def after_it_left(request):
        request.transport.close()
        try:
            return await handle(request)
        finally:
            handled.set()

    server.aiohttp.request_handler = after_it_left
    reader, writer = await asyncio.open_connection("127.0.0.1", gate.port)
    writer.write(b"GET /-/health HTTP/1.1\r\nHost: a\r\n\r\n")
    await handled.wait()
    assert await reader.read() == b""
    writer.close()
    assert not [record for record in caplog.records if record.exc_info]

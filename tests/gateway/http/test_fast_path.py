"""A prepared response is the one that the router would have given."""

import asyncio
import random

from tests.support.dists import wheel
from tests.support.upstream import JSON
from wheelgate.gateway.http.responses import HITS_TO_PROMOTE

LINES = {
    "Accept": [JSON, "text/html", "text/html;q=0.1", "*/*", f"{JSON};q=0.5", ""],
    "Accept-Encoding": ["gzip", "identity", "gzip;q=0", "deflate"],
    "If-None-Match": ['"other"', "*"],
    "Range": ["bytes=0-9"],
}


async def exchange(gate, path, lines):
    """All but the date and the id."""
    reader, writer = await asyncio.open_connection("127.0.0.1", gate.port)
    writer.write("\r\n".join([f"GET {path} HTTP/1.1", "Host: gate", *lines, "", ""]).encode())
    status, *fields = (await reader.readuntil(b"\r\n\r\n")).decode().lower().split("\r\n")[:-2]
    headers = dict(field.split(": ", 1) for field in fields)
    body = await reader.readexactly(int(headers.get("content-length", 0)))
    writer.close()
    return (
        status,
        {k: v for k, v in headers.items() if k not in ("date", "server", "x-request-id")},
        body,
    )


async def test_the_prepared_path_and_the_router_agree(gate, upstream):
    dist, chance = wheel("lib"), random.Random(12)
    upstream.add(dist)
    for _ in range(300):
        path = chance.choice(["/pypi/simple/lib/", dist.path("pypi")])
        lines = [
            f"{name}: {chance.choice(values)}"
            for name, values in LINES.items()
            for _ in range(chance.choice([0, 1, 1, 2] if "Accept" in name else [0, 0, 0, 0, 1]))
        ]
        # A query is part of what selects a prepared response, so a new one reaches the router.
        routed = await exchange(gate, f"{path}?{chance.random()}", lines)
        assert (lines, await exchange(gate, path, lines)) == (lines, routed)


async def test_a_small_file_is_held_in_memory_only_once_it_is_popular(gate):
    await gate.publish(dist := wheel("demo"))

    def held():
        (pool, key, _), *_ = gate.running.site.responses.requests.values()
        return dist.data in pool[key].wire

    for expected, requests in ((False, 3), (True, HITS_TO_PROMOTE)):
        for _ in range(requests):
            assert (await gate.get(dist.path("local"))).body == dist.data
        assert held() == expected

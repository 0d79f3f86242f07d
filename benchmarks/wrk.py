"""Load from wrk, on addresses whose answers have been checked."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from benchmarks.client import Answer, Headers
from benchmarks.errors import require
from benchmarks.paths import HERE
from benchmarks.processes import run

CONNECTIONS = 32


@dataclass(frozen=True)
class Load:
    requests: int
    size: int
    seconds: float
    p99_ms: float
    bad_status: int
    socket_errors: int

    @property
    def rate(self) -> float:
        return self.requests / self.seconds


async def repeat(
    checked: Sequence[Answer],
    headers: Headers,
    seconds: int,
    connections: int = CONNECTIONS,
    order: Literal["in-turn", "random", "once"] = "in-turn",
) -> Load:
    """Ask for the same things again. Any error fails the whole round."""
    urls = [urlsplit(answer.url) for answer in checked]
    require(all(url.hostname == "127.0.0.1" for url in urls), "A link leads away from loopback")
    output = await run(
        *("wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "60s"),
        *(word for name, value in headers.items() for word in ("-H", f"{name}: {value}")),
        *("-s", HERE / "rotate.lua", f"{urls[0].scheme}://{urls[0].netloc}", "--", order),
        *(url.path for url in urls),
        timeout=seconds + 60,
    )
    load = Load(**json.loads(output.splitlines()[-1]))
    require(
        not load.bad_status and not load.socket_errors,
        f"{load.bad_status} error statuses and {load.socket_errors} socket errors "
        f"in {load.requests} requests",
    )
    require(load.requests, f"No answer in {seconds} s")
    # wrk takes a 3xx for success, and reading each status in Lua would make it the bottleneck.
    smallest = min(len(answer.wire) for answer in checked)
    require(load.size >= load.requests * smallest, "The answers were shorter than those checked")
    return load

"""What both soaks share: the clients, the faulty upstream, and the checks on each answer."""

import asyncio
import itertools
import logging
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import aiohttp

from tests.support.dists import wheel
from tests.support.upstream import JSON, Upstream, reply, sending
from wheelgate.gateway.server.runtime import configure_runtime

PUBLIC = [wheel(f"lib{n}", size=n * n * 600) for n in range(50)]
CACHE = 'max_cache_size = "20MB"\nmemory_cache = "8MB"\nmin_free_disk = "0"\nlog_level = "error"\n'
BROKEN = (aiohttp.ClientError, RuntimeError, TimeoutError)
"""What a request to a dead server raises. The RuntimeError is for a closed session."""


class Usage(NamedTuple):
    """What a process holds."""

    mebibytes: int
    files: int
    sockets: int


def usage(gate):
    process, opened = Path(f"/proc/{gate.process.pid}"), []
    for descriptor in (process / "fd").iterdir():
        with suppress(OSError):
            opened.append(str(descriptor.readlink()).startswith("socket"))
    pages = int((process / "statm").read_text().split()[1])
    return Usage(pages // 256, opened.count(False), opened.count(True))


class Load:
    """Clients that install and upload through any of `gates`, and the faults that they saw."""

    def __init__(self, seed):
        self.gates, self.upstream = [], Upstream()
        self.chance = random.Random(seed)
        self.counts, self.faults = Counter(), []
        self.acknowledged, self.serials = [], Counter()
        self.numbers = itertools.count()
        self.acts = {self.install: 85, self.upload: 15}
        self.started = time.monotonic()

    async def start_upstream(self):
        await self.upstream.start()
        self.upstream.requests = type("Unrecorded", (list,), {"append": lambda *_: None})()
        self.upstream.add(*PUBLIC, serial=10)
        self.upstream.always = self.misbehave

    async def misbehave(self, request):
        fault = self.chance.choice(["stall", "truncate", "corrupt", "stale", "error", *[None] * 10])
        data = self.upstream.blobs.get(request.path)
        if fault == "stall":
            await asyncio.sleep(3)
        elif fault == "error":
            return await reply(status=503)(request)
        elif data and fault in ("truncate", "corrupt"):
            step = (
                sending(data, upto=len(data) // 2)
                if fault == "truncate"
                else sending(b"?" + data[1:])
            )
            with suppress(ConnectionError):
                return await step(request)
        elif not data and (project := request.path.split("/")[2]) in self.upstream.serials:
            self.upstream.serials[project] += 1
            response = self.upstream.usual(request)
            if fault == "stale":
                response.headers["X-PyPI-Last-Serial"] = "1"
            return response
        return None

    def require(self, condition, fault):
        if not condition:
            self.faults.append(fault)

    def credential(self, gate):
        return gate.admin

    def must_have(self, gate, dist):
        """Whether the server has had the time to learn of an acknowledged upload."""
        return True

    def acknowledge(self, gate, dist):
        self.acknowledged.append(dist)

    async def install(self, gate):
        is_public = not self.acknowledged or self.chance.random() < 0.7
        dist = self.chance.choice(PUBLIC if is_public else self.acknowledged)
        floor, token = self.serials[gate, dist.project], self.credential(gate)
        is_due = is_public or self.must_have(gate, dist)
        allowed = (200, 502, 503, 507) if is_due else (200, 404, 502, 503, 507)
        page = await gate.simple(dist.project, "pypi" if is_public else "main", token=token)
        self.require(page.status in allowed, f"page: {page.status} {page.reason}")
        if page.status == 200 and page.headers["Content-Type"] == JSON:
            serial = int(page.headers.get("X-PyPI-Last-Serial", 0))
            self.serials[gate, dist.project] = max(self.serials[gate, dist.project], serial)
            self.require(serial >= floor, f"the serial of {dist.project} fell")
            self.require(dist.filename in page.text or not is_due, f"{dist.filename} is not listed")
        for suffix, expected in ((".metadata", dist.metadata), ("", dist.data)):
            got = await gate.get(dist.path("main") + suffix, token=token)
            self.require(
                got.status != 200 or got.body == expected, f"wrong bytes for {dist.filename}"
            )
            self.require(got.status in allowed, f"file: {got.status} {got.reason}")
        return "installs" if got.status == 200 else "refusals"

    async def upload(self, gate):
        number = next(self.numbers)
        dist = wheel(f"own{number % 200}", f"{number}.0", size=number % 20_000)
        got = await gate.upload(dist, token=self.credential(gate))
        self.require(got.status in (200, 503, 507), f"upload: {got.status} {got.reason}")
        if got.status == 200:
            self.acknowledge(gate, dist)
        return {200: "uploads", 507: "uploads refused for a full disk"}.get(got.status, "refusals")

    async def client(self):
        while True:
            await asyncio.sleep(self.chance.uniform(0, 2))
            [act] = self.chance.choices(list(self.acts), self.acts.values())
            try:
                outcome = await act(self.chance.choice(self.gates))
            except BROKEN:
                outcome = "broken connections"
            self.counts[outcome] += 1

    async def stay_flat(self, gates, seconds, max_sockets):
        samples, third = {gate: [] for gate in gates}, seconds // 3
        for _ in range(seconds):
            await asyncio.sleep(1)
            for gate, series in samples.items():
                series.append(usage(gate))
                # Clients keep idle connections, so these follow the busiest moment so far.
                self.require(series[-1].sockets <= max_sockets, "more sockets than clients need")
        for gate, taken in samples.items():
            for column, name in enumerate(("RSS in MiB", "open files")):
                series, name = [each[column] for each in taken], f"{gate.folder.name}'s {name}"
                middle, last = median(series[third:-third]), median(series[-third:])
                print(f"{name}: {middle:g} in the middle third of the calm, {last:g} in the last")
                self.require(last <= middle + 10, f"{name} grew")

    async def require_uploads(self, gate, dists, index="local"):
        for dist in dists:
            got = await gate.get(dist.path(index))
            self.require(got.body == dist.data, f"{gate.folder.name} lost {dist.filename}")

    async def require_clean_check(self, gate):
        checked = await gate.command("check", check=False)
        print(checked.out + checked.err, end="")
        self.require(checked.code == 0, f"wheelgate check failed on {gate.folder.name}")

    def report(self):
        counts = ", ".join(f"{n:,} {name}" for name, n in sorted(self.counts.items()))
        print(f"{time.monotonic() - self.started:.0f} s: {counts}")
        commonest = Counter(self.faults).most_common(20)
        print("\n".join(f"FAULT ({n}): {fault}" for fault, n in commonest) or "No faults")

    def main(self):
        """Calls `run` with a folder, and exits with 1 if anything was wrong."""
        configure_runtime()
        signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # To clean up.
        logging.disable()  # The upstream would report every connection that a kill breaks.
        with tempfile.TemporaryDirectory() as name:
            try:
                asyncio.run(self.run(Path(name)))
            except BaseException as error:
                self.faults.append(f"the soak did not finish: {error!r}")
                raise
            finally:
                self.report()
        sys.exit(bool(self.faults))

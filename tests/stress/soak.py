"""`make soak`: many clients, a faulty upstream, a hundred kills and a disk that fills.

It runs in a mount namespace of its own, where it can make a small disk.
"""

import asyncio
import itertools
import logging
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from statistics import median

import aiohttp

from tests.support.dists import wheel
from tests.support.gateway import Gateway, standard
from tests.support.upstream import JSON, Upstream, reply, sending
from wheelgate.gateway.server.runtime import configure_runtime

CLIENTS, KILLS, CALM_SECONDS, DEADLINE = 500, 100, 60, 590
SETTINGS = 'max_cache_size = "20MB"\nmemory_cache = "8MB"\nmin_free_disk = "0"\nlog_level = "error"'
PUBLIC = [wheel(f"lib{n}", size=n * n * 600) for n in range(50)]


class Soak:
    def __init__(self, gate, upstream):
        self.gate, self.upstream = gate, upstream
        self.chance = random.Random(1)
        self.counts, self.faults = Counter(), []
        self.acknowledged, self.serials = [], Counter()
        self.numbers = itertools.count()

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

    async def install(self):
        is_public = not self.acknowledged or self.chance.random() < 0.7
        dist = self.chance.choice(PUBLIC if is_public else self.acknowledged)
        floor = self.serials[dist.project]
        page = await self.gate.simple(dist.project, "pypi" if is_public else "main")
        if page.status == 200 and page.headers["Content-Type"] == JSON:
            serial = int(page.headers.get("X-PyPI-Last-Serial", 0))
            self.serials[dist.project] = max(self.serials[dist.project], serial)
            self.require(serial >= floor, f"the serial of {dist.project} fell")
            self.require(dist.filename in page.text, f"{dist.filename} is not listed")
        for suffix, expected in ((".metadata", dist.metadata), ("", dist.data)):
            got = await self.gate.get(dist.path("main") + suffix)
            self.require(
                got.status != 200 or got.body == expected, f"wrong bytes for {dist.filename}"
            )
            self.require(got.status in (200, 502, 503, 507), f"{got.status} {got.reason}")
        return "installs" if got.status == 200 else "refusals"

    async def upload(self):
        number = next(self.numbers)
        dist = wheel(f"own{number % 200}", f"{number}.0", size=number % 20_000)
        got = await self.gate.upload(dist)
        self.require(got.status in (200, 503, 507), f"upload: {got.status} {got.reason}")
        if got.status == 200:
            self.acknowledged.append(dist)
        return {200: "uploads", 507: "uploads refused for a full disk"}.get(got.status, "refusals")

    def require(self, condition, fault):
        if not condition:
            self.faults.append(fault)

    async def client(self):
        while True:
            await asyncio.sleep(self.chance.uniform(0, 2))
            try:
                self.counts[
                    await (self.upload() if self.chance.random() < 0.15 else self.install())
                ] += 1
            except (
                aiohttp.ClientError,
                RuntimeError,
                TimeoutError,
            ):  # The last is a closed session.
                self.counts["broken connections"] += 1

    async def kill_and_fill(self, ballast):
        for kill in range(KILLS):
            await asyncio.sleep(self.chance.uniform(0.3, 1.5))
            if kill % 10 == 5:
                for _ in range(60):  # Again and again, to take what eviction frees.
                    with suppress(OSError), ballast.open("ab", buffering=0) as file:
                        while file.write(bytes(2**20)):
                            pass
                    await asyncio.sleep(0.05)
            await self.gate.kill()
            await self.gate.start()
            ballast.unlink(missing_ok=True)
            self.counts["kills"] += 1

    async def stay_flat(self):
        samples, process = [], Path(f"/proc/{self.gate.process.pid}")
        for _ in range(CALM_SECONDS):
            await asyncio.sleep(1)
            pages = int((process / "statm").read_text().split()[1])
            opened = []
            for descriptor in (process / "fd").iterdir():
                with suppress(OSError):
                    opened.append(str(descriptor.readlink()).startswith("socket"))
            samples.append((pages // 256, opened.count(False)))
            # Clients keep idle connections, so these follow the busiest moment so far.
            self.require(opened.count(True) <= CLIENTS + 200, "more sockets than clients need")
        third = CALM_SECONDS // 3
        for name, series in zip(
            ("RSS in MiB", "open files"), zip(*samples, strict=True), strict=True
        ):
            middle, last = median(series[third:-third]), median(series[-third:])
            print(f"{name}: {middle:g} in the middle third of the calm, {last:g} in the last")
            self.require(last <= middle + 10, f"{name} grew")

    async def audit(self):
        for dist in self.acknowledged:
            self.require(
                (await self.gate.get(dist.path("local"))).body == dist.data, f"lost {dist.filename}"
            )
        checked = await self.gate.command("check", check=False)
        print(checked.out + checked.err, end="")
        self.require(checked.code == 0, "wheelgate check failed")


async def main(folder):
    disk = folder / "wheelgate-data"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400m", "tmpfs", disk], check=True)
    upstream = await Upstream().start()
    upstream.requests = type("Unrecorded", (list,), {"append": lambda *_: None})()
    upstream.add(*PUBLIC, serial=10)
    gate = Gateway(
        folder,
        standard(upstream.url, top=SETTINGS, pypi='ttl = "1s"\ntimeout = "2s"'),
        process=True,
    )
    soak, started = Soak(gate, upstream), time.monotonic()
    try:
        async with asyncio.timeout(DEADLINE):
            await gate.start()
            upstream.always = soak.misbehave
            clients = [asyncio.create_task(soak.client()) for _ in range(CLIENTS)]
            await soak.kill_and_fill(disk / "ballast")
            await soak.stay_flat()
            soak.require(not any(client.done() for client in clients), "a client died")
            for client in clients:
                client.cancel()
            soak.require(soak.counts["uploads refused for a full disk"], "the disk never filled")
            await soak.audit()
    finally:
        await gate.stop()
        await upstream.stop()
        subprocess.run(["umount", disk], check=False)
    print(
        f"{time.monotonic() - started:.0f} s:",
        ", ".join(f"{n:,} {k}" for k, n in sorted(soak.counts.items())),
    )
    print(
        "\n".join(f"FAULT ({n}): {fault}" for fault, n in Counter(soak.faults).most_common(20))
        or "No faults"
    )
    return bool(soak.faults)


if __name__ == "__main__":
    configure_runtime()
    logging.disable()  # The upstream would report every connection that a kill breaks.
    with tempfile.TemporaryDirectory() as name:
        sys.exit(asyncio.run(main(Path(name))))

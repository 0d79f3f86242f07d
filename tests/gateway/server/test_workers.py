import asyncio
import os
import signal
from pathlib import Path

import pytest

from tests.gateway.routes.test_pep381 import rows
from tests.support.dists import wheel
from tests.support.programs import eventually
from tests.support.upstream import sending

APART = {"Connection": "close"}
"""A new connection each time, so that requests land on both workers."""


def workers(gate):
    tasks = Path(f"/proc/{gate.process.pid}/task")
    return [int(pid) for task in tasks.glob("*/children") for pid in task.read_text().split()]


def is_running(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and ") Z " not in status.read_text()


async def statuses(gate, path, **options):
    return {(await gate.get(path, headers=APART, **options)).status for _ in range(16)}


@pytest.fixture
async def gate(serve):
    return await serve(top="workers = 2", pypi='ttl = "0s"', process=True)


async def test_every_worker_shows_a_change_at_once_and_counts_add_up(gate):
    token, acme = await gate.token("read:local:*", name="reader"), wheel("acme")
    assert await statuses(gate, acme.path("local"), token=token) == {404}
    await gate.publish(acme)
    assert await statuses(gate, acme.path("local"), token=token) == {200}
    await gate.request("DELETE", "/-/api/tokens/reader")
    assert await statuses(gate, acme.path("local"), token=token) == {401}

    async def adds_up():
        return (
            'requests_total{kind="files",status="200"} 16.0' in (await gate.get("/-/metrics")).text
        )

    await eventually(adds_up)
    await gate.restart()

    assert [row[3] for row in await rows(gate)] == ["16"]


async def test_workers_share_one_fill_and_one_serial_floor(gate, upstream):
    big, rest = wheel("lib", size=1_000_000), asyncio.Event()
    upstream.add(big, serial=50)
    upstream.script(upstream.path(big), sending(big.data, upto=5000, gate=rest))
    responses = await asyncio.gather(*(gate.open("GET", big.path("main")) for _ in range(16)))
    rest.set()
    assert {await response.read() for response in responses} == {big.data}
    assert upstream.count(upstream.path(big)) == 1

    async def flap(request):
        upstream.serials["lib"] = 50 + len(upstream.requests) * (len(upstream.requests) % 3 == 0)

    async def watch():
        seen = [
            int((await gate.simple("lib", "pypi", headers=APART)).headers["X-PyPI-Last-Serial"])
            for _ in range(15)
        ]
        assert seen == sorted(seen)
        return seen[-1]

    upstream.always = flap
    assert min(await asyncio.gather(*(watch() for _ in range(4)))) > 50


@pytest.mark.skipif(not Path("/proc").is_dir(), reason="finds the workers through /proc")
async def test_the_parent_replaces_reloads_and_takes_its_workers_with_it(gate):
    assert "already in use" in (await gate.command("serve", "--port", gate.port, check=False)).err
    first = workers(gate)
    os.kill(first[0], signal.SIGKILL)
    await eventually(lambda: "starting another" in gate.log)
    gate.file.write_text(gate.file.read_text() + "[index.extra]\nhosted = true")
    gate.process.send_signal(signal.SIGHUP)

    async def all_have_it():
        return await statuses(gate, "/extra/simple/") == {200}

    await eventually(all_have_it, 60)
    now = workers(gate)
    assert (len(now), first[0] in now, first[1] in now) == (2, False, True)
    await gate.kill()
    await eventually(lambda: not any(map(is_running, now)))

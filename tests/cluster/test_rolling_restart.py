"""Restarting three nodes in turn, behind a load balancer that reads /-/ready."""

import asyncio
from collections import Counter

import aiohttp
import pytest

from tests.support import services
from tests.support.dists import wheel
from tests.support.gateway import Gateway
from tests.support.programs import Service, eventually, free_port, install

pytestmark = pytest.mark.services
LIB, ACME = wheel("lib", size=400_000), wheel("acme", requires=["lib"], size=400_000)


def haproxy(folder, port, nodes):
    """It never retries, so a request that a node drops is one that a client loses."""
    servers = "".join(
        f"  server n{node.port} 127.0.0.1:{node.port} check inter 200ms fall 1 rise 1\n"
        for node in nodes
    )
    (folder / "haproxy.cfg").write_text(
        f"listen nodes\n  bind 127.0.0.1:{port}\n  mode http\n  retries 0\n  balance roundrobin\n"
        "  timeout connect 30s\n  timeout client 60s\n  timeout server 60s\n  timeout check 30s\n"
        f"  option httpchk GET /-/ready\n{servers}"
    )
    return Service(port, "/usr/sbin/haproxy", "-db", "-f", "haproxy.cfg", cwd=folder)


async def test_restarting_each_node_fails_no_request(
    serve, postgres, s3, redis, upstream, tmp_path
):
    top = f'database = "{postgres.new_database()}"\n{s3.settings()}redis = "{redis.url}"\n'
    top += 'drain_delay = "2s"\naccess_log = true\n'
    nodes = await asyncio.gather(
        *(serve(top=top, process=True, env=services.S3_ENVIRONMENT) for _ in range(3))
    )
    upstream.add(LIB)
    await nodes[0].publish(ACME)
    front = Gateway(tmp_path / "front", "")
    front.port, front.admin = free_port(), nodes[0].admin
    done, is_over = Counter(), asyncio.Event()

    async def installs():
        while not is_over.is_set():
            got = await install(
                "uv", front.index_url(), "acme", cwd=tmp_path, env={"UV_HTTP_RETRIES": "0"}
            )
            assert got == {"acme": "1.0", "lib": "1.0"}
            done["installs"] += 1

    async def downloads():
        while not is_over.is_set():
            assert (await front.get(ACME.path("main"))).body == ACME.data
            done["downloads"] += 1
            await asyncio.sleep(0.01)

    async def uploads():
        while not is_over.is_set():
            await front.publish(wheel("steady", f"{done['uploads']}.0"))
            done["uploads"] += 1
            await asyncio.sleep(0.1)

    async def restarts():
        for node in nodes:
            installed = done["installs"]
            await node.restart()
            await eventually(lambda: "GET /main/" in node.log and done["installs"] > installed, 60)  # noqa: B023
        is_over.set()

    async with aiohttp.ClientSession() as front.session:
        with haproxy(tmp_path, front.port, nodes):
            async with asyncio.TaskGroup() as group:
                for work in (installs, downloads, uploads, restarts):
                    group.create_task(work())
            assert len(await front.versions("steady")) == done["uploads"]
    assert min(done.values()) >= 3

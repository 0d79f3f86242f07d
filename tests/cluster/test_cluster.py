"""Several nodes on real PostgreSQL, S3 and Redis."""

import asyncio
import xmlrpc.client
from contextlib import contextmanager

import aiohttp
import pytest

from tests.support import services
from tests.support.dists import wheel
from tests.support.gateway import Gateway
from tests.support.programs import eventually, free_port, install

pytestmark = pytest.mark.services
LIB, ACME = wheel("lib", size=400_000), wheel("acme", requires=["lib"], size=400_000)


@pytest.fixture
def shared(postgres, s3, redis):
    return f'database = "{postgres.new_database()}"\n{s3.settings()}redis = "{redis.url}"\n'


@pytest.fixture
def node(serve, shared):
    async def start(top="", **lines):
        return await serve(top=shared + top, process=True, env=services.S3_ENVIRONMENT, **lines)

    return start


@contextmanager
def stopped(service):
    service.stop()
    try:
        yield
    finally:
        service.start()


async def until_status(status, request):
    async def has_it():
        return (await request()).status == status

    await eventually(has_it, 60)


async def test_three_nodes_behind_nginx_lose_nothing_when_one_is_killed(node, upstream, tmp_path):
    nodes = await asyncio.gather(*(node() for _ in range(3)))
    upstream.add(LIB)
    await nodes[0].publish(ACME)
    front = Gateway(tmp_path / "front", "")
    front.port, front.admin = free_port(), nodes[0].admin
    pool = "".join(f"server 127.0.0.1:{each.port};" for each in nodes)
    proxy = f"listen 127.0.0.1:{front.port}; location / {{ proxy_pass http://nodes; }}"
    acknowledged, tailed = [], []

    async def upload(client):
        for number in range(25):
            if (client, number) == (0, 8):
                await nodes[1].kill()
            dist = wheel(f"p{client}", f"{number}.0")
            if (await front.upload(dist)).status == 200:
                acknowledged.append(dist)

    async def tail():
        try:
            tailed.extend(await front.rpc("changelog_since_serial", tailed[-1][4] if tailed else 0))
        except (AssertionError, aiohttp.ClientError):
            await asyncio.sleep(0)  # That call was on the node that died.

    async def installs():
        for _ in range(4):
            assert await install("uv", front.index_url(), "acme", cwd=tmp_path) == {
                "acme": "1.0",
                "lib": "1.0",
            }

    async with aiohttp.ClientSession() as front.session:
        with services.nginx(tmp_path, front.port, proxy, f"upstream nodes {{ {pool} }}"):
            work = asyncio.gather(installs(), *map(upload, range(4)))
            while not work.done():
                await tail()
            await work
            await tail()
    assert len(acknowledged) >= 96
    assert [row[4] for row in tailed] == list(
        range(1, await nodes[0].rpc("changelog_last_serial") + 1)
    )
    assert {f"add file {dist.filename}" for dist in acknowledged} <= {row[3] for row in tailed}
    for dist in acknowledged:
        assert (await nodes[2].get(dist.path("main"))).body == dist.data


async def test_a_change_reaches_another_node_by_notification(serve, shared, monkeypatch):
    monkeypatch.setattr("wheelgate.gateway.server.jobs.POLL_INTERVAL", 3600)
    one, two = await serve(top=shared), await serve(top=shared)
    token = await one.token("read:local:*", name="reader")
    await one.publish(ACME)
    await until_status(200, lambda: two.simple("acme", token=token))
    await one.request("DELETE", "/-/api/tokens/reader")
    await until_status(401, lambda: two.simple("acme", token=token))


async def test_a_flapping_cdn_never_lowers_the_stored_serial(node, postgres, shared, upstream):
    import psycopg

    nodes = await asyncio.gather(node(pypi='ttl = "0s"'), node(pypi='ttl = "0s"'))
    upstream.add(LIB, serial=1)
    await nodes[0].simple("lib")

    async def flap(request):
        serial = len(upstream.requests)
        upstream.serials["lib"] = [serial, serial // 2, None][serial % 3]
        response = upstream.usual(request)
        await asyncio.sleep(serial % 5 / 100)
        return response

    async def ask(gate):
        assert {(await gate.simple("lib")).status for _ in range(30)} == {200}

    upstream.always, stored = flap, []
    asking = asyncio.gather(*map(ask, nodes))
    with psycopg.connect(shared.split('"')[1], autocommit=True) as db:
        while not asking.done():
            stored += db.execute("SELECT serial FROM page_heads").fetchone()
            await asyncio.sleep(0.002)
    await asking
    assert stored == sorted(stored)
    assert len(set(stored)) > 3


async def test_without_postgres(serve, shared, postgres, upstream, monkeypatch):
    monkeypatch.setattr("wheelgate.auth.authenticator.TRUSTED_FOR", 4)
    gate = await serve(top=shared, pypi='ttl = "1s"')
    upstream.add(LIB)
    await gate.publish(ACME)
    responses = ["/pypi/simple/lib/", LIB.path("pypi"), LIB.path("pypi") + ".metadata"]
    for _ in range(2):
        assert all([await gate.is_ok(path) for path in (*responses, "/local/simple/acme/")])
        await eventually(lambda: not list(gate.data.glob("tmp/*")))
    with stopped(postgres):
        assert (await gate.upload(wheel("new"))).status == 503
        await until_status(503, lambda: gate.get("/-/ready"))
        await until_status(503, lambda: gate.get("/local/simple/acme/"))
        assert all(
            [await gate.is_ok(path) and await gate.is_ok(path, token=None) for path in responses]
        )
        with pytest.raises(xmlrpc.client.Fault, match="-32403"):
            await gate.rpc("changelog_since_serial", 0)
    await until_status(200, lambda: gate.get("/-/ready"))
    await gate.publish(wheel("new"))
    assert await gate.rpc("changelog_last_serial") == 2


async def test_without_s3(node, s3, upstream):
    one, two = await asyncio.gather(node(), node())
    upstream.add(LIB)
    await one.publish(ACME)
    with stopped(s3):
        assert (await one.get(ACME.path("main"))).body == ACME.data
        assert (await two.get(LIB.path("main"))).body == LIB.data
        assert (await two.get(ACME.path("main"))).status == 503
        assert (await one.upload(wheel("new"))).status == 503
        assert await one.rpc("changelog_last_serial") == 1
    await until_status(200, lambda: one.upload(wheel("new")))
    await until_status(200, lambda: two.get(ACME.path("main")))


async def test_redis_shares_marks_and_limits_and_can_be_lost(node, redis, upstream):
    one, two = await asyncio.gather(*(node('[rate_limit]\nuploads = "2/hour"') for _ in "12"))
    upstream.add(LIB)

    async def shares_a_miss():
        name = f"absent{len(upstream.requests)}"
        assert [(await gate.simple(name)).status for gate in (one, two)] == [404, 404]
        return len(upstream.asked(f"/{name}/")) == 1

    await eventually(shares_a_miss)
    assert [(await gate.upload(ACME, token=one.admin)).status for gate in (one, two, two)] == [
        200,
        200,
        429,
    ]
    with stopped(redis):
        assert not await shares_a_miss()
        assert await two.versions("lib") == ["1.0"]
        await one.publish(wheel("new"))
    await eventually(shares_a_miss, 30)


async def test_the_disk_tier_is_bounded_and_redirects_are_signed(node, tmp_path):
    plain, redirecting = await asyncio.gather(
        node('blob_cache_size = "2MB"'), node("blob_redirects = true")
    )
    dists = [wheel("big", f"{n}.0", size=400_000) for n in range(12)]
    await redirecting.publish(*dists)
    for dist in dists:
        assert (await plain.get(dist.path("main"))).body == dist.data
        assert 0 < sum(path.stat().st_size for path in plain.data.glob("hot/*/*")) <= 2_000_000
    assert "X-Amz-Signature" in (await redirecting.get(dists[0].path("main"))).headers["Location"]
    for tool in ("pip", "uv"):
        assert await install(tool, redirecting.index_url(), "big", cwd=tmp_path) == {"big": "11.0"}


async def test_a_backup_moves_one_machine_into_a_cluster(gate, serve, shared, upstream, tmp_path):
    upstream.add(LIB)
    await gate.publish(ACME)
    await install("uv", gate.index_url(), "acme", cwd=tmp_path)
    await gate.stop()
    await gate.command("backup", "create", tmp_path / "backup")
    moved = Gateway(tmp_path / "moved", shared + gate.file.read_text(), env=services.S3_ENVIRONMENT)
    await moved.command("backup", "restore", tmp_path / "backup")
    await moved.command("check")
    await upstream.stop()
    url = (await serve(top=shared)).index_url(token=gate.admin)
    assert await install("pip", url, "acme", cwd=tmp_path) == {"acme": "1.0", "lib": "1.0"}

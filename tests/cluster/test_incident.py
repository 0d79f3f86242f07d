"""The day that a malicious release gets in, on two PostgreSQL nodes and a follower."""

import json
import time

import pytest
from aiohttp import web

from tests.gateway.web.visitor import through_sso
from tests.support.dists import wheel
from tests.support.programs import BIN, eventually, install, run
from wheelgate.core.times import iso

pytestmark = pytest.mark.services
GOOD, BAD, FIX = (wheel("lib", version) for version in ("1.0", "2.0", "2.1"))


def advisory(name, project):
    affected = {"package": {"ecosystem": "PyPI", "name": project}, "versions": ["2.0"]}
    return json.dumps({"id": name, "affected": [affected]})


async def test_the_day(serve, postgres, upstream, issuer, aiohttp_server, tmp_path):
    exposures = []

    async def receive(request):
        exposures.append(await request.json())
        return web.Response()

    app = web.Application()
    app.router.add_post("/", receive)
    receiver, osv, lines = await aiohttp_server(app), tmp_path / "osv", issuer.settings()
    osv.mkdir()
    (osv / "other.json").write_text(advisory("PYSEC-1", "other"))
    lines["top"] += f'database = "{postgres.new_database()}"\nblobs = "{tmp_path / "blobs"}"'
    lines["more"] += f"""
        [index.team]
        layers = ["local", "pypi"]
        [webhook.security]
        url = "{receiver.make_url("/")}"
        secret = "whsec_{"A" * 32}"
        events = ["exposure"]
    """
    policy = f'policy = {{ min_age = "2d", advisories = "{osv}", advisories_refresh = "1s" }}'
    first, second = [await serve(pypi=policy, process=True, **lines) for _ in range(2)]
    upstream.add(GOOD, BAD)
    upstream.add(FIX, upload_time=iso(time.time()))
    following = f'follow = "{second.index_url()}"\nprojects = ["lib"]\ninterval = "1s"'
    follower = await serve(f"[index.main]\n{following}")

    async def pip(gate, index="main", token=...):
        return (await install("pip", gate.index_url(index, token), "lib", cwd=tmp_path))["lib"]

    issuer.people["dev"] = ["engineering"]
    visitor, page = await through_sso(first, issuer, "dev", second, "-/tokens")
    personal = (await visitor.submit(page, "/tokens", name="laptop")).texts(".copyable pre")[0]
    shared, careful = [await first.token("read:main:*", name=n) for n in ("builds", "careful")]
    for gate, token in ((first, personal), (second, issuer.sign()), (first, shared)):
        assert await pip(gate, token=token) == "2.0"
    assert await first.is_ok(GOOD.path("main"), token=careful)
    assert await first.is_ok(f"{BAD.path('main')}.metadata", token=careful)
    await eventually(lambda: follower.is_ok(BAD.path("main")))
    took_it = {"dev", "acme/app", "builds", "gate1-1"}  # The last is the follower's token.

    async def all_are_recorded():
        return took_it == names_in(
            json.loads((await first.command("who", "lib", "2.0", "--json")).out)
        )

    await eventually(all_are_recorded)
    (osv / "lib.json").write_text(advisory("PYSEC-2", "lib"))
    await eventually(lambda: exposures, 40)
    assert (names_in(exposures), "PYSEC-2" in str(exposures)) == (took_it, True)

    await first.command("block", "lib==2.0", "--reason", "Steals tokens")

    async def is_gone_everywhere():
        return not any([await g.is_ok(BAD.path("main")) for g in (first, second, follower)])

    await eventually(is_gone_everywhere)
    for gate in (first, second, follower):
        pinned = ["download", "--no-cache-dir", "--index-url", gate.index_url(), "lib==2.0"]
        assert (await run(BIN / "pip", *pinned, cwd=tmp_path, check=False)).code == 1
    assert await pip(second, "team") == "1.0"

    await first.command("waive", "team", "lib==2.1", "--for", "10s", "--reason", "The fix")
    assert [await pip(second, "team"), await pip(second)] == ["2.1", "1.0"]

    async def has_ended():
        return await second.versions("lib", "team") == ["1.0"]

    await eventually(has_ended)


def names_in(value):
    """Of everyone who is listed with an address, at any depth."""
    if isinstance(value, dict):
        return {value["name"]} if "address" in value else names_in(list(value.values()))
    return set().union(*map(names_in, value)) if isinstance(value, list) else set()

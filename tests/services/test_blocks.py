"""Blocks and waivers."""

import asyncio
import json

import pytest

from tests.gateway.web.visitor import signed_in
from tests.support.dists import wheel
from tests.support.programs import BIN, eventually, run

OLD, BAD, ACME = wheel("lib", "1.0"), wheel("lib", "2.0"), wheel("acme")
TEAM = '[index.team]\nlayers = ["local", "pypi"]\n[index.outer]\nlayers = ["team"]'


async def call(gate, verb, token=..., **body):
    return await gate.request("POST", f"/-/api/{verb}", json=body, token=token)


@pytest.mark.parametrize("rule", ["LIB >= 2", "l*>=2", f"sha256:{BAD.sha256.upper()}"])
async def test_a_block_holds_on_every_route_and_over_a_restart(gate, upstream, rule):
    upstream.add(OLD, BAD)
    paths = [BAD.path("main"), BAD.path("pypi"), f"{BAD.path('main')}.metadata", upstream.path(BAD)]

    async def state():
        statuses = {(await gate.get(path)).status for path in paths}
        releases = (await gate.get("/pypi/pypi/lib/json")).json()["releases"]
        return statuses, await gate.versions("lib"), sorted(releases)

    assert await state() == await state() == ({200}, ["1.0", "2.0"], ["1.0", "2.0"])
    await gate.restart()
    assert (await call(gate, "block", rule=rule, reason="Steals tokens")).status == 200
    assert await state() == ({403}, ["1.0"], ["1.0"])
    await gate.restart()
    assert await state() == ({403}, ["1.0"], ["1.0"])
    assert (await call(gate, "unblock", rule=rule.lower().replace(" ", ""))).status == 200
    assert await state() == ({200}, ["1.0", "2.0"], ["1.0", "2.0"])


async def test_uv_shows_the_rule_the_reason_and_the_page(gate, upstream, tmp_path):
    upstream.add(BAD)
    await gate.command("block", "lib", "--reason", "Steals tokens")
    url = gate.base + BAD.path("pypi")
    ran = await run(BIN / "uv", "pip", "install", "--target", "t", url, cwd=tmp_path, check=False)
    shown = "".join(ran.err.replace("│", "").split())
    assert f'block"lib"(Stealstokens).See{gate.base}/-/indexes/pypi/projects/lib' in shown


async def test_a_name_means_the_public_project_unless_it_says_hosted(serve, upstream):
    gate = await serve()
    upstream.add(wheel("acme", "9.0"))
    await gate.publish(ACME)
    url = gate.index_url("local")
    follower = await serve(f'[index.copy]\nfollow = "{url}"')

    async def seen():
        await follower.running.app.indexes.followers["copy"].sync()
        return [await gate.versions("acme"), await follower.is_ok(ACME.path("copy"))]

    assert "--hosted: acme" in (await gate.command("block", "acme", "--reason", "x")).err
    assert (await seen(), await gate.versions("acme", "pypi")) == ([["1.0"], True], [])
    await call(gate, "unblock", rule="acme")
    for rule in ({"rule": "ac*", "hosted": True}, {"rule": ACME.sha256}):
        await call(gate, "block", reason="Leaks a key", **rule)
        assert await seen() == [[], False]
        await call(gate, "unblock", **rule)
        assert await seen() == [["1.0"], True]


@pytest.mark.parametrize("policy", ['deny = ["lib"]', 'deny = ["lib>=1"]', 'min_age = "36500d"'])
async def test_a_waiver_lifts_a_layer_s_rule_through_one_index(serve, upstream, policy):
    gate = await serve(pypi=f"[index.pypi.policy]\n{policy}", more=TEAM)
    upstream.add(OLD, BAD)

    async def served():
        return [
            (index, dist.version)
            for index in ("team", "outer", "main", "pypi")
            for dist in (OLD, BAD)
            if await gate.is_ok(dist.path(index))
        ]

    waiver = {"index": "team", "rule": "lib==2.0"}
    assert await served() == []
    await call(gate, "waive", reason="The fix", **waiver, **{"for": "14d"})
    assert (await served(), await gate.versions("lib", "team")) == ([("team", "2.0")], ["2.0"])
    await call(gate, "block", rule="lib", reason="No")
    assert await served() == []
    await call(gate, "unblock", rule="lib")
    assert (await call(gate, "unwaive", **waiver)).status == 200
    assert await served() == []


async def test_a_waiver_ends_by_itself_and_never_lifts_malware(serve, upstream, tmp_path):
    def record(name, version):
        affected = {"package": {"ecosystem": "PyPI", "name": "lib"}, "versions": [version]}
        return {"id": name, "affected": [affected]}

    (tmp_path / "osv").mkdir()
    for name, version in (("PYSEC-1", "1.0"), ("MAL-1", "2.0")):
        (tmp_path / "osv" / f"{name}.json").write_text(json.dumps(record(name, version)))
    policy = f'[index.pypi.policy]\nadvisories = "{tmp_path / "osv"}"\nseverity = "any"'
    gate = await serve(pypi=policy)
    upstream.add(OLD, BAD)
    assert await gate.versions("lib") == []
    await call(gate, "waive", index="main", rule="lib", reason="x", **{"for": "2s"})
    assert await gate.versions("lib") == ["1.0"]

    async def has_ended():
        return await gate.versions("lib") == []

    await eventually(has_ended)
    assert (await gate.get("/-/api/waivers")).json() == {"waivers": []}


async def test_only_an_admin_acts_and_bad_input_is_named(gate):
    writer = await gate.token("write:*:*", "admin:main:*")
    assert (await call(gate, "block", writer, rule="lib", reason="x")).status == 403
    for cause, body in {
        "Give a reason": {"rule": "lib", "reason": " "},
        "64 hexadecimal": {"rule": "sha256:abc", "reason": "x"},
        "optional versions": {"rule": "lib 1.0", "reason": "x"},
        "is a filename": {"rule": BAD.filename, "reason": "x"},
    }.items():
        assert cause in (await call(gate, "block", **body)).text
    assert (await call(gate, "unblock", rule="lib")).status == 404
    waiver = {"index": "main", "rule": "lib", "reason": "x", "for": "1d"}
    assert "policy to waive" in (await call(gate, "waive", **waiver)).text


async def test_the_page_and_the_command_see_the_same_rules(serve):
    gate = await serve(pypi='[index.pypi.policy]\nmin_age = "2d"')
    visitor = await signed_in(gate)
    page = await visitor.get("/-/blocks")
    assert (await visitor.submit(page, "/block", rule="a b", reason="x")).status == 400
    await visitor.submit(page, "/block", rule="lib", reason="<b>Bad</b>", hosted="on")
    fields = {"index": "main", "rule": "lib", "reason": "Fix", "for": "1d"}
    page = await visitor.submit(page, "/waive", **fields)
    blocks, waivers = await asyncio.gather(
        gate.command("block", "--list"), gate.command("waive", "--list")
    )
    assert "<b>Bad</b>" in page.text and "<b>Bad</b>" in blocks.out and "Fix" in waivers.out
    page = await visitor.submit(await visitor.submit(page, "/unblock"), "/unwaive")
    assert page.texts(".empty") == ["Nothing is blocked.", "No waiver is in force."]


async def test_a_waived_file_is_linked_through_the_index_that_waives_it(serve, upstream):
    upstream.add(dist := wheel("linked"))
    gate = await serve(pypi='policy.deny = ["linked>=1"]')
    waiver = {"index": "main", "rule": "linked", "reason": "Needed", "for": "1d"}
    assert (await gate.request("POST", "/-/api/waive", json=waiver)).status < 300
    page = (await gate.get("/-/indexes/main/projects/linked")).text
    assert (dist.path("main") in page, dist.path("pypi") in page) == (True, False)

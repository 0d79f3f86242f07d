import json

import pytest

from tests.hosted.test_following import sync
from tests.hosted.test_selection import config, no_sync_but_the_tests_own  # noqa: F401
from tests.support.attestations import add_attested
from tests.support.dists import wheel
from tests.support.gateway import standard

USED, UNUSED, OURS = wheel("lib", "1.0"), wheel("lib", "2.0"), wheel("ours")


@pytest.fixture
async def origin(serve, upstream):
    add_attested(upstream, USED)
    upstream.add(UNUSED, wheel("seen"))
    gate = await serve(pypi='ttl = "0s"', local="anonymous_read = true")
    await gate.publish(OURS)
    await gate.simple("seen")
    for path in (USED.path("main"), USED.path("main") + "/provenance"):
        await gate.get(path)
    await gate.restart()
    upstream.requests.clear()
    return gate


@pytest.mark.parametrize("path", ["/main/", "/"])
async def test_what_is_stored_is_copied_and_nothing_is_fetched(serve, origin, upstream, path):
    gate = await serve(config(origin.base + path, ""))
    assert (await sync(gate)).setbacks == {}
    assert [(await gate.get(d.path("team"))).body for d in (USED, OURS)] == [USED.data, OURS.data]
    assert await gate.is_ok(USED.path("team") + "/provenance")
    assert await gate.versions("lib", "team") == ["1.0"]
    assert (await gate.simple("seen", "team")).status == 404
    assert ((await sync(gate)).projects, upstream.requests) == (0, [])
    await origin.get(UNUSED.path("main"))
    await origin.restart()
    assert (await sync(gate)).files_added == 1


async def test_eviction_loses_nothing_and_a_withdrawal_is_carried(serve, origin):
    gate = await serve(config(f"{origin.base}/main/", ""))
    await sync(gate)
    await origin.command("purge", "lib")
    await sync(gate)
    assert await gate.is_ok(USED.path("team"))
    await origin.command("block", "lib==1.0", "--reason", "malware")
    await origin.act("delete", "ours")
    await sync(gate)
    assert (await gate.simple("lib", "team")).status == 404
    assert await gate.versions("ours", "team") == []


async def test_a_public_name_stays_public_down_a_chain(serve, origin, upstream):
    middle = await serve(config(f"{origin.base}/main/", "anonymous_read = true"))
    await sync(middle)
    more = config(f"{middle.base}/team/", "") + (
        '[index.first]\nlayers = ["team", "local"]\n'
        '[index.guarded]\nlayers = ["team", "pypi"]\nreserved = ["lib", "ours"]'
    )
    gate = await serve(standard(upstream.url, more=more))
    await sync(gate)
    assert await gate.versions("lib", "first") == ["1.0"]
    assert [(await gate.simple(n, "guarded")).status for n in ("lib", "ours")] == [404, 200]
    await gate.publish(wheel("lib", "0.1"), wheel("ours", "0.1"))
    assert [await gate.versions(n, "first") for n in ("lib", "ours")] == [["0.1"], ["1.0"]]
    for name in ("lib", "ours"):
        await gate.command("block", name, "--reason", "a public namesake")
    assert [await gate.is_ok(d.path("team")) for d in (USED, OURS)] == [False, True]


async def test_it_needs_the_whole_catalog(serve):
    gate = await serve()
    await gate.publish(OURS)
    tokens = None, await gate.token("read:local:ours"), await gate.token("read:local:*")
    for path in ("", "/ours", f"/ours/-/{OURS.filename}"):
        replies = [await gate.get(f"/main/simple/-/stored{path}", token=t) for t in tokens]
        assert [each.status for each in replies] == [401, 403, 200]


async def test_a_private_upstream_keeps_its_names_in_the_copy(serve, upstream):
    private = await serve(local="anonymous_read = true")
    await private.publish(wheel("lib", "0.1"), wheel("seen", "0.1"))
    upstream.add(USED)
    more = (
        f'[index.corp]\nupstream = "{private.base}/local/simple/"\npublic = false\n'
        '[index.both]\nlayers = ["corp", "pypi"]'
    )
    origin = await serve(more=more)
    await origin.get(USED.path("pypi"))
    await origin.simple("seen", "both")
    await origin.restart()
    gate = await serve(config(f"{origin.base}/both/", ""))
    assert (await sync(gate)).setbacks == {}
    assert [await gate.versions(name, "team") for name in ("lib", "seen")] == [[], []]


async def test_an_overlays_advisories_apply_to_public_names_alone(serve, origin, tmp_path):
    records = [
        {
            "id": f"MAL-{number}",
            "affected": [{"package": {"ecosystem": "PyPI", "name": name}, "versions": ["1.0"]}],
        }
        for number, name in enumerate(("lib", "ours"))
    ]
    (tmp_path / "osv.json").write_text(json.dumps(records))
    over = f'[index.all]\nlayers = ["team"]\npolicy.advisories = "{tmp_path / "osv.json"}"'
    gate = await serve(config(f"{origin.base}/main/", over))
    await sync(gate)
    assert [await gate.versions(name, "all") for name in ("lib", "ours")] == [[], ["1.0"]]


@pytest.mark.services
async def test_copying_and_gc_on_postgresql(serve, upstream, postgres):
    upstream.add(USED, UNUSED)
    tops = [f'database = "{postgres.new_database()}"\n' for _ in range(2)]
    origin = await serve(top=tops[0], local="anonymous_read = true")
    await origin.publish(OURS)
    for dist in (USED, UNUSED):
        await origin.get(dist.path("main"))
    await origin.restart()
    gate = await serve(tops[1] + config(f"{origin.base}/main/", ""))
    assert (await sync(gate)).files_added == 3
    await gate.restart(tops[1] + config(f"{origin.base}/main/", "keep_latest = 1"))
    assert "Freed 1 files" in (await gate.command("gc")).out
    assert ((await sync(gate)).setbacks, await gate.versions("lib", "team")) == ({}, ["2.0"])


async def test_a_name_that_the_origin_reserves_leaves_each_copy(serve, origin, upstream):
    middle = await serve(config(f"{origin.base}/main/", "anonymous_read = true"))
    last = await serve(config(f"{middle.base}/team/", ""))
    for reserved, is_served in (("", True), ('reserved = ["lib"]', False), ("", True)):
        await origin.restart(standard(upstream.url, local="anonymous_read = true", main=reserved))
        for gate in (middle, last):
            await sync(gate)
            assert await gate.is_ok(USED.path("team")) == is_served, gate.folder.name

import asyncio
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.gateway.web.visitor import signed_in
from tests.support.dists import wheel
from tests.support.programs import eventually
from tests.support.upstream import JSON, reply
from wheelgate.core.times import iso
from wheelgate.services.traffic import PERIODS
from wheelgate.store.tables import downloads, followed, hourly_counters
from wheelgate.store.tables.upstream_health import Outcomes

LIB = wheel("lib", size=50_000)


async def status(gate, **options):
    return (await gate.get("/-/api/status", **options)).json()


async def health(gate, **options):
    return (await status(gate, **options))["upstreams"][0]


async def test_an_outage_stands_on_every_node_until_an_answer(nodes, upstream):
    first, second = await nodes()
    upstream.add(LIB)
    await upstream.stop()
    assert (await first.simple("lib")).status == 502
    since = (await health(first))["since"]
    assert (await second.simple("lib")).status == 502
    for gate in (second, first):
        await gate.running.app.indexes.cached["pypi"].page_client._negative_cache.clear(
            f"down {upstream.url}"
        )
        found = await health(gate)
        assert (found["state"], found["since"]) == ("down", since)
        assert "cannot connect" in found["reason"]
        assert 'upstream_up{index="pypi"} 0' in (await gate.get("/-/metrics")).text
    assert "cannot connect" in (await (await signed_in(first)).get("/-/operations")).text
    assert (await health(first, token=None))["reason"] == "Requests for pages fail"

    await upstream.start()
    assert (await second.simple("lib")).status == 200

    async def is_up():
        return 'upstream_up{index="pypi"} 1' in (await first.get("/-/metrics")).text

    await eventually(is_up)
    assert (await health(first))["state"] == "up"


async def test_workers_agree_on_an_outage(serve, upstream):
    gate = await serve(top="workers = 2", process=True)
    await upstream.stop()
    assert (await gate.simple("lib")).status == 502

    async def all_say_down():
        replies = [gate.get("/-/metrics", headers={"Connection": "close"}) for _ in range(20)]
        return all('upstream_up{index="pypi"} 0' in r.text for r in await asyncio.gather(*replies))

    await eventually(all_say_down)


@pytest.mark.parametrize("step", [403, reply(text="{", content_type=JSON)])
async def test_wrong_answers_are_failing(gate, upstream, step):
    upstream.always = step
    await gate.simple("lib")
    found = await health(gate)
    assert (found["state"], found["answered"], found["failed"]) == ("failing", 0, 1)
    assert 'upstream_failing{index="pypi"} 1' in (await gate.get("/-/metrics")).text


async def test_failing_files_are_not_hidden_by_pages(gate, upstream):
    upstream.add(LIB)
    upstream.script(upstream.path(LIB), 403)
    assert (await gate.get(LIB.path("main"))).status == 502
    await gate.simple("other")
    assert (await health(gate))["state"] == "failing"
    assert (await gate.get(LIB.path("main"))).body == LIB.data
    assert (await health(gate))["state"] == "up"


async def test_failures_do_not_count_against_the_hit_rate(gate, upstream):
    upstream.add(LIB)
    for _ in range(10):
        await gate.simple("lib")
    upstream.always = 403
    for number in range(9):
        assert (await gate.simple(f"other{number}")).status == 502
        assert (await gate.get(LIB.path("main"))).status == 502
    assert (await status(gate))["total"]["hit_rate"] == 0.9


async def test_a_file_over_the_cap_saves_nothing(serve, upstream):
    upstream.add(LIB)
    gate = await serve(top='max_cache_size = "10KiB"')
    for _ in range(4):
        assert (await gate.get(LIB.path("main"))).body == LIB.data
    total = (await status(gate))["total"]
    assert (total["bytes_saved"], total["hit_rate"]) == (0, 0)


@pytest.mark.parametrize("period", PERIODS)
async def test_top_downloads_keep_to_the_period(nodes, period, monkeypatch):
    first, second = await nodes()
    now = time.time()
    start = PERIODS[period].start(now)

    def record(connection):
        for moment, count in ((start - 1, 100), (start, 2), (now, 1)):
            with monkeypatch.context() as patch:
                patch.setattr(downloads, "time", type("Clock", (), {"time": moment.__float__}))
                downloads.add(connection, iso(moment)[:10], {(("pypi", "lib", "f"), "pip"): count})
        hourly_counters.forget_before(connection, 0)

    await first.running.app.store.db.write(record)
    report = (await second.get(f"/-/api/status?period={period}")).json()
    assert report["top_downloads"] == [{"index": "pypi", "project": "lib", "downloads": 3}]


async def test_a_follower_that_cannot_sync_does_not_know_how_far_behind_it_is(serve, upstream):
    gate = await serve(f'offline = true\n[index.copy]\nfollow = "{upstream.url}"')
    for progress in (followed.SyncState(), followed.SyncState(synced_at=1, error="No answer")):
        await gate.running.app.store.db.write(followed.save_progress, "copy", progress)
        assert (await status(gate))["followers"][0]["projects_behind"] is None
    assert "unknown" in (await (await signed_in(gate)).get("/-/operations")).texts("td")


@given(st.lists(st.booleans(), min_size=1, max_size=8), st.randoms())
def test_the_latest_outcome_decides_in_whatever_order_they_are_merged(failures, random):
    seen = [Outcomes(0, n, n) if fails else Outcomes(n) for n, fails in enumerate(failures, 1)]
    total = Outcomes()
    for each in random.sample(seen, len(seen)):
        total = total.merged(each)
    assert total.is_failing == failures[-1]
    assert (total.failing_since > total.succeeded_at) == failures[-1]

import asyncio
import json
import time

import pytest

from tests.support.dists import wheel
from tests.support.gateway import standard
from tests.support.programs import eventually
from tests.support.upstream import JSON, never, reply

EXPIRED = 'ttl = "0s"'
PAGE = "/simple/lib/"


def only(upstream, version, serial):
    upstream.projects["lib"].clear()
    upstream.add(wheel("lib", version))
    upstream.serials["lib"] = serial


async def served(gate):
    reply = await gate.simple("lib", "pypi")
    return reply.json()["versions"], reply.headers.get("X-PyPI-Last-Serial")


@pytest.mark.field_case(1)
@pytest.mark.parametrize("restart", [False, True])
async def test_the_page_changes_only_when_the_serial_does_not_fall(serve, upstream, restart):
    gate = await serve(pypi=EXPIRED)
    seen = []
    for version, serial in [("2.0", 100), ("1.0", 99), ("1.1", None), ("3.0", 101), ("3.1", 101)]:
        only(upstream, version, serial)
        if restart:
            await gate.restart()
        seen.append(await served(gate))
    assert seen == [(["2.0"], "100")] * 3 + [(["3.0"], "101"), (["3.1"], "101")]


async def test_a_stale_page_is_asked_for_once_more_past_the_cdn(serve, upstream):
    gate = await serve(pypi=EXPIRED)
    only(upstream, "1.0", 10)
    await served(gate)
    only(upstream, "2.0", 11)
    stale = json.dumps({"meta": {"_last-serial": "9"}, "files": []})
    upstream.script(PAGE, reply(text=stale, content_type=JSON))
    assert await served(gate) == (["2.0"], "11")
    assert [r.headers.get("Cache-Control") for r in upstream.requests[:3]] == [
        None,
        None,
        "no-cache",
    ]


async def test_an_upstream_with_no_serials_refreshes_normally(serve, upstream):
    gate = await serve(pypi=EXPIRED)
    for version in ("1.0", "2.0"):
        only(upstream, version, None)
        assert await served(gate) == ([version], None)


@pytest.mark.field_case(2)
async def test_not_modified_renews_the_page(serve, upstream):
    gate = await serve(pypi='ttl = "2s"')
    only(upstream, "1.0", 1)
    await served(gate)
    await asyncio.sleep(2)
    await asyncio.gather(*(served(gate) for _ in range(50)))
    await asyncio.gather(*(served(gate) for _ in range(50)))
    assert ["If-None-Match" in r.headers for r in upstream.asked(PAGE)] == [False, True]
    only(upstream, "2.0", 2)
    await asyncio.sleep(2)
    assert await served(gate) == (["2.0"], "2")


@pytest.mark.field_case(3)
async def test_the_root_list_is_fetched_only_for_itself(gate, upstream):
    upstream.add(wheel("lib"), wheel("other"))
    assert await gate.versions("lib") == ["1.0"]
    assert upstream.count("/simple/") == 0
    listed = (await gate.simple("", "pypi")).json()["projects"]
    assert listed == [{"name": "lib", "_last-serial": 1}, {"name": "other", "_last-serial": 1}]
    upstream.add(wheel("new"))
    assert await gate.versions("new") == ["1.0"]


async def test_an_upstream_with_no_root_list_lists_what_is_cached(gate, upstream):
    upstream.add(wheel("lib"))
    upstream.script("/simple/", 404)
    await gate.versions("lib")
    assert (await gate.simple("")).json()["projects"] == [{"name": "lib"}]


@pytest.mark.field_case(4)
async def test_only_a_true_404_is_remembered_and_not_for_long(serve, upstream):
    gate = await serve(pypi='ttl = "1s"')
    assert [(await gate.simple("lib")).status for _ in range(3)] == [404] * 3
    assert upstream.count(PAGE) == 1
    await gate.publish(wheel("lib", "0.1"))
    assert await gate.versions("lib") == ["0.1"]
    only(upstream, "1.0", 1)
    await asyncio.sleep(1)
    assert await gate.versions("lib", "pypi") == ["1.0"]

    upstream.add(wheel("flaky"))
    upstream.script("/simple/flaky/", 500, 500, 500)
    assert [(await gate.simple("flaky")).status for _ in range(2)] == [502, 200]


@pytest.mark.field_case(5)
@pytest.mark.parametrize("outage", [never, 503, 403])
async def test_cached_pages_are_served_through_an_outage(serve, upstream, outage):
    gate = await serve(pypi=f'{EXPIRED}\ntimeout = "50s"')
    upstream.add(wheel("lib"), wheel("other"))
    await gate.versions("lib"), await gate.versions("other")
    upstream.always = outage
    assert [await gate.versions("lib"), await gate.versions("other")] == [["1.0"], ["1.0"]]
    assert gate.running.app.counters["stale_pages", "pypi"] == 2


async def test_a_slow_refresh_goes_on_behind_the_stale_page(serve, upstream):
    gate = await serve(pypi='ttl = "0.2s"')
    only(upstream, "1.0", 1)
    await served(gate)
    only(upstream, "2.0", 2)
    release = asyncio.Event()

    async def delayed(request):
        await release.wait()

    upstream.script(PAGE, delayed)
    await asyncio.sleep(0.2)
    assert await served(gate) == (["1.0"], "1")
    release.set()
    upstream.always = 503

    async def is_new():
        return await served(gate) == (["2.0"], "2")

    await eventually(is_new)


@pytest.mark.field_case(6)
async def test_concurrent_misses_share_one_fetch(gate, upstream):
    upstream.add(wheel("lib"))
    upstream.delay = 0.1
    pages = await asyncio.gather(*(gate.versions("lib", i) for i in ["main", "pypi"] * 25))
    assert pages == [["1.0"]] * 50
    assert upstream.count(PAGE) == 1


async def test_retry_after_is_honoured(gate, upstream):
    upstream.add(wheel("lib"))
    arrivals = []

    async def note(request):
        arrivals.append(time.monotonic())
        return (
            await reply(status=429, headers={"Retry-After": "1"})(request)
            if len(arrivals) == 1
            else None
        )

    upstream.script(PAGE, note, note)
    assert await gate.versions("lib") == ["1.0"]
    assert arrivals[1] - arrivals[0] >= 0.99


async def test_a_long_retry_after_is_passed_on_and_kept_to(gate, upstream):
    upstream.always = reply(status=429, headers={"Retry-After": "120"})
    first, second = await gate.simple("lib"), await gate.simple("other")
    assert (first.status, first.headers["Retry-After"], second.status) == (502, "120", 502)
    assert len(upstream.requests) == 1


async def test_a_404_for_a_cached_project_is_believed_only_after_the_grace(serve, upstream):
    gate = await serve(pypi=f'{EXPIRED}\nnot_found_grace = "1s"')
    only(upstream, "1.0", 5)
    await served(gate)
    upstream.always = 404
    assert await served(gate) == (["1.0"], "5")
    await asyncio.sleep(1)
    assert (await gate.simple("lib")).status == 404
    upstream.always = None
    only(upstream, "0.1", 4)
    assert (await gate.simple("lib")).status == 404, "the floor outlives the page"
    only(upstream, "2.0", 6)
    assert await served(gate) == (["2.0"], "6")


@pytest.mark.field_case(20)
@pytest.mark.parametrize(
    "body",
    [
        '<html><form><input type="password"></form><a href="/help">Help</a></html>',
        "",
        '{"error": "try later"}',
        '{"files": [{"filename": "lib-2',
        '{"name": "other", "files": []}',
        '{"meta": {"api-version": "2.0"}, "files": []}',
    ],
)
async def test_a_200_that_is_not_the_page_never_replaces_it(serve, upstream, body):
    gate = await serve(pypi=EXPIRED)
    only(upstream, "1.0", None)
    upstream.script(PAGE, reply(text=body), None, reply(text=body))
    assert (await gate.simple("lib")).status == 502
    assert [await gate.versions("lib"), await gate.versions("lib")] == [["1.0"], ["1.0"]]


@pytest.mark.field_case(20)
async def test_every_link_points_at_us_whatever_the_content_type(gate, upstream):
    page = '<a href="https://files.upstream.example/lib-1.0.tar.gz?a=b">lib-1.0.tar.gz</a>'
    upstream.script(PAGE, reply(text=page, content_type="application/octet-stream"))
    (file,) = (await gate.files("lib")).values()
    assert file["url"] == "../../../packages/main/lib/-/lib-1.0.tar.gz"
    assert "upstream.example" not in (await gate.get("/main/simple/lib/")).text


async def test_pages_of_another_upstream_are_not_served(serve, upstream, new_upstream):
    gate = await serve()
    only(upstream, "1.0", 100)
    await served(gate)
    other = await new_upstream()
    only(other, "2.0", 3)
    await gate.restart(standard(other.url))
    assert await served(gate) == (["2.0"], "3")

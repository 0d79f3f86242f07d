import asyncio
import json

import pytest

from tests.support.dists import wheel
from tests.support.programs import BIN, eventually, install, run

TOLD = {
    "python": "3.12.1",
    "cpu": "aarch64",
    "system": {"name": "Linux"},
    "distro": {"libc": {"lib": "glibc", "version": "2.28"}},
}
PIP = {"User-Agent": f"pip/26 {json.dumps(TOLD)}"}


async def settled(gate):
    await eventually(lambda: not len(gate.running.site.read_ahead._tasks))


def paths(upstream):
    return {request.path.rstrip("/").rpartition("/")[2] for request in upstream.requests}


async def test_it_follows_what_this_machine_would_install_and_nothing_private(serve, upstream):
    gate = await serve(main='reserved = ["corp-*"]', more='[index.pypi.policy]\ndeny = ["evil"]')
    requires = [
        "native[fast]<3",
        "acme",
        "corp-x",
        "evil",
        'win; os_name == "nt"',
        'docs; extra == "docs"',
    ]
    app, deep = wheel("app", requires=requires), wheel("deep")
    right = wheel(
        "native", "2.0", ['deep; extra == "fast"'], tag="cp312-cp312-manylinux_2_28_aarch64"
    )
    wrong = [
        "cp312-cp312-manylinux_2_34_aarch64",
        "cp311-cp311-manylinux_2_28_aarch64",
        "py3-none-any",
    ]
    upstream.add(
        app,
        deep,
        right,
        wheel("native", "3.0"),
        *(wheel("native", "2.0", tag=tag) for tag in wrong),
    )
    await gate.publish(wheel("acme", requires=["internal"]))
    await gate.simple("app", headers=PIP), await gate.simple("acme", headers=PIP)
    await settled(gate)
    assert paths(upstream) == {
        "app",
        "native",
        "deep",
        *(f"{d.filename}.metadata" for d in (app, right, deep)),
    }

    upstream.requests.clear()
    (
        await gate.simple("deep", headers=PIP),
        await gate.get(deep.path("main") + ".metadata", headers=PIP),
    )
    await settled(gate)
    assert paths(upstream) == {deep.filename}
    assert 'wheelgate_read_ahead_total{outcome="used"} 2' in (await gate.get("/-/metrics")).text


@pytest.mark.parametrize(("top", "projects"), [("", 9), ("read_ahead = false", 1)])
async def test_it_is_bounded_in_depth_and_can_be_turned_off(serve, upstream, top, projects):
    gate = await serve(top=top)
    upstream.add(*(wheel(f"p{n}", requires=[f"p{n + 1}", "p0"]) for n in range(20)))
    await gate.simple("p0", headers=PIP)
    await settled(gate)
    assert len(upstream.asked("/simple/")) == projects


@pytest.mark.parametrize("tool", ["pip", "uv"])
async def test_real_installers_are_understood_and_nothing_is_fetched_twice(
    gate, upstream, tmp_path, tool
):
    upstream.add(*(wheel(f"p{n}", requires=[f"p{n + 1}"] * (n < 3)) for n in range(4)))
    assert len(await install(tool, gate.index_url(), "p0", cwd=tmp_path)) == 4
    assert len(upstream.requests) == len(paths(upstream)) == 12
    assert gate.running.app.counters["read_ahead", "used"] > 0


async def test_a_page_in_steady_use_is_refreshed_before_it_expires(serve, upstream, monkeypatch):
    monkeypatch.setattr("wheelgate.upstream.pages.cache.AHEAD_FROM_TTL", 0)
    monkeypatch.setattr("wheelgate.upstream.pages.cache.REFRESH_AHEAD", 0.001)
    gate = await serve(pypi='ttl = "100s"')
    upstream.add(wheel("lib"))
    await gate.versions("lib")
    upstream.add(wheel("lib", "2.0"))
    await asyncio.sleep(0.1)
    assert await gate.versions("lib") == ["1.0"]
    await eventually(lambda: gate.is_ok("/pypi/lib/2.0/json"))


@pytest.mark.parametrize("listed", [{}, {"core_metadata": None}])
async def test_a_lock_fetches_no_wheel(gate, upstream, tmp_path, listed):
    chain = (wheel(f"p{n}", requires=[f"p{n + 1}"] * (n < 2), size=100_000) for n in range(3))
    upstream.add(*chain, **listed)
    (tmp_path / "wanted.in").write_text("p0")
    options = ("--universal", "--index-url", gate.index_url())
    locked = await run(BIN / "uv", "pip", "compile", "wanted.in", *options, cwd=tmp_path)
    await settled(gate)
    assert "p2==1.0" in locked.out
    wheels = [request for request in upstream.requests if request.path.endswith(".whl")]
    assert ["Range" in request.headers for request in wheels] == [True] * 3 * bool(listed)


async def test_an_install_by_uv_reads_each_wheel_once(gate, upstream, tmp_path):
    chain = (wheel(f"p{n}", requires=[f"p{n + 1}"] * (n < 2), size=100_000) for n in range(3))
    upstream.add(*chain, core_metadata=None, size=None)
    assert len(await install("uv", gate.index_url(), "p0", cwd=tmp_path)) == 3
    assert [request.headers.get("Range") for request in upstream.asked(".whl")] == [None] * 3

import pytest

from tests.airgap.commands import report, wheelgate
from tests.support.dists import wheel
from tests.support.gateway import standard
from wheelgate.store.tables import cached_files


@pytest.mark.field_case(42)
@pytest.mark.parametrize("where", ["top", "pypi"])
async def test_offline_lists_only_what_is_cached_and_calls_nobody(serve, upstream, where):
    old, new = wheel("pkg", "1.0"), wheel("pkg", "2.0")
    upstream.add(old, new, wheel("other"))
    gate = await serve(top="read_ahead = false")
    assert await gate.is_ok(old.path("main"))
    await gate.restart(standard(upstream.url, **{where: "offline = true"}))
    upstream.requests.clear()

    assert list(await gate.files("pkg")) == [old.filename]
    assert (await gate.get(old.path("main") + ".metadata")).body == old.metadata
    assert (await gate.simple("")).json()["projects"] == [{"name": "pkg"}]
    for reply in (await gate.get(new.path("main")), await gate.simple("other")):
        assert reply.status == 503
        assert "offline" in reply.reason
    assert not upstream.requests


async def test_misses_become_the_next_transfer(gap, upstream):
    dists = [wheel("pkg", "1.0"), wheel("pkg", "2.0"), wheel("other")]
    upstream.add(*dists)
    for path in (dists[0].path("main"), dists[1].path("main"), "/simple/other/", "/simple/typo/"):
        assert (await gap.far.get(path)).status == 503
    wanted = (await wheelgate(gap.far, "misses")).out
    assert wanted.splitlines()[1:] == ["other", "pkg==1.0", "pkg==2.0", "typo"]

    (gap.near.folder / "wanted.txt").write_text(wanted)
    assert "typo" in (await wheelgate(gap.near, "prefetch", "wanted.txt", code=1)).err
    await gap.carry("1.tar")
    assert [miss["requirement"] for miss in await report(gap.far, "misses", "--clear")] == ["typo"]
    assert (await wheelgate(gap.far, "misses")).out == ""


async def test_pinned_metadata_crosses_without_its_wheel(gap, upstream):
    wanted, stray = wheel("windows-only"), wheel("windows-only", "2.0")
    upstream.add(wanted, stray)
    app = gap.near.running.app
    for dist in (wanted, stray):
        assert await gap.near.is_ok(dist.path("main") + ".metadata")
    await app.indexes.cached_files["pypi"].close(5)
    rows = await app.store.db.read(cached_files.of_project, "pypi", "windows-only")
    pinned = rows[wanted.filename + ".metadata"]._replace(pinned=True)
    await app.store.db.write(cached_files.save, pinned)
    assert (await gap.carry("1.tar"))["files"] == 0

    assert list(await gap.far.files("windows-only")) == [wanted.filename]
    assert (await gap.far.files("windows-only"))[wanted.filename]["core-metadata"]
    assert (await gap.far.get(wanted.path("main") + ".metadata")).body == wanted.metadata
    for method in ("GET", "HEAD"):
        assert (await gap.far.request(method, wanted.path("main"))).status == 503
    assert [m["requirement"] for m in await report(gap.far, "misses")] == ["windows-only==1.0"]

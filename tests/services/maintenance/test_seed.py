import pytest

from tests.airgap.commands import blob_of, report, wheelgate
from tests.clients.test_bandersnatch import Mirror
from tests.support.dists import sdist, wheel
from wheelgate.services.maintenance.housekeeping import run_housekeeping


async def sweep(gate):
    await run_housekeeping(gate.running.app.store, gate.running.app.indexes, 0)
    await wheelgate(gate, "check", "--repair")


@pytest.mark.parametrize("link", [False, True])
async def test_only_the_upstreams_listing_decides_what_is_served(gate, upstream, tmp_path, link):
    same, odd, changed = wheel("lib"), sdist("web-2-pdf"), wheel("lib", "2.0")
    upstream.add(same, odd, changed)
    packages = tmp_path / "mirror/web/packages/ab"
    for dist in (same, odd, wheel("lib", "2.0", salt="other"), wheel("lib", "3.0"), wheel("gone")):
        dist.save(packages)
    command = "import", "main", tmp_path / "mirror", "--seed", *["--link"] * link
    result = await report(gate, *command)
    assert (result["index"], result["added"], upstream.requests) == ("pypi", 5, [])
    assert blob_of(gate, same).samefile(packages / same.filename) == link
    await sweep(gate)

    assert await gate.versions("lib") == ["1.0", "2.0"]
    assert (await gate.simple("gone")).status == 404
    for dist in (same, odd, changed):
        assert (await gate.get(dist.path("main"))).body == dist.data
    assert (await gate.get(same.path("main") + ".metadata")).body == same.metadata
    assert [request.path for request in upstream.asked("/packages/")] == [upstream.path(changed)]
    assert (await report(gate, *command))["added"] == 0
    assert (await gate.get(changed.path("main"))).body == changed.data
    assert (await report(gate, "check"))["unused"] == 0


async def test_a_seed_that_cannot_work_is_refused(serve, tmp_path):
    gate = await serve(top='max_cache_size = "1KiB"')
    wheel("lib", size=5000).save(tmp_path / "tree")
    for index, folder, cause in (
        ("pypi", tmp_path / "tree", "max_cache_size"),
        ("local", tmp_path / "tree", "one cached index or follower"),
        ("pypi", gate.data / "tmp", "no distributions"),
    ):
        assert cause in (await wheelgate(gate, "import", index, folder, "--seed", code=1)).err


@pytest.mark.services
async def test_a_follower_takes_over_a_real_bandersnatch_tree(serve, upstream, tmp_path):
    dists = wheel("Acme", "1.0"), sdist("tool")
    origin = await serve(local="anonymous_read = true")
    await origin.publish(*dists)
    mirror = Mirror(tmp_path, 8, f"{origin.base}/local")
    await mirror.sync()
    upstream.add(*dists)
    upstream.always = 503  # So that the follower cannot sync before it is seeded.
    gate = await serve(
        f'[index.copy]\nfollow = "{upstream.url}"\nprojects = ["acme", "tool"]\ninterval = "1h"'
    )
    result = await report(gate, "import", "copy", mirror.web, "--seed", "--link")
    assert (result["added"], result["skipped"]) == (2, [])
    await sweep(gate)
    assert all(blob_of(gate, dist).exists() for dist in dists)

    await gate.stop()
    upstream.always = None
    await wheelgate(gate, "mirror", "sync", "copy")
    await gate.start()
    await sweep(gate)
    assert (await report(gate, "unpin", "--all"))["unpinned"] == 0
    for dist in dists:
        assert (await gate.get(dist.path("copy"))).body == dist.data
    assert not [r.path for r in upstream.asked("/packages/")]

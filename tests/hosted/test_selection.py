import json
import time

import pytest
from packaging.requirements import Requirement

from tests.hosted.test_following import ORIGIN, Warehouse, sync
from tests.support.attestations import add_attested
from tests.support.dists import sdist, wheel
from tests.support.gateway import standard
from wheelgate.core.errors import ConfigError
from wheelgate.core.times import iso
from wheelgate.formats.changelog import Row
from wheelgate.hosted.replication import follower
from wheelgate.overlay.closure import applies

LINUX, WINDOWS = "cp312-cp312-manylinux_2_17_x86_64", "cp312-cp312-win_amd64"


@pytest.fixture(autouse=True)
def no_sync_but_the_tests_own(monkeypatch):
    from wheelgate.gateway.server import jobs

    monkeypatch.setattr(jobs, "FollowerSettings", type("NoIndex", (), {}))


def config(url, lines, upstream=None):
    team = f'[index.team]\nfollow = "{url}"\n{lines}\n'
    if upstream is None:
        return team
    return standard(upstream.url, more=f'{team}[index.all]\nlayers = ["team", "pypi"]')


def downloads(upstream):
    return sorted(r.path.rpartition("/")[2] for r in upstream.asked("/packages/"))


def names(*dists):
    return sorted(dist.filename for dist in dists)


async def gc(gate, *arguments):
    freed = json.loads((await gate.command("gc", "--json", *arguments)).out)
    return sorted(file["filename"] for file in freed["files"]), freed["size"]


def has_blob(gate, dist):
    return (gate.data / "blobs" / dist.sha256[:2] / dist.sha256[2:]).exists()


async def test_only_what_is_chosen_is_downloaded_and_a_dry_run_says_what(serve, upstream):
    chosen = [wheel("lib", "2.0", tag=LINUX), sdist("lib", "3.0"), wheel("sphinx-x", "2.0")]
    upstream.add(*chosen, wheel("lib", "1.5"), sdist("lib", "2.0"), wheel("lib", "4.0rc1"))
    upstream.add(wheel("lib", "2.0", tag=WINDOWS), wheel("lib", "9.0"), wheel("other"))
    upstream.add(wheel("lib", "5.0"), yanked=True)
    upstream.add(wheel("sphinx-x", "3.0"))
    lines = (
        'projects = ["lib<9", "Sphinx*"]\nkeep_latest = 2\ntargets = ["3.12-linux"]\n'
        '[index.team.policy]\ndeny = ["sphinx-x>2"]'
    )
    gate = await serve(config(upstream.url, lines))
    said = (await gate.command("mirror", "sync", "team", "--dry-run")).out
    assert "would add 3 files" in said
    assert f"{sum(len(dist.data) for dist in chosen):,} bytes" in said
    assert (downloads(upstream), await gate.rpc("changelog_last_serial")) == ([], 0)
    assert (await gate.simple("sphinx-x", "team")).status == 503
    await sync(gate)
    assert (downloads(upstream), upstream.asked("other")) == (names(*chosen), [])


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('projects = ["a b"]', "not a name or glob"),
        ('projects = ["a[x]"]', "no effect without"),
        ('projects = ["*"]\ndependencies = true', "to start from"),
        ('targets = ["linux"]', r"index\.team\.targets"),
    ],
)
async def test_bad_rules_stop_the_start(serve, lines, message):
    with pytest.raises(ConfigError, match=message):
        await serve(config("http://upstream.example/", lines))


async def test_a_file_arrives_when_it_comes_of_age_or_is_waived(serve, upstream, monkeypatch):
    Warehouse(upstream)
    young, waived = wheel("lib", "2.0"), wheel("urgent")
    upstream.add(young, waived, upload_time=iso(time.time() - 3500))
    lines = 'projects = ["lib", "urgent"]\n[index.team.policy]\nmin_age = "1h"'
    gate = await serve(config(upstream.url, lines))
    await sync(gate)
    assert ((await sync(gate)).projects, downloads(upstream)) == (0, [])
    await gate.command("waive", "team", "urgent", "--for", "1d", "--reason", "a fix")
    await gate.running.app.store.db.sync()
    await sync(gate)
    assert downloads(upstream) == names(waived)
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 101)
    await sync(gate)
    assert downloads(upstream) == names(young, waived)


async def test_the_closure_is_copied_and_kept_current(serve, upstream):
    warehouse = Warehouse(upstream)
    needs = ["lib[fast]<3", 'win; os_name == "nt"', 'doc; extra == "doc"', "pin", "elsewhere"]
    lib = wheel("lib", "2.0", ['speedup; extra == "fast"', "app"])
    closure = [wheel("app", "1.0", needs), lib, wheel("speedup"), wheel("pin", "1.0", ["lib!=2.0"])]
    closure += [wheel("lib", "1.0"), wheel("lib", "3.0")]
    upstream.add(*closure, wheel("lib", "0.5"), wheel("win"), wheel("doc"), serial=1)
    lines = 'projects = ["app"]\ndependencies = true\ntargets = ["3.12-linux"]'
    gate = await serve(config(upstream.url, lines))
    planned = await gate.running.app.indexes.follower("team").sync(dry_run=True)
    upstream.requests.clear()
    report = await sync(gate)
    assert (downloads(upstream), report.setbacks) == (names(*closure), {})
    assert (planned.files_added, planned.bytes_downloaded) == (6, report.bytes_downloaded)
    assert report.unmet == ["No allowed release meets elsewhere for 3.12-linux"]
    upstream.requests.clear()
    await sync(gate)
    assert len(upstream.requests) == 1
    newer = [wheel("speedup", "2.0", ["fresh"]), wheel("fresh")]
    upstream.add(*newer, serial=7)
    warehouse.rows.append(Row("speedup", "2.0", 0, "add file", 7))
    await sync(gate)
    assert downloads(upstream) == names(*newer)
    assert (await gc(gate))[0] == names(closure[2])
    assert (await sync(gate)).files_added == 0
    await gate.restart(config(upstream.url, lines.replace('"app"', '"speedup"')))
    await sync(gate)
    held = [await gate.versions(name, "team") for name in ("lib", "speedup", "fresh")]
    assert held == [[], ["1.0", "2.0"], ["1.0"]]


@pytest.mark.parametrize(
    ("marker", "expected"),
    [
        ('os_name == "nt"', True),
        ('extra == "A_b"', True),
        ('extra == "c"', False),
        ('(os_name == "nt" or os_name == "x") and extra == "c"', False),
        ('os_name == "nt" or extra == "c"', True),
    ],
)
def test_with_no_targets_only_extras_rule_a_dependency_out(marker, expected):
    assert applies(Requirement(f"x; {marker}"), "a-b", None) is expected


async def test_a_name_that_is_not_copied_does_not_reach_a_public_namesake(serve, upstream):
    origin = await serve(ORIGIN)
    await origin.publish(wheel("acme", "1.0"), wheel("secret"), index="team")
    upstream.add(*(wheel(name, "99") for name in ("acme", "secret", "later", "lib")))
    url = f"{origin.base}/team/"
    gate = await serve(config(url, 'projects = ["acme>5"]', upstream))
    await sync(gate)
    await origin.publish(wheel("later"), index="team")
    await sync(gate)
    found = [await gate.versions(name, "all") for name in ("acme", "secret", "later", "lib")]
    assert found == [[], [], [], ["99"]]
    await gate.restart(config(url, 'projects = ["acme", "new"]', upstream))
    assert (await gate.simple("new", "all")).status == 503


async def test_bytes_in_the_store_are_not_downloaded_unless_damaged(serve, upstream):
    good, bad = wheel("lib", "1.0"), wheel("lib", "2.0")
    upstream.add(good, bad)
    gate = await serve(config(upstream.url, 'projects = ["lib"]', upstream))
    for dist in (good, bad):
        await gate.get(dist.path("pypi"))
    await gate.restart()
    (gate.data / "blobs" / bad.sha256[:2] / bad.sha256[2:]).write_bytes(bytes(len(bad.data)))
    upstream.requests.clear()
    assert ((await sync(gate)).files_reused, downloads(upstream)) == (1, names(bad))
    assert [(await gate.get(d.path("team"))).body for d in (good, bad)] == [good.data, bad.data]


async def test_provenance_is_copied_and_a_failure_is_retried(serve, upstream):
    dist = wheel("lib")
    document = add_attested(upstream, dist)
    upstream.script(f"/integrity/{dist.filename}", 404)
    gate = await serve(config(upstream.url, 'projects = ["lib"]'))
    assert "provenance" in (await sync(gate)).setbacks["lib"]
    assert (await sync(gate)).setbacks == {}
    assert (await gate.get(dist.path("team") + "/provenance")).body == document


@pytest.mark.parametrize("has_changelog", [True, False])
async def test_a_crawl_resumes_and_changes_cost_their_pages(
    serve, upstream, monkeypatch, has_changelog
):
    warehouse = Warehouse(upstream) if has_changelog else None
    upstream.add(*(wheel(f"p{n}") for n in range(30)), serial=1)
    gate = await serve(config(upstream.url, 'projects = ["*"]'))
    monkeypatch.setattr(follower, "PROJECTS_AT_ONCE", 1)

    def die(done, total):
        if done == 20:
            raise InterruptedError

    def pages_asked():
        count = len(upstream.asked("/simple/p"))
        upstream.requests.clear()
        return count

    with pytest.raises(InterruptedError):
        await gate.running.app.indexes.follower("team").sync(die)
    assert pages_asked() == 20
    assert ((await sync(gate)).files_added, pages_asked()) == (10, 10)
    for n in range(3):
        upstream.add(wheel(f"p{n}", "2.0"), serial=5 + n)
        if warehouse:
            warehouse.rows.append(Row(f"p{n}", "2.0", 0, "add file", 5 + n))
    assert ((await sync(gate)).files_added, pages_asked()) == (3, 3)


async def test_gc_frees_what_rules_and_locks_do_not_need(serve, upstream, tmp_path):
    old, locked, new = (wheel("lib", v) for v in ("1.0", "2.0", "3.0"))
    dropped, unused, ours = wheel("dropped"), wheel("unused"), wheel("ours")
    tool, helper = wheel("tool", "1.0", ["helper"]), wheel("helper")
    upstream.add(old, locked, new, dropped, unused, tool, helper)
    gate = await serve(config(upstream.url, 'projects = ["lib", "dropped"]', upstream))
    await gate.publish(ours)
    await sync(gate)
    for dist in (unused, tool, helper):
        await gate.get(dist.path("pypi"))
    await gate.restart(config(upstream.url, 'projects = ["lib"]\nkeep_latest = 1', upstream))
    await sync(gate)
    assert (await gc(gate, "--dry-run"))[0] == names(old, locked, dropped)
    assert has_blob(gate, old)
    (tmp_path / "empty.txt").write_text("")
    refused = await gate.command("gc", "--keep", tmp_path / "empty.txt", check=False)
    assert (refused.code, "names no package" in refused.err) == (1, True)
    (tmp_path / "a.txt").write_text("tool")
    (tmp_path / "poetry.lock").write_text('[metadata]\n[[package]]\nname="lib"\nversion="2"')
    freed, size = await gc(gate, "--keep", tmp_path / "a.txt", tmp_path / "poetry.lock")
    assert [f for f in freed if f.endswith(".whl")] == names(old, dropped, unused)
    assert size >= sum(len(dist.data) for dist in (old, dropped, unused))
    every = (old, dropped, unused, locked, new, tool, helper, ours)
    assert [has_blob(gate, dist) for dist in every] == [False] * 3 + [True] * 5
    assert await gate.versions("dropped", "all") == [], "the name stays owned"
    await gate.restart(config(upstream.url, 'projects = ["lib"]', upstream))
    await sync(gate)
    assert (await gate.get(old.path("team"))).body == old.data


async def test_what_gc_freed_under_rules_that_no_sync_saw_comes_back(serve, upstream):
    upstream.add(wheel("lib", "1.0"), wheel("lib", "2.0"))
    gate = await serve(config(upstream.url, 'projects = ["lib"]'))
    await sync(gate)
    await gate.restart(config(upstream.url, 'projects = ["lib"]\nkeep_latest = 1'))
    assert len((await gc(gate))[0]) == 1
    await gate.restart(config(upstream.url, 'projects = ["lib"]'))
    assert (await gate.running.app.indexes.follower("team").sync(dry_run=True)).files_added == 1
    await sync(gate)
    assert await gate.versions("lib", "team") == ["1.0", "2.0"]

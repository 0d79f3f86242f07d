import asyncio
import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.dists import sdist, wheel, zip_of
from tests.support.programs import eventually, install
from tests.support.upstream import reply
from wheelgate.core.times import iso
from wheelgate.formats.osv import Advisory

OLD, NEW = wheel("lib", "1.0"), wheel("lib", "2.0", size=5000)
DAY = 86400


def policy(lines):
    return f"[index.pypi.policy]\n{lines}"


def paths_to(dist, upstream):
    own = [dist.path(index, key) for index in ("main", "pypi") for key in (None, "-")]
    return [path + suffix for path in (*own, upstream.path(dist)) for suffix in ("", ".metadata")]


def record(name, project="lib", **fields):
    events = [{"introduced": "1.5"}, {"fixed": "2.1"}]
    package = {"ecosystem": "PyPI", "name": project}
    return {
        "id": name,
        "affected": [{"package": package, "ranges": [{"type": "ECOSYSTEM", "events": events}]}],
        **fields,
    }


@pytest.mark.field_case(18)
@pytest.mark.parametrize(
    ("lines", "rule"),
    [
        ('deny = ["LIB>=2"]', 'deny "LIB>=2"'),
        ('deny = ["l?b == 2.*"]', 'deny "l?b == 2.*"'),
        ('allow = ["lib<2", "other"]', "not in allow"),
        ('max_file_size = "4kB"', "max_file_size"),
        ("as_of = 2020-01-02", "as_of 2020-01-02"),
        ('advisories = "osv.json"', "advisory MAL-1, malware"),
    ],
)
async def test_a_rule_covers_every_route_to_a_file_that_is_already_cached(
    serve, upstream, lines, rule
):
    outer = '[index.outer]\nlayers = ["main"]\n'
    gate = await serve(more=outer)
    upstream.add(OLD)
    upstream.add(NEW, upload_time="2020-01-03T00:00:00Z")
    assert all([await gate.is_ok(path) for path in paths_to(NEW, upstream)])
    (gate.folder / "osv.json").write_text(json.dumps(record("MAL-1")))
    await gate.restart(gate.file.read_text() + policy(lines))
    for path in (*paths_to(NEW, upstream), NEW.path("outer")):
        refused = await gate.get(path)
        assert (refused.status, rule in refused.reason) == (403, True)
    for index in ("pypi", "main", "outer"):
        assert await gate.versions("lib", index) == ["1.0"]
        assert list((await gate.get(f"/{index}/pypi/lib/json")).json()["releases"]) == ["1.0"]


async def test_a_denied_name_is_never_sent_upstream_and_is_not_listed(serve, upstream):
    gate = await serve(more=policy('deny = ["evil-*"]'))
    upstream.add(wheel("evil-twin"), OLD)
    refused = await gate.simple("evil-twin")
    assert (refused.status, 'deny "evil-*"' in refused.reason, upstream.requests) == (403, True, [])
    assert (await gate.simple("")).json()["projects"] == [{"name": "lib"}]


async def test_a_denied_private_name_does_not_fall_through_but_an_unallowed_one_does(
    serve, upstream, new_upstream
):
    gpu = await new_upstream()
    gate = await serve(
        more=f'[index.local.policy]\ndeny = ["lib"]\n[index.gpu]\nupstream = "{gpu.url}"\n'
        '[index.gpu.policy]\nallow = ["torch"]\n[index.all]\nlayers = ["local", "gpu", "pypi"]'
    )
    upstream.add(wheel("lib", "99"), wheel("numpy"))
    await gate.publish(OLD)
    assert (await gate.simple("lib", "all")).status == 403
    assert (await gate.versions("numpy", "all"), gpu.requests) == (["1.0"], [])


async def test_filters_by_type_and_tag(serve, upstream):
    gate = await serve(
        more=policy('file_types = ["wheel"]\nwheel_tags = ["*-any", "cp3*-manylinux*"]')
    )
    linux = wheel("lib", tag="cp311-cp311-linux_x86_64.manylinux_2_17_x86_64")
    upstream.add(OLD, linux, sdist("lib"), wheel("lib", tag="cp311-cp311-win_amd64"))
    assert list(await gate.files("lib")) == [OLD.filename, linux.filename]


@pytest.mark.field_case(19)
async def test_a_cooldown_turns_resolvers_to_the_older_release(serve, upstream, tmp_path):
    gate = await serve(more=policy('min_age = "7d"\nmin_age_exempt = ["hotfix==2.0"]'))
    upstream.add(OLD, upload_time=iso(time.time() - 45 * DAY))
    upstream.add(
        NEW, wheel("hotfix", "2.0"), wheel("hotfix", "3.0"), upload_time=iso(time.time() - DAY)
    )
    for tool in ("pip", "uv"):
        assert await install(tool, gate.index_url(), "lib", "hotfix", cwd=tmp_path) == {
            "lib": "1.0",
            "hotfix": "2.0",
        }
    assert {"min_age 7d" in (await gate.get(path)).reason for path in paths_to(NEW, upstream)} == {
        True
    }
    assert upstream.asked(NEW.filename) == []


@pytest.mark.parametrize("dated", [True, False])
async def test_a_file_comes_of_age_with_no_upstream_change(serve, upstream, dated):
    gate = await serve(more=policy('min_age = "3s"'))
    upstream.add(NEW, upload_time=iso(time.time()) if dated else None)
    assert [await gate.versions("lib") for _ in range(2)] == [[], []]
    await eventually(lambda: gate.versions("lib"))
    assert len(upstream.requests) == 1


HIGH = {"severity": [{"type": "CVSS_V3", "score": "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:N/A:N"}]}


@pytest.mark.parametrize(
    ("fields", "lines", "is_blocked"),
    [
        (HIGH, "", False),
        (HIGH, 'severity = "high"', True),
        (HIGH, 'severity = "critical"', False),
        ({"database_specific": {"severity": "MODERATE"}}, 'severity = "medium"', True),
        ({}, 'severity = "low"', False),
        ({}, 'severity = "any"', True),
        ({"aliases": ["CVE-1"]}, 'severity = "any"\nignore_advisories = ["cve-1"]', False),
        ({"withdrawn": "2020-01-01T00:00:00Z"}, 'severity = "any"', False),
    ],
)
async def test_vulnerabilities_block_by_severity(
    serve, upstream, tmp_path, fields, lines, is_blocked
):
    (tmp_path / "osv").mkdir()
    (tmp_path / "osv" / "ALL.ZIP").write_bytes(
        zip_of({"a.json": "\ufeff" + json.dumps(record("GHSA-1", "LIB", **fields))})
    )
    gate = await serve(more=policy(f'advisories = "../osv"\n{lines}'))
    upstream.add(OLD, NEW)
    assert await gate.versions("lib") == ["1.0", "2.0"][: 2 - is_blocked]


async def test_advisories_from_a_url_refresh_and_outlive_an_outage(serve, upstream):
    upstream.blobs["/osv.zip"] = zip_of({"a.json": json.dumps(record("MAL-0", "other"))})
    gate = await serve(
        more=f'[index.main.policy]\nadvisories = "{upstream.base}/osv.zip"\n'
        'advisories_refresh = "50ms"'
    )
    upstream.add(OLD, NEW)
    await gate.publish(wheel("acme", "2.0"))
    assert await gate.versions("lib") == ["1.0", "2.0"]
    upstream.blobs["/osv.zip"] = json.dumps([record("MAL-1"), record("MAL-2", "acme")]).encode()

    async def is_blocked():
        return await gate.versions("lib") == ["1.0"]

    await eventually(is_blocked)
    assert await gate.versions("acme") == ["2.0"], "that record is about the public namesake"
    upstream.always = reply(text="<html>Sign in</html>")
    await asyncio.sleep(0.1)
    await gate.restart()
    assert await is_blocked()


@given(
    st.lists(st.integers(1, 20), unique=True, min_size=1).map(sorted), st.booleans(), st.randoms()
)
def test_ranges_hold_what_lies_between_their_events(bounds, inclusive, chance):
    end = "last_affected" if inclusive else "fixed"
    events = [(end if n % 2 else "introduced", str(bound)) for n, bound in enumerate(bounds)]
    chance.shuffle(events)
    ends = [*(bound + inclusive for bound in bounds[1::2]), 22]
    expected = {
        str(v) for first, last in zip(bounds[::2], ends, strict=False) for v in range(first, last)
    }
    advisory = Advisory("X", (), "lib", "any", "", (tuple(events),))
    assert advisory.affected(set(map(str, range(22)))) == expected


@pytest.mark.field_case(13)
@pytest.mark.parametrize("on_removal", ["hide", "yank"])
async def test_a_removal_upstream_keeps_the_bytes_and_a_quarantine_always_blocks(
    serve, upstream, on_removal
):
    gate = await serve(pypi=f'ttl = "0s"\non_removal = "{on_removal}"')
    upstream.add(OLD, NEW)
    await gate.running.app.indexes.cached_files["pypi"].fetch(
        "lib", (await gate.running.app.catalog.files("pypi", "lib", "-", NEW.filename))[0][0]
    )
    upstream.remove(NEW)
    upstream.blobs.clear()
    listed, got = await gate.files("lib"), await gate.get(NEW.path("main"))
    if on_removal == "yank":
        assert (listed[NEW.filename]["yanked"][:16], got.body) == ("removed upstream", NEW.data)
    else:
        assert (list(listed), got.status, "removed upstream" in got.reason) == (
            [OLD.filename],
            403,
            True,
        )
    assert (
        'wheelgate_upstream_removals_total{index="pypi"} 1' in (await gate.get("/-/metrics")).text
    )
    upstream.add(NEW)
    upstream.blobs.clear()
    assert (await gate.get(NEW.path("main"))).body == NEW.data
    upstream.extra["lib"] = {"project-status": {"status": "quarantined"}}
    assert (
        await gate.files("lib"),
        "quarantined" in (await gate.get(NEW.path("main"))).reason,
    ) == ({}, True)


@pytest.mark.field_case(18)
async def test_an_unexposed_layer_is_reached_only_through_its_overlays(serve, upstream):
    gate = await serve(pypi="exposed = false")
    upstream.add(OLD)
    assert await gate.is_ok(OLD.path("main"))
    for path in ("/pypi/simple/lib/", "/pypi/simple/", "/pypi/pypi/lib/json", OLD.path("pypi")):
        assert (await gate.get(path)).status == 404


@pytest.mark.field_case(15, 17)
async def test_explain_says_who_answers_and_why_files_are_left_out(serve, upstream):
    gate = await serve(more=policy('deny = ["lib>=2"]'))
    upstream.add(OLD, NEW)
    assert 'deny "lib>=2" (policy of pypi)' in (await gate.command("explain", "main", "LIB")).out
    await gate.publish(wheel("lib", "0.1"))
    upstream.requests.clear()
    why = json.loads((await gate.command("explain", "main", "lib", "--json")).out)
    assert [(layer["name"], layer["answers"]) for layer in why["layers"]] == [
        ("local", True),
        ("pypi", False),
    ]
    assert [(f["version"], f["left_out"]) for f in why["files"]] == [
        ("0.1", None),
        ("1.0", "shadowed by local"),
    ]
    assert upstream.requests == []


def test_a_range_with_an_unreadable_start_blocks_up_to_its_fix():
    events = (("introduced", "spring"), ("fixed", "2"))
    assert Advisory("X", (), "lib", "any", "", (events,)).affected({"1", "2"}) == {"1"}

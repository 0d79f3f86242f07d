import json

import pytest

from tests.airgap.commands import report, wheelgate
from tests.airgap.test_bundles import blobs_in
from tests.airgap.test_prefetch import uv_lock
from tests.support.dists import wheel
from tests.support.gateway import standard
from wheelgate.store.tables import pages

OLD, NEW, OURS = wheel("lib"), wheel("lib", "2.0"), wheel("ours")
MALWARE = {
    "id": "MAL-1",
    "affected": [{"package": {"ecosystem": "PyPI", "name": "lib"}, "versions": ["2.0"]}],
}


@pytest.fixture
async def gap(gap, upstream):
    upstream.add(OLD)
    upstream.add(NEW, upload_time="2099-01-01T00:00:00Z")
    await gap.hold(OLD, NEW)
    await gap.near.publish(OURS)
    (gap.near.folder / "osv.json").write_text(json.dumps(MALWARE))

    async def configure(more=""):
        await gap.near.restart(standard(upstream.url, top='default_index = "main"', more=more))
        upstream.requests.clear()

    gap.configure = configure
    return gap


async def carry(gap, name, *options):
    exported = await report(*gap.exporting(name, *options))
    await report(*gap.importing(name))
    return {file["filename"]: file for file in exported["left_out"]}


async def served(gap, index="main"):
    return [d for d in (OLD, NEW, OURS) if await gap.far.is_ok(d.path(index))]


@pytest.mark.parametrize("index", ["main", "pypi"])
@pytest.mark.parametrize(
    "rule",
    ['deny = ["lib>1"]', 'min_age = "7d"\nmin_age_exempt = ["ours"]', 'advisories = "osv.json"'],
)
async def test_a_blocked_file_is_left_out_until_it_is_allowed(gap, index, rule):
    await gap.configure(f"[index.{index}.policy]\n{rule}")
    left = await carry(gap, "1.tar")
    assert list(left) == [NEW.filename]
    assert f"policy of {index}" in left[NEW.filename]["reason"]
    assert blobs_in(gap.folder / "1.tar") == {OLD.sha256, OURS.sha256}
    await gap.configure()
    assert not await carry(gap, "2.tar", "--since", gap.folder / "1.tar")
    assert await served(gap) == [OLD, NEW, OURS]


@pytest.mark.parametrize("is_incremental", [True, False])
async def test_what_was_sent_is_withdrawn_and_comes_back(gap, upstream, is_incremental):
    def since(name):
        return ("--since", gap.folder / name) if is_incremental else ()

    await carry(gap, "1.tar")
    await gap.configure('[index.main.policy]\ndeny = ["lib", "ours"]')
    left = await carry(gap, "2.tar", *since("1.tar"))
    assert [file["withdrawn"] for file in left.values()] == [True] * 3
    assert not upstream.requests
    assert await served(gap) == await served(gap, "pypi") == await served(gap, "local") == []
    await gap.configure()
    await carry(gap, "3.tar", *since("2.tar"))
    assert await served(gap) == [OLD, NEW, OURS]


@pytest.mark.parametrize("options", [(), ("--index", "pypi"), ("--offline",)])
async def test_a_public_namesake_is_neither_carried_nor_asked_about(gap, upstream, options):
    await gap.near.publish(wheel("lib", "0.1"))
    upstream.requests.clear()
    ran = await wheelgate(*gap.exporting("1.tar", *options))
    assert f"Left out {OLD.filename} in pypi: local owns the name in main" in ran.out
    assert not blobs_in(gap.folder / "1.tar") & {OLD.sha256, NEW.sha256}
    assert not upstream.requests


async def test_a_private_upstream_is_asked_before_the_public_one(gap, upstream, new_upstream):
    private = await new_upstream()
    private.add(wheel("lib", "0.1"))
    config = standard(
        upstream.url, more=f'[index.corp]\nupstream = "{private.url}"\npublic = false'
    )
    await gap.near.restart(config.replace('"local", "pypi"', '"local", "corp", "pypi"'))
    upstream.requests.clear()
    assert "corp owns" in (await carry(gap, "1.tar"))[OLD.filename]["reason"]
    assert not upstream.requests


async def test_a_quarantine_found_by_the_export_counts(gap, upstream):
    upstream.extra["lib"] = {"project-status": {"status": "quarantined"}}
    (lock := gap.folder / "uv.lock").write_text(uv_lock(OLD))
    assert "quarantined" in (await wheelgate(*gap.exporting("0.tar", "--lock", lock), code=1)).err
    assert "quarantined" in (await carry(gap, "1.tar"))[OLD.filename]["reason"]
    assert blobs_in(gap.folder / "1.tar") == {OURS.sha256}


async def test_overlays_that_disagree_each_keep_their_answer(gap, upstream):
    strict = '[index.strict]\nlayers = ["main"]\n'
    await gap.configure(strict + '[index.strict.policy]\ndeny = ["lib>1"]')
    top = 'offline = true\ndefault_index = "main"'
    await gap.far.restart(standard(upstream.url, top=top, more=strict))
    assert not await carry(gap, "1.tar")
    assert await served(gap) == [OLD, NEW, OURS]
    assert await served(gap, "strict") == [OLD, OURS]
    assert list(await carry(gap, "2.tar", "--index", "strict")) == [NEW.filename]
    assert await served(gap) == [OLD, NEW, OURS]


async def test_a_404_is_named_until_it_is_confirmed(gap, upstream):
    del upstream.projects["lib"]
    assert "404 for lib" in (await wheelgate(*gap.exporting("1.tar"))).err
    await gap.near.restart(standard(upstream.url, pypi='not_found_grace = "0s"'))
    assert list(await carry(gap, "2.tar")) == [OLD.filename, NEW.filename]
    assert await served(gap) == [OURS]


async def test_a_project_whose_page_was_dropped_is_named_or_withdrawn(gap):
    await carry(gap, "1.tar")
    await gap.near.running.app.store.db.write(pages.forget, "pypi", "lib")
    since = "--since", gap.folder / "1.tar"
    ran = await wheelgate(*gap.exporting("2.tar", *since, "--offline"))
    assert "no longer has a page for lib" in ran.err
    await gap.configure('[index.main.policy]\ndeny = ["lib"]')
    assert list(await carry(gap, "3.tar", *since)) == [OLD.filename, NEW.filename]
    assert await served(gap) == [OURS]


async def test_a_file_cached_before_a_licence_was_denied_is_not_exported(gap, upstream):
    free, denied = wheel("licensed", "1"), wheel("licensed", "2", fields="License: GPL-3.0-only")
    upstream.add(free, denied)
    await gap.hold(free, denied)
    policy = '[index.main.policy]\ndeny_licenses = ["GPL-*"]'
    await gap.near.restart(standard(upstream.url, main=policy))
    await gap.carry("1.tar")
    assert await gap.far.versions("licensed") == ["1"]


async def test_a_waiver_on_an_overlay_carries_what_its_layer_holds_back(gap):
    await gap.configure('[index.pypi.policy]\nmin_age = "7d"')
    waiver = {"index": "main", "rule": "lib==2.0", "for": "1d", "reason": "The fix"}
    assert (await gap.near.request("POST", "/-/api/waive", json=waiver)).status < 300
    (warning,) = (await report(*gap.exporting("one.tar")))["warnings"]
    assert warning.startswith(f"pypi blocks {NEW.filename}, but an overlay above it serves")
    await report(*gap.importing("one.tar"))
    assert await served(gap) == [OLD, NEW, OURS]


async def test_an_inner_overlay_hides_what_the_outer_one_has_from_an_earlier_layer(gap, upstream):
    more = '[index.outer]\nlayers = ["local", "main"]\n'
    await gap.configure(more + '[index.main.policy]\ndeny = ["ours==1.0"]')
    await gap.far.restart(standard(upstream.url, top="offline = true", more=more))
    await carry(gap, "one.tar")
    assert [await served(gap), await served(gap, "outer")] == [[OLD, NEW], [OLD, NEW, OURS]]


async def test_a_public_project_is_served_behind_a_private_upstream_that_lacks_it(
    gap, upstream, new_upstream
):
    corp = await new_upstream()
    more = f'[index.corp]\nupstream = "{corp.url}"\npublic = false'
    for gate, top in ((gap.near, ""), (gap.far, "offline = true")):
        config = standard(upstream.url, top=top, more=more)
        await gate.restart(config.replace('"local", "pypi"', '"local", "corp", "pypi"'))

    await carry(gap, "unasked.tar", "--offline")
    assert await served(gap) == [OURS]
    await carry(gap, "lacks.tar")
    assert await served(gap) == [OLD, NEW, OURS]
    assert (await gap.far.simple("other")).status == 503

    corp.add(wheel("lib", "9.0"))
    await carry(gap, "has.tar")
    assert await served(gap) == [OURS]
    assert "corp may own lib" in (await gap.far.simple("lib")).reason

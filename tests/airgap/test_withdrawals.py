import json
import shutil

import pytest

from tests.airgap.commands import report, wheelgate
from tests.gateway.routes.test_osv import FLAW, ask, listed, query
from tests.released.make import HERE
from tests.released.opening import new_gateway, old_gateway, running
from tests.support.dists import wheel
from tests.support.gateway import standard
from tests.support.programs import run, tool
from wheelgate.airgap.bundles.keys import create_key
from wheelgate.store.tables import cached_files

OLD, NEW, OTHER = wheel("lib"), wheel("lib", "2.0"), wheel("other")
UNRELATED = {"id": "X-1", "affected": [{"package": {"ecosystem": "PyPI", "name": "x"}}]}


@pytest.fixture
async def gap(gap, upstream):
    upstream.add(OLD, NEW, OTHER)
    await gap.hold(OLD, NEW, OTHER)

    async def advise(*records, policy=""):
        (gap.near.folder / "osv.json").write_text(json.dumps([UNRELATED, *records]))
        more = f'[index.main.policy]\nadvisories = "osv.json"\n{policy}'
        await gap.near.restart(standard(upstream.url, more=more))

    gap.advise = advise
    return gap


async def test_a_withdrawal_holds_on_every_route_against_any_other_bundle(
    gap, upstream, serve, new_upstream
):
    await gap.carry("1.tar")
    await wheelgate(*gap.exporting("stale.tar"))
    paths = [OLD.path("main"), OLD.path("pypi"), OLD.path("main") + ".metadata", upstream.path(OLD)]
    assert all([await gap.far.is_ok(path) for path in paths])
    first, ahead = gap.near, await new_upstream()
    ahead.add(OLD, NEW, serial=10**6)
    second = gap.near = await serve(standard(ahead.url))
    await gap.hold(OLD, NEW)
    await gap.carry("ahead1.tar")

    gap.near = first
    upstream.remove(OLD)
    await gap.carry("2.tar")  # Its page is older than the one there, and it has no --since.
    assert "older" in (await wheelgate(*gap.importing("stale.tar"), code=1)).err
    gap.near = second
    await gap.carry("ahead2.tar")
    for path in paths:
        reply = await gap.far.get(path)
        assert (reply.status, b"withdrawn by a bundle (removed" in reply.body) == (403, True)
    assert await gap.far.versions("lib") == ["2.0"]
    await wheelgate(gap.far, "check")


async def test_a_narrower_export_withdraws_what_was_sent_and_evicted(gap, upstream):
    await gap.carry("1.tar")

    def evict(connection):
        cached_files.forget(connection, cached_files.in_every_index(connection, "lib"))

    await gap.near.running.app.store.db.write(evict)
    upstream.extra["lib"] = {"project-status": {"status": "quarantined"}}
    await gap.carry("2.tar")
    changes = (await report(gap, "bundle", "show", "2.tar"))["changes"]
    withdrawn = [c["sha256"] for c in changes if c["action"] == "withdraw"]
    assert withdrawn == [OLD.sha256, NEW.sha256]
    assert (await gap.far.get(OLD.path("main"))).status == 403
    del upstream.extra["lib"]
    await gap.carry("3.tar")
    assert await gap.far.is_ok(OLD.path("main"))


async def test_blocks_begin_and_end_but_leave_local_ones(gap):
    for path in ("/simple/lib/", "/simple/never/", "/simple/wanted/", OLD.path("main")):
        assert (await gap.far.get(path)).status == 503
    await gap.carry("1.tar")
    await wheelgate(gap.far, "block", "other", "--reason", "ours")
    for rule in ("lib", "other", "never", "wanted==1"):
        await wheelgate(gap.near, "block", rule, "--reason", "theirs")
    await gap.carry("2.tar", "--since", gap.folder / "1.tar")
    assert not await gap.far.is_ok(NEW.path("main"))
    assert [miss["requirement"] for miss in await report(gap.far, "misses")] == ["wanted"]

    for rule in ("lib", "other"):
        await wheelgate(gap.near, "unblock", rule)
    await gap.carry("3.tar")
    assert await gap.far.is_ok(NEW.path("main"))
    assert b"ours" in (await gap.far.get(OTHER.path("main"))).body


async def test_a_withdrawn_name_is_not_a_miss(gap, upstream):
    await gap.carry("1.tar")
    await gap.near.restart(standard(upstream.url, more='[index.pypi.policy]\ndeny = ["lib"]'))
    await gap.carry("2.tar")
    for path in ("/simple/lib/", OLD.path("main")):
        assert not await gap.far.is_ok(path)
    assert await report(gap.far, "misses") == []


async def test_advisories_follow_files_and_unknown_is_not_clean(gap):
    await gap.carry("0.tar")
    assert [flaw["id"] for flaw in await listed(gap.far)] == ["NOT-AUDITED"]
    assert (await ask(gap.far, query())).status == 503
    await gap.advise()
    await gap.carry("1.tar", "--since", gap.folder / "0.tar")
    assert (await listed(gap.far), (await ask(gap.far, query())).json()) == ([], {})

    await gap.advise(FLAW)
    assert (await gap.carry("2.tar", "--since", gap.folder / "1.tar"))["changes"] == 1
    assert [flaw["id"] for flaw in await listed(gap.far)] == [FLAW["id"]]
    assert await listed(gap.far, "2.0") == []
    assert (await ask(gap.far, query())).json() == (await ask(gap.near, query())).json()
    assert (await gap.far.get("/main/osv/v1/vulns/GHSA-aaaa")).json()["id"] == FLAW["id"]
    assert (await ask(gap.far, query(name="undelivered"))).status == 503

    await gap.advise(FLAW, policy='severity = "low"')
    await gap.carry("3.tar", "--since", gap.folder / "2.tar")
    assert await gap.far.versions("lib") == ["2.0"]
    assert [flaw["id"] for flaw in await listed(gap.far)] == [FLAW["id"]]
    withdrawal = (await report(gap, "bundle", "show", "3.tar"))["changes"][0]
    assert (withdrawal["action"], withdrawal["advisories"][0]["id"]) == ("withdraw", FLAW["id"])


async def test_a_file_sent_in_format_1_is_withdrawn_and_stays_so_after_a_restore(tmp_path):
    fixture, (key, trust, _) = HERE / "0001", create_key(str(tmp_path / "new"))
    near = old_gateway(fixture, tmp_path / "near", None)
    far, restored = (new_gateway(fixture, tmp_path / name, None) for name in ("far", "restored"))
    first, second = shutil.copy(fixture / "bundle.tar", tmp_path), tmp_path / "2.tar"
    assert "format 1" in (await wheelgate(far, "bundle", "sign", first, "--key", key, code=1)).err
    assert "public-1.0" in (await wheelgate(far, "bundle", "show", first)).out
    await wheelgate(far, "bundle", "import", first, "--trust", fixture / "transfer.pub")
    await wheelgate(near, "hide", "pypi", "public", "1.0")
    await wheelgate(near, "bundle", "export", second, "--key", key, "--since", first)
    await wheelgate(far, "bundle", "import", second, "--trust", trust)
    await wheelgate(far, "backup", "create", tmp_path / "backup")
    await wheelgate(restored, "backup", "restore", tmp_path / "backup")
    await wheelgate(restored, "check")
    async with running(restored):
        reply = await restored.get("/packages/main/public/-/public-1.0-py3-none-any.whl")
    assert (reply.status, b"withdrawn by a bundle" in reply.body) == (403, True)


# pip-audit has no option for the address of its PyPI service.
AUDIT = """
import sys, urllib.parse, requests
from pip_audit._cli import audit
base, get = sys.argv.pop(1), requests.Session.get
requests.Session.get = lambda s, url, **k: get(s, base + urllib.parse.urlsplit(url).path, **k)
audit()
"""


@pytest.mark.services
@pytest.mark.parametrize("service", ["pypi", "osv"])
async def test_pip_audit_inside(gap, service):
    (gap.folder / "pins.txt").write_text("lib==1.0\nother==1.0\n")
    base = gap.far.index_url().removesuffix("/simple/")
    command = tool("pip-audit", "python"), "-c", AUDIT, base, "-r", "pins.txt", "-f", "json"
    command += "--no-deps", "--disable-pip", "--cache-dir", "audit-cache", "-s", service
    command += "--osv-url", f"{base}/osv/v1/query"

    async def audit():
        ran = await run(*command, cwd=gap.folder, check=False)
        found = json.loads(ran.out)["dependencies"] if ran.out else []
        return ran.code, {each["name"]: [v["id"] for v in each["vulns"]] for each in found}

    await gap.carry("1.tar")
    assert (await audit())[0] == 1
    await gap.advise()
    await gap.carry("2.tar")
    assert await audit() == (0, {"lib": [], "other": []})
    await gap.advise(FLAW, policy='severity = "low"')
    await gap.carry("3.tar")
    code, found = await audit()
    assert (code, len(found["lib"]), found["other"]) == (1, 1, [])
    assert found["lib"][0] in ("GHSA-aaaa", "CVE-1")

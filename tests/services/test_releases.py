import json
import time

import pytest

from tests.support.dists import sdist, wheel
from tests.support.programs import install
from wheelgate.services.maintenance.housekeeping import run_housekeeping

OLD, NEW, SOURCE = wheel("acme", "1.0"), wheel("acme", "2.0"), sdist("acme", "2.0")


async def actions(gate, since):
    return [(row[1], row[3]) for row in await gate.rpc("changelog_since_serial", since)]


@pytest.fixture
async def gate(serve):
    gate = await serve(more="[index.stable]\nhosted = true")
    await gate.publish(OLD, NEW, SOURCE)
    return gate


async def test_a_yank_by_command_turns_pip_away_at_once(gate, tmp_path):
    await gate.files("acme"), await gate.files("acme")
    await gate.command("yank", "main", "ACME", "2.0.0", "--reason", "It <breaks>")
    assert [f["yanked"] for f in (await gate.files("acme")).values()] == [
        False,
        *["It <breaks>"] * 2,
    ]
    assert await install("pip", gate.index_url(), "acme", cwd=tmp_path) == {"acme": "1.0"}
    undone = await gate.command("unyank", "local", "acme", "--file", NEW.filename, "--json")
    assert json.loads(undone.out) == {"changed": [NEW.filename]}
    assert sorted(await actions(gate, 3)) == [
        ("2.0", f"unyank {NEW.filename}"),
        ("2.0", f"yank {NEW.filename}"),
        ("2.0", f"yank {SOURCE.filename}"),
    ]


async def test_doing_it_again_writes_no_row_and_a_wrong_name_is_an_error(gate):
    assert [
        len((await gate.act("yank", "acme", version="1.0")).json()["changed"]) for _ in "12"
    ] == [1, 0]
    assert await gate.rpc("changelog_last_serial") == 4
    assert (await gate.act("yank", "acme", version="3")).status == 404
    assert (await gate.act("yank", "acme", verison="1.0")).status == 400


async def test_a_deleted_file_comes_back_for_30_days(gate, monkeypatch):
    await gate.act("delete", "acme", version="2.0")
    assert (await gate.versions("acme"), (await gate.get(NEW.path("main"))).status) == (
        ["1.0"],
        404,
    )
    assert (await gate.upload(wheel("acme", "2.0", salt="x"))).status == 409
    await gate.act("restore", "acme", file=NEW.filename)
    assert (await gate.get(NEW.path("main"))).body == NEW.data
    assert (await actions(gate, 5)) == [("2.0", f"restore {NEW.filename}")]
    monkeypatch.setattr("wheelgate.hosted.lifecycle.RESTORABLE_FOR", 0)
    await run_housekeeping(
        gate.running.app.store, gate.running.app.indexes, gate.running.app.settings.max_cache_size
    )
    assert (await gate.act("restore", "acme", file=SOURCE.filename)).status == 404
    assert {p.name for p in gate.data.glob("blobs/*/*")} == {OLD.sha256[2:], NEW.sha256[2:]}


async def test_only_an_admin_deletes_for_good_and_a_promoted_copy_stays(gate):
    await gate.act("promote", "acme", to="stable", version="1.0")
    writer = await gate.token("write:local:*")
    assert (await gate.act("delete", "acme", permanent=True, token=writer)).status == 403
    await gate.act("delete", "acme", permanent=True)
    assert [p.name for p in gate.data.glob("blobs/*/*")] == [OLD.sha256[2:]]
    assert (await gate.get(OLD.path("stable") + ".metadata")).body == OLD.metadata
    assert (await gate.upload(NEW)).status == 409


@pytest.mark.field_case(14)
async def test_a_name_stays_owned_until_an_admin_releases_it(gate, upstream):
    upstream.add(wheel("acme", "99.0"))
    assert (await gate.act("release-name", "acme")).status == 409
    await gate.act("delete", "acme")
    assert (await gate.versions("acme"), upstream.requests) == ([], [])
    assert (
        await gate.act("release-name", "acme", token=await gate.token("write:local:*"))
    ).status == 403
    await gate.command("release-name", "local", "acme")
    assert await gate.versions("acme") == ["99.0"]


async def test_promotion_keeps_times_and_is_all_or_nothing(gate):
    await gate.publish(sdist("acme", "2.0", fields="Other: bytes"), index="stable")
    assert (await gate.act("promote", "acme", to="stable", version="2.0")).status == 409
    assert list(await gate.files("acme", "stable")) == [SOURCE.filename]
    await gate.command("promote", "local", "stable", "acme", "1.0")
    there, here = [(await gate.files("acme", i))[OLD.filename] for i in ("stable", "local")]
    assert there["upload-time"] == here["upload-time"]
    assert await actions(gate, 4) == [("1.0", f"add file {OLD.filename}")]


async def test_an_upstream_file_changes_only_as_seen_through_the_overlay(gate, upstream):
    one, two = wheel("lib", "1.0"), wheel("lib", "2.0")
    upstream.add(one, two)
    await gate.get(two.path("main"))
    assert "hidden but not deleted" in (await gate.act("delete", "lib", "main")).reason
    await gate.act("hide", "lib", "main", version="2.0")
    await gate.act("yank", "lib", "main", version="1.0", reason="old")
    assert [f["yanked"] for f in (await gate.files("lib")).values()] == ["old"]
    assert "hidden in main" in (await gate.get(two.path("main"))).reason
    assert [f["yanked"] for f in (await gate.files("lib", "pypi")).values()] == [False, False]
    await gate.act("restore", "lib", "main")
    await gate.act("unyank", "lib", "main")
    assert [f["yanked"] for f in (await gate.files("lib")).values()] == [False, False]
    assert [action.split()[0] for _, action in await actions(gate, 3)] == [
        "hide",
        "yank",
        "restore",
        "unyank",
    ]


async def test_a_grant_elsewhere_in_the_overlay_changes_no_hosted_file(gate):
    token = await gate.token("read:local:*", "write:pypi:*")
    assert (await gate.act("delete", "acme", "main", token=token)).status == 403
    assert await gate.rpc("changelog_last_serial") == 3


@pytest.mark.field_case(1, 4)
async def test_refresh_clears_a_miss_and_can_reset_the_serial(gate, upstream):
    assert (await gate.simple("lib")).status == 404
    upstream.add(wheel("lib"), serial=100)
    await gate.command("refresh", "main", "lib")
    assert await gate.versions("lib") == ["1.0"]
    upstream.add(wheel("lib", "2.0"), serial=5)
    assert "--reset-serial" in (await gate.act("refresh", "lib", "main")).reason
    await gate.act("refresh", "lib", "main", reset_serial=True)
    assert await gate.versions("lib") == ["1.0", "2.0"]
    await gate.act("refresh", "acme", "main")
    assert upstream.asked("acme") == []


@pytest.mark.field_case(26, 39)
async def test_every_serial_agrees_after_each_change(gate):
    for verb in ("yank", "unyank", "delete", "restore"):
        started = int(time.time())
        await gate.act(verb, "acme", version="1.0", reason="why")
        head = await gate.rpc("changelog_last_serial")
        page, api = await gate.simple("acme", "local"), await gate.get("/local/pypi/acme/json")
        assert {int(r.headers["X-PyPI-Last-Serial"]) for r in (page, api)} == {head}
        assert api.json()["last_serial"] == page.json()["meta"]["_last-serial"] == head
        assert (await gate.simple("", "local")).json()["projects"] == [
            {"name": "acme", "_last-serial": head}
        ]
        assert (await gate.rpc("changelog_since_serial", head - 1))[0][2] >= started
        old = [(f["yanked"], f["yanked_reason"]) for f in api.json()["releases"].get("1.0", [])]
        assert old == {"yank": [(True, "why")], "delete": []}.get(verb, [(False, None)])


async def test_the_reason_for_a_delete_is_audited(gate):
    await gate.act("delete", "acme", version="1.0", reason="Leaks a key")
    newest = (await gate.get("/-/api/activity?log=audit")).json()["events"][0]
    assert (newest["action"], newest["index"]) == ("delete acme 1.0: Leaks a key", "local")


@pytest.mark.parametrize(("first", "then"), [("unyank", "yank"), ("yank", "unyank")])
async def test_a_restored_file_is_as_the_rest_of_its_release(gate, first, then):
    for verb, file in [(first, None), ("delete", NEW.filename), (then, None), ("restore", None)]:
        assert (await gate.act(verb, "acme", version="2.0", file=file)).status == 200
    files = await gate.files("acme")
    assert {files[each.filename]["yanked"] for each in (NEW, SOURCE)} == {then == "yank"}


async def test_a_file_that_was_deleted_when_its_release_was_hidden_stays_hidden(gate):
    await gate.act("delete", "acme", file=NEW.filename)
    await gate.act("hide", "acme", "main", version="2.0")
    await gate.act("restore", "acme", version="2.0")
    assert await gate.versions("acme") == ["1.0"]


@pytest.mark.parametrize(("verb", "back"), [("unhide", SOURCE), ("undelete", NEW)])
async def test_restore_asks_which_where_files_are_deleted_and_hidden(gate, verb, back):
    await gate.act("delete", "acme", file=NEW.filename)
    await gate.act("hide", "acme", file=SOURCE.filename)
    refused = await gate.act("restore", "acme", version="2.0")
    assert (refused.status, "undelete or unhide" in refused.reason) == (409, True)
    await gate.command(verb, "local", "acme", "2.0")
    assert set(await gate.files("acme")) == {OLD.filename, back.filename}


async def test_a_file_that_policy_leaves_out_is_not_promoted(serve):
    gate = await serve(
        more='[index.stable]\nhosted = true\n[index.local.policy]\ndeny = ["acme>1"]'
    )
    await gate.publish(NEW)
    refused = await gate.act("promote", "acme", to="stable", version="2.0")
    assert (refused.status, (await gate.simple("acme", "stable")).status) == (403, 404)

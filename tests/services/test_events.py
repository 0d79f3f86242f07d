import csv
import io

import pytest

from tests.support.dists import sdist, wheel
from wheelgate.core.actors import Actor
from wheelgate.core.event_kinds import KINDS
from wheelgate.hosted.replication.lag import note_sync
from wheelgate.store.tables.events import record
from wheelgate.store.tables.followed import SyncState

STAGE = "[index.stage]\nhosted = true\n"


async def events(gate, path="events", **options):
    return (await gate.get(f"/-/api/{path}", **options)).json()["events"]


async def test_each_act_is_its_own_kind(nodes):
    gate, other = await nodes(more=STAGE)
    start = (await gate.get("/-/api/events?after=0")).json()["next_after"]
    await gate.publish(wheel("acme"), sdist("acme"), index="main")
    await gate.act("promote", "acme", "main", to="stage", version="1.0")
    await gate.act("yank", "acme", "main", reason="Broken")
    for verb in ("unyank", "unyank", "hide", "unhide", "delete", "undelete"):
        await gate.act(verb, "acme", "main")
    await gate.act("delete", "acme", permanent=True)
    await gate.act("release-name", "acme")

    found = await events(other, f"events?after={start}")
    assert [each["id"] for each in found] == list(range(start + 1, start + 12))
    assert [(each["kind"], each["action"], each["index"], each["through"]) for each in found] == [
        *[("upload", "upload acme 1.0", "local", "main")] * 2,
        ("promote", "promote acme 1.0 from local", "stage", "main"),
        ("yank", "yank acme 1.0: Broken", "local", "main"),
        ("unyank", "unyank acme 1.0", "local", "main"),
        ("hide", "hide acme 1.0", "main", None),
        ("unhide", "unhide acme 1.0", "main", None),
        ("delete", "delete acme 1.0", "local", "main"),
        ("undelete", "undelete acme 1.0", "local", "main"),
        ("erase", "permanently delete acme 1.0", "local", None),
        ("release_name", "release name acme", "local", None),
    ]
    assert len(found[3]["details"]["files"]) == 2
    assert await events(other, "activity?log=events&index=main") == found[8::-1]
    assert await events(other, "activity?log=events&kind=erase") == [found[9]]
    assert await events(other, f"events?after={start + 11}") == []


async def test_filters_by_token_and_by_actor_in_any_case(gate):
    token = await gate.token("write:local:*", name="CI")
    await gate.upload(wheel("acme"), token=token)
    for log in ("events", "journal"):
        assert [each["actor"] for each in await events(gate, f"activity?log={log}&actor=cI")] == [
            "CI"
        ]
    [made] = await events(gate, "activity?log=events&token=ci")
    assert (made["kind"], made["subject"]) == ("token_create", "CI")
    assert await events(gate, f"activity?log=events&token={made['details']['id']}") == [made]
    assert await events(gate, "activity?log=events&token=%25") == []
    for bad in ("events?after=-1", "activity?log=events&kind=x", "activity?kind=yank"):
        assert (await gate.get(f"/-/api/{bad}")).status == 400


async def test_a_reader_sees_only_what_is_theirs(serve):
    gate = await serve(more=STAGE + '[index.inner]\nlayers = ["local", "stage"]')
    await gate.publish(wheel("acme"), index="stage")
    await gate.act("promote", "acme", "stage", to="local", version="1.0")
    await gate.act("yank", "acme", "main", reason="Broken")
    await gate.act("delete", "acme", "inner", reason="Leaks a key")
    token = await gate.token("read:local:acme")
    found = await events(gate, "activity?log=events", token=token)
    assert [each["action"] for each in found] == [
        "delete acme 1.0",
        "yank acme 1.0: Broken",
        "promote acme 1.0",
    ]
    exported = (await gate.get("/-/activity.csv", token=token)).text
    assert "Broken" in exported
    for hidden in ("Leaks", "stage", "inner", "token_create"):
        assert hidden not in exported + str(found)
    for path in ("api/events", "activity.csv?log=audit", "api/activity?log=events&token=x"):
        assert (await gate.get(f"/-/{path}", token=token)).status == 403


async def test_the_export_has_every_page_and_no_formula(gate, monkeypatch):
    monkeypatch.setattr("wheelgate.gateway.web.activity_export.ROWS_AT_ONCE", 2)
    await gate.publish(wheel("acme"), sdist("acme"), wheel("other"))
    await gate.act("yank", "acme", reason='=SUM(1,"2")')
    text = (await gate.get("/-/activity.csv?project=acme")).text
    rows = [(row["kind"], row["reason"]) for row in csv.DictReader(io.StringIO(text))]
    assert rows == [("yank", '\'=SUM(1,"2")'), ("upload", ""), ("upload", "")]


async def test_the_page_shows_every_kind(gate):
    for kind in KINDS:
        await gate.running.app.store.db.write(
            record, kind, Actor("ann"), project="acme", reason="<why>", files=2
        )
    assert (await gate.get("/-/activity")).text.count("&lt;why&gt;") == len(KINDS)


async def test_a_removal_upstream_is_one_event(gate, upstream):
    old = wheel("lib", "1.0")
    upstream.add(old, wheel("lib", "2.0"))
    await gate.simple("lib")
    upstream.remove(old)
    for _ in range(2):
        await gate.act("refresh", "lib", "pypi")
    [found] = await events(gate, "activity?log=events&kind=upstream_removal")
    assert (found["index"], found["details"]) == ("pypi", {"files": [old.filename]})


@pytest.mark.parametrize(("patience", "expected"), [(0, ["again", "down"]), (300, [])])
async def test_a_follower_that_stays_behind_says_so_once(gate, monkeypatch, patience, expected):
    monkeypatch.setattr("wheelgate.hosted.replication.lag.PATIENCE", patience)
    for error in ("down", "still down", None, "again"):
        await gate.running.app.store.db.write(note_sync, "copy", SyncState(error=error), 0)
    found = await events(gate, "activity?log=events&kind=follower_behind")
    assert [each["reason"] for each in found] == expected

"""Download records, the report, purging and exposures."""

import asyncio
import csv
import io
import json
import random
from collections import Counter

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from tests.gateway.web.visitor import signed_in
from tests.overlay.test_advisories import record, saved
from tests.support.dists import wheel
from tests.support.programs import eventually
from wheelgate.core.errors import StorageError
from wheelgate.gateway.server import jobs
from wheelgate.services.history import detection, exposures, pending
from wheelgate.services.history.records import DownloadHistory
from wheelgate.store.tables import download_records, events, pins

OLD = wheel("lib", "1.0", fields="License: =cmd()\n")
BAD = wheel("lib", "2.0", fields="License-Expression: MIT OR Apache-2.0\n", metadata_version="2.4")
ACME = wheel("acme", fields="Classifier: License :: OSI Approved :: MIT License\n")
FLAW = record("GHSA-1", "2.0", ["2.0"], [{"fixed": "2.1"}], aliases=["PYSEC-1"], summary="Bad")


@pytest.fixture(autouse=True)
def _quick(monkeypatch, upstream):
    monkeypatch.setattr(jobs, "POLL_INTERVAL", 0.02)
    monkeypatch.setattr(detection, "SETTLE", 0)
    upstream.add(OLD, BAD)


async def download(gate, dist, *names, index="main"):
    for name in names:
        token = name and await gate.token("read:*:*", name=name)
        assert (await gate.get(dist.path(index), token=token)).body == dist.data
    await gate.running.usage.flush()


async def who(gate, query="project=lib"):
    return (await gate.get(f"/-/api/who?{query}")).json()["who"]


async def raised(gate, count=1):
    def read():
        return gate.running.app.store.db.read(events.after, 0, 100, ["exposure"])

    await eventually(read)
    await asyncio.sleep(0.15)  # For any that should not come.
    found = await read()
    assert len(found) == count
    return found


def names(event):
    return sorted(each["name"] for each in event.details["who"])


async def test_who_names_each_client_on_the_warm_path_of_an_open_index(nodes):
    first, second = await nodes()
    ann, bob = [await first.token("read:*:*", name=name) for name in ("ann", "bob")]
    for gate, token in [(first, None), (first, ann), (first, ann), (first, ann), (second, ann)]:
        assert await gate.is_ok(BAD.path("pypi"), token=token)
        assert await gate.is_ok(BAD.path("pypi") + ".metadata", token=bob)
        await gate.request("HEAD", BAD.path("pypi"), token=bob)
    await download(second, OLD, "cy")
    found = await who(first, "project=LIB&version=2.0.0&since=1h")
    assert {(w["name"], w["address"], w["downloads"]) for w in found} == {
        ("ann", "127.0.0.1", 4),
        ("anonymous", "127.0.0.1", 1),
    }
    assert found[0]["via"].startswith("token ")
    assert found[0]["first"] < found[0]["last"]
    assert len(await who(first)) == 3
    assert await who(first, "project=lib&since=0s") == []
    assert (await first.get("/-/api/who?project=lib", token=ann)).status == 403


async def test_bad_questions_are_not_answered_with_nobody(gate):
    queries = ["", "project=a/b", "project=lib&version=2.*", "project=lib&since=soon"]
    for query in [*queries, "project=lib&since=9999-01-01"]:
        assert (await gate.get(f"/-/api/who?{query}")).status == 400, query
    assert (await gate.get("/-/api/report?format=xml")).status == 400
    assert (await gate.get("/-/api/report?index=nope")).status == 404


async def test_turned_off_it_keeps_nothing_and_says_so(serve):
    gate = await serve(top='download_history = "0s"')
    await download(gate, BAD, None, None, "ann", index="pypi")
    assert await gate.running.app.store.db.read(download_records.files, 0) == {}
    assert "download_history" in (await gate.get("/-/api/who?project=lib")).text


async def test_records_expire(nodes, monkeypatch):
    gate, _ = await nodes()
    monkeypatch.setattr(download_records, "EXPIRED_AT_ONCE", 1)
    await download(gate, BAD, "ann")
    db = gate.running.app.store.db
    old = [
        download_records.Record("lib", "1.0", "f", "pypi", "main", n, "", "", 1, 1, 1) for n in "ab"
    ]
    await db.write(download_records.add, old)
    await DownloadHistory(db, 3600).expire()
    assert [row[2] for row in await db.read(download_records.of_releases, "lib", None, 0)] == [
        "ann"
    ]
    assert await db.read(download_records.versions, "lib") == ["2.0"]


async def test_a_failed_write_loses_no_record(gate, monkeypatch):
    def fail(*_):
        raise StorageError("Down")

    with monkeypatch.context() as patch:
        patch.setattr(download_records, "add", fail)
        with pytest.raises(StorageError):
            await download(gate, BAD, "ann")
    assert [each["name"] for each in await who(gate)] == ["ann"]


def test_memory_is_bounded_and_every_download_is_counted(monkeypatch):
    monkeypatch.setattr(pending, "MAX_PENDING", 20)
    chance, records, sent = random.Random(1), pending.PendingRecords(), Counter()
    for _ in range(2000):
        sent[filename := f"lib-{chance.randrange(5)}.tar.gz"] += 1
        records.note(("pypi", "lib", filename), "main", str(chance.random()), None, "\0" * 5000)
    kept = pending.records_of(records.take())
    assert len(kept) == 25
    assert {f: sum(r.downloads for r in kept if r.filename == f) for f in sent} == sent
    assert all(len(r.address) <= 100 and "\0" not in r.address for r in kept)


async def test_an_advisory_is_raised_once_with_who_has_it(nodes, tmp_path):
    (folder := tmp_path / "osv").mkdir()
    saved(folder, record("OTHER", "9", ["9"]))
    first, second = await nodes(pypi=f'policy.advisories = "{folder}"')
    await download(first, BAD, "ann", "bob")
    await download(second, BAD, "cy")
    await download(second, OLD, "dee")
    for records in ([FLAW], [FLAW, record("PYSEC-1", "2.0", ["2.0"], aliases=["A-1"])]):
        saved(folder, *records)
        for gate in (first, second):
            await gate.running.app.indexes.advisories["pypi"].refresh()
        (event,) = await raised(first)
    assert (event.project, event.version, names(event)) == ("lib", "2.0", ["ann", "bob", "cy"])
    assert "GHSA-1" in event.details["cause"]


@pytest.mark.parametrize("rule", ["l*>=2", f"sha256:{BAD.sha256}"])
@pytest.mark.parametrize("is_purged", [False, True])
async def test_a_block_is_shown_until_dismissed(gate, rule, is_purged, monkeypatch):
    monkeypatch.setattr(exposures, "MAX_NAMED", 1)
    await download(gate, BAD, "ann", "bob")
    await download(gate, OLD, "cy")
    if is_purged:
        (await gate.request("POST", "/-/api/purge", json={"project": "lib"})).json()
    await gate.request("POST", "/-/api/block", json={"rule": rule, "reason": "<b>Steals"})
    (event,) = await raised(gate)
    assert (names(event), event.details["who_count"]) == (["bob"], 2)
    assert (
        "Steals" not in (await gate.get("/-/operations", token=await gate.token("read:*:*"))).text
    )
    admin = await signed_in(gate)
    page = await admin.get("/-/operations")
    assert "<b>Steals" in page.text
    assert "ann" in (await admin.get(page.link("2 clients"))).text
    assert "Steals" not in (await admin.submit(page, "dismiss")).text
    await gate.restart()
    await raised(gate)
    assert (await gate.get("/-/api/exposures")).json() == {"exposures": []}
    assert (await gate.request("POST", "/-/api/exposures/dismiss", json={"id": 1})).status == 404


async def test_a_quarantine_is_found_with_nobody_asking(nodes, upstream, monkeypatch):
    monkeypatch.setattr(jobs, "QUARANTINE_INTERVAL", 0.05)
    gate, _ = await nodes(pypi='ttl = "0.1s"')
    await download(gate, BAD, "ann")
    upstream.extra["lib"] = {"project-status": {"status": "quarantined"}}
    upstream.remove(BAD)
    asked = len(upstream.requests)
    await asyncio.sleep(0.2)
    assert len(upstream.requests) == asked
    monkeypatch.setattr(detection, "RECHECK_AFTER", 0)
    (event,) = await raised(gate)
    assert (names(event), event.details["cause"]) == (["ann"], "quarantine by the upstream of pypi")


async def test_the_report_in_each_format(nodes, tmp_path):
    (folder := tmp_path / "osv").mkdir()
    gate, _ = await nodes(pypi=f'policy.advisories = "{saved(folder, FLAW)}"')
    await gate.publish(ACME)
    await download(gate, BAD, "ann", "bob")
    await download(gate, OLD, None, index="pypi")
    await download(gate, ACME, "cy")
    text = (await gate.get("/-/api/report?format=csv")).text
    assert list(csv.reader(io.StringIO(text)))[1:] == [
        ["acme", "1.0", "local", "MIT License", "not checked", "", "1", "1"],
        ["lib", "1.0", "pypi", "'=cmd()", "none", "", "1", "1"],
        ["lib", "2.0", "pypi", "MIT OR Apache-2.0", "GHSA-1", "2.1", "2", "2"],
    ]
    bom = await gate.get("/-/api/report?format=cyclonedx")
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(bom.text) is None
    assert bom.json()["vulnerabilities"][0]["affects"] == [{"ref": "pypi/lib@2.0"}]
    releases = (await gate.get("/-/api/report?index=main")).json()["releases"]
    assert [(r["project"], r["advisories"] is None) for r in releases] == [
        ("acme", True),
        ("lib", False),
    ]
    admin = await signed_in(gate)
    page = await admin.get("/-/report")
    assert "GHSA-1" in page.text
    assert (await admin.get("/-/report?format=csv")).source == text
    purged = await admin.submit(await admin.get(page.link("2 users")), "purge")
    assert BAD.filename in purged.text


async def test_the_commands(gate, upstream):
    await download(gate, BAD, "ann")
    await download(gate, OLD, "bob")
    store = gate.running.app.store
    await eventually(lambda: store.db.write(pins.pin, "pypi", "lib", BAD.filename))
    assert "ann" in (await gate.command("who", "lib", "2.0")).out
    assert "not checked" in (await gate.command("report")).out
    assert (
        BAD.filename in json.loads((await gate.command("purge", "lib", "2", "--json")).out)["files"]
    )
    assert (store.blobs.has(BAD.sha256), store.blobs.has(OLD.sha256)) == (False, True)
    again = await gate.request("POST", "/-/api/purge", json={"project": "lib", "version": "2"})
    assert again.status == 404
    await download(gate, BAD, "cy")
    assert upstream.count(upstream.path(BAD)) == 2
    assert len(await store.db.read(events.after, 0, 9, ["purge"])) == 1

import asyncio
import os
import threading
from contextlib import closing
from dataclasses import replace

import pytest

from tests.support.dists import wheel
from tests.support.programs import eventually
from wheelgate.config.loading import load
from wheelgate.core.actors import Actor
from wheelgate.core.errors import Conflict, Invalid
from wheelgate.hosted import distributions
from wheelgate.hosted.upload import publish
from wheelgate.store.blobs.temp_files import Digests
from wheelgate.store.db import schema
from wheelgate.store.db.group_commit import GroupCommit
from wheelgate.store.store import open_store
from wheelgate.store.tables import hosted


@pytest.fixture
def store(tmp_path):
    (tmp_path / "w.toml").write_text("")
    with closing(open_store(load(tmp_path / "w.toml"))) as opened:
        yield opened


@pytest.fixture
def together(store, tmp_path, monkeypatch):
    """Uploads that arrive at one moment, in order: their outcomes, and the writes."""
    writes, write = [], store.db._write

    async def upload(number, actor, dist):
        (folder := tmp_path / str(number)).mkdir()
        digests = Digests()
        digests.update(dist.data)
        path = dist.save(folder)
        return await publish(
            store, Actor(actor), "local", dist.project, dist.filename, path, digests
        )

    async def run(*uploads):
        each = (upload(number, *pair) for number, pair in enumerate(uploads))
        return await asyncio.gather(*each, return_exceptions=True), writes

    monkeypatch.setattr(
        store.db, "_write", lambda work, durable: writes.append(durable) or write(work, durable)
    )
    return run


async def journal_of(store):
    rows = await store.db.read(lambda db: db.execute(schema.journal.select()).all())
    return [(row.serial, row.actor, row.project, row.version) for row in rows]


async def test_uploads_that_wait_together_share_one_durable_write(store, together):
    first = wheel("acme", "1", fields="Summary: kept")
    outcomes, writes = await together(
        ("ann", first),
        ("ann", wheel("acme", "2")),
        ("ann", first),
        ("bob", wheel("other", "3")),
    )
    assert (outcomes, writes) == ([True, True, False, True], [True])
    assert await journal_of(store) == [
        (1, "ann", "acme", "1"),
        (2, "ann", "acme", "2"),
        (3, "bob", "other", "3"),
    ]
    assert await store.db.read(hosted.summary, "local", "acme") == "kept"


async def test_a_conflict_in_a_group_fails_only_its_own_upload(store, together):
    dists = wheel("acme"), wheel("acme", salt="other bytes"), wheel("other")
    (first, second, third), _ = await together(*(("ann", dist) for dist in dists))
    assert ({type(first), type(second)}, third) == ({bool, Conflict}, True)  # Either may win.
    assert sorted(project for _, _, project, _ in await journal_of(store)) == ["acme", "other"]
    assert [store.blobs.has(dist.sha256) for dist in dists] == [first is True, second is True, True]


async def test_a_bad_file_in_a_group_fails_only_its_own_upload(together):
    dists = wheel("acme"), replace(wheel("bad"), data=b"not a zip"), wheel("other")
    (first, second, third), _ = await together(*(("ann", dist) for dist in dists))
    assert (first, type(second), third) == (True, Invalid, True)


async def test_every_blob_of_a_group_is_synced_before_its_commit(store, together, monkeypatch):
    dists, synced, write = [wheel(f"p{n}") for n in range(3)], set(), store.db.write

    def checked_write(*arguments):
        blobs = [store.blobs.path(dist.sha256) for dist in dists]
        assert {path.stat().st_ino for blob in blobs for path in (blob, blob.parent)} <= synced
        return write(*arguments)

    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(store.db, "write", checked_write)
    assert await together(*(("ann", dist) for dist in dists)) == ([True] * 3, [True])


async def test_long_metadata_keeps_no_other_upload_waiting(store, together, monkeypatch):
    may_end = threading.Event()
    monkeypatch.setattr(
        distributions, "check_requirements", lambda f: f["name"] == "long" and may_end.wait(10)
    )
    long = wheel("long", description="x" * distributions.QUICK_METADATA)
    both = asyncio.ensure_future(together(("ann", long), ("ann", wheel("short"))))
    await eventually(lambda: journal_of(store))
    assert await journal_of(store) == [(1, "ann", "short", "1.0")]
    may_end.set()
    assert (await both)[0] == [True, True]


async def test_a_caller_that_leaves_does_not_stop_the_rest():
    groups, may_end = [], asyncio.Event()

    async def write(items):
        groups.append(items)
        await may_end.wait()
        return items

    queue = GroupCommit(write)
    early = [asyncio.create_task(queue.submit(item)) for item in "ab"]
    while not groups:
        await asyncio.sleep(0)
    late = [asyncio.create_task(queue.submit(item)) for item in "cd"]
    await asyncio.sleep(0)
    early[0].cancel(), late[0].cancel()
    may_end.set()
    assert await asyncio.gather(early[1], late[1]) == ["b", "d"]
    assert groups == [["a", "b"], ["d"]]

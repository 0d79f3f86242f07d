"""What every database and blob store must do."""

import asyncio
import hashlib
import threading
from contextlib import ExitStack, closing

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tests.support.dists import wheel
from tests.support.programs import eventually
from wheelgate.config.loading import load
from wheelgate.core.actors import Actor
from wheelgate.core.errors import Invalid
from wheelgate.hosted.upload import publish
from wheelgate.store.blobs import references
from wheelgate.store.blobs.content import chunks_of, read_whole
from wheelgate.store.blobs.temp_files import Digests
from wheelgate.store.db import changes, schema
from wheelgate.store.db.migrate import alembic_config, current_revision
from wheelgate.store.store import open_store
from wheelgate.store.tables import downloads, hosted, hourly_counters, journal, pages, state

ENTRY = journal.Entry("local", "p", "1", "add file f")


@pytest.fixture(
    params=[
        "sqlite",
        *(pytest.param(b, marks=pytest.mark.services) for b in ("postgres", "s3")),
    ]
)
def stores(request, tmp_path):
    """Two handles on one store, as two processes would have."""
    text = ""
    if request.param == "postgres":
        text = f'database = "{request.getfixturevalue("postgres").new_database()}"'
    elif request.param == "s3":
        text = request.getfixturevalue("s3").settings() + 'blob_cache_size = "0"'
    (tmp_path / "w.toml").write_text(text)
    with ExitStack() as stack:
        yield [stack.enter_context(closing(open_store(load(tmp_path / "w.toml")))) for _ in "12"]


async def test_the_revisions_arrive_at_the_schema(stores):
    def migrate_from_nothing(connection):
        schema.tables.drop_all(connection)
        connection.exec_driver_sql("DROP TABLE alembic_version")
        command.upgrade(alembic_config(connection), "head")
        return current_revision(connection), compare_metadata(
            MigrationContext.configure(connection), schema.tables
        )

    assert await stores[0].db.write(migrate_from_nothing) == (schema.REVISION, [])


@pytest.mark.field_case(40)
async def test_serials_become_visible_in_order(stores):
    writes = asyncio.gather(
        *(stores[n % 2].db.write(journal.append, Actor("t"), [ENTRY] * 2) for n in range(50))
    )
    cursor = 0
    while cursor < 100:
        page = await stores[0].db.read(journal.page, ["local"], cursor)
        assert [row.serial for row in page.rows] == list(range(cursor + 1, page.head + 1))
        cursor = page.next_cursor
    await writes


async def test_a_read_sees_one_moment(stores):
    began, written = threading.Event(), threading.Event()

    def read_twice(connection):
        before = journal.head(connection)
        began.set()
        written.wait(30)
        return before, journal.head(connection)

    reading = asyncio.ensure_future(stores[0].db.read(read_twice))
    await eventually(began.is_set)
    await stores[1].db.write(journal.append, Actor("t"), [ENTRY])
    written.set()
    assert await reading == (0, 0)


async def test_a_failed_write_leaves_nothing_and_a_good_one_invalidates_dependencies(stores):
    def fail(connection):
        journal.append(connection, Actor("t"), [ENTRY])
        raise Invalid("no")

    stamps = [stores[1].db.watch(changes.LOCAL, name) for name in ("p", "", "other")]
    with pytest.raises(Invalid):
        await stores[0].db.write(fail)
    assert await stores[0].db.read(journal.head) == 0
    await stores[0].db.write(journal.append, Actor("t"), [ENTRY])
    await stores[1].db.sync()
    assert [stamp.is_invalid for stamp in stamps] == [True, True, False]


async def test_a_process_that_fell_behind_the_trimmed_changes_invalidates_everything(
    stores, monkeypatch
):
    monkeypatch.setattr(changes, "KEPT", 1)
    stamp = stores[1].db.watch("pypi", "lib")
    for project in ("lib", "other"):
        await stores[0].db.write(changes.invalidate, "pypi", project)
    await stores[0].db.write(changes.trim)
    await stores[1].db.sync()
    assert stamp.is_invalid


async def test_the_floor_only_rises(stores):
    serials = [5, 2**40, None, 7, 2**40 - 1, 3]
    await asyncio.gather(
        *(stores[n % 2].db.write(pages.raise_floor, "u", "p", s) for n, s in enumerate(serials))
    )
    assert await stores[0].db.read(pages.floor, "u", "p") == 2**40


async def test_sums_and_state(stores):
    for store in stores:
        await store.db.write(downloads.add, "2020-01-01", {(("i", "p", "f"), "a'\0;"): 2})
        await store.db.write(hourly_counters.add, 7200, {("x", "y"): 1.5})
        await store.db.write(state.put, "k", ["\u00e4"])
    db = stores[0].db
    assert await db.read(downloads.between, "2020-01-01", "2020-01-31") == [
        ("i", "p", "f", "a';", 4)
    ]
    assert (await db.read(hourly_counters.since, 0), await db.read(state.get, "k", list)) == (
        [(7200, ("x", "y"), 3)],
        ["\u00e4"],
    )


async def test_one_holder_at_a_time(stores):
    async with stores[0].db.exclusive("job") as first, stores[1].db.exclusive("job") as second:
        assert (first, second) == (True, False)

    async def is_free():
        async with stores[1].db.exclusive("job") as alone:
            return alone

    await eventually(is_free)


async def test_blobs(stores, tmp_path):
    data, blobs = bytes(range(256)) * 50_000, stores[0].blobs
    sha256 = hashlib.sha256(data).hexdigest()
    (tmp_path / "source").write_bytes(data)
    assert await blobs.open(sha256, len(data)) is None
    for _ in range(2):
        blobs.put({sha256: tmp_path / "source"})
    content = await blobs.open(sha256, len(data))
    assert await read_whole(content, len(data), "blob") == data
    assert b"".join([part async for part in chunks_of(content, 5, 6_000_000)]) == data[5:6_000_000]
    assert (list(blobs.every()), await blobs.open(sha256, 1)) == ([sha256], None)
    blobs.remove([sha256, "0" * 64])
    assert not blobs.has(sha256)


async def test_a_sweep_between_an_upload_s_blob_and_its_row_loses_nothing(
    stores, tmp_path, monkeypatch
):
    dist, digests, write = wheel("acme"), Digests(), stores[0].db.write
    digests.update(dist.data)

    async def sweep():
        await stores[1].db.write(references.release, stores[1].blobs, [dist.sha256])

    async def sweep_first(*arguments):
        await sweep()
        assert not stores[0].blobs.has(dist.sha256)
        return await write(*arguments)

    monkeypatch.setattr(stores[0].db, "write", sweep_first)
    await publish(
        stores[0], Actor("t"), "local", "acme", dist.filename, dist.save(tmp_path), digests
    )
    await sweep()
    assert stores[0].blobs.has(dist.sha256)
    assert await stores[1].db.read(hosted.metadata, "local", "acme", dist.filename) == dist.metadata

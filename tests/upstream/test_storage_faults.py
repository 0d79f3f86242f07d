"""A damaged stored page, and a database that takes no writes."""

import time
from contextlib import closing, contextmanager

import pytest

from tests.store.test_write_lock import BRIEF, writing
from tests.support.dists import wheel
from tests.upstream.test_pages import EXPIRED, only, served
from wheelgate.core.errors import StorageError
from wheelgate.core.model import Page
from wheelgate.formats.packed_pages import digest_of, pack
from wheelgate.store.db import schema
from wheelgate.store.db.database import Database
from wheelgate.store.store import open_store
from wheelgate.store.tables import pages

LIB = wheel("lib")
DAMAGE = {"unreadable": b"not zlib", "other bytes": pages.compress(pack(Page("lib", [])))}


async def damage(gate, body):
    statement = schema.page_bodies.update().values(body=body)
    await gate.running.app.store.db.write(lambda connection: connection.execute(statement))
    await gate.restart()


@contextmanager
def no_writes():
    async def refuse(*_, **__):
        raise StorageError("The database is busy")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Database, "write_nondurable", refuse)
        yield


@pytest.mark.parametrize("how", DAMAGE)
@pytest.mark.parametrize("path", ["/main/simple/lib/", "/-/search?q=lib", "/main/simple/"])
async def test_a_damaged_page_is_fetched_again(gate, upstream, how, path):
    upstream.add(LIB)
    await gate.versions("lib"), await gate.simple("")
    await damage(gate, DAMAGE[how])
    got = await gate.get(path)
    assert (got.status, "lib" in got.text) == (200, True)
    await upstream.stop()
    await gate.restart()
    again = await gate.simple("" if path == "/main/simple/" else "lib")
    assert (again.status, "lib" in again.text) == (200, True)
    assert path == "/main/simple/" or LIB.filename in again.text


@pytest.mark.parametrize("answer", [404, 403])
async def test_a_damaged_page_keeps_its_name_until_it_can_be_fetched(gate, upstream, answer):
    upstream.add(LIB)
    await gate.versions("lib")
    await damage(gate, b"")
    upstream.always = answer
    assert (await gate.simple("lib")).status == 503
    assert (await gate.get("/-/search?q=lib")).status == 200
    upstream.always = None
    assert await gate.versions("lib") == ["1.0"]


async def test_cold_reads_go_on_without_writes(gate, upstream):
    upstream.add(LIB)
    with no_writes():
        assert await gate.versions("lib") == ["1.0"]
        assert (await gate.simple("")).json()["projects"] == [{"name": "lib"}]
        for _ in range(2):
            assert (await gate.get(LIB.path("main") + ".metadata")).body == LIB.metadata
            assert (await gate.get(LIB.path("main"))).body == LIB.data
    assert upstream.count("/simple/lib/") == 1


async def test_pages_move_on_but_never_back_without_writes(serve, upstream):
    gate = await serve(pypi=EXPIRED)
    only(upstream, "1.0", 10)
    await served(gate)
    seen = []
    with no_writes():
        for version, serial in [("1.0", 10), ("0.9", 9), ("3.0", 12), ("2.0", 11), ("2.1", None)]:
            only(upstream, version, serial)
            seen.append(await served(gate))
    assert seen == [(["1.0"], "10")] * 2 + [(["3.0"], "10")] * 3
    only(upstream, "2.0", 11)
    assert await served(gate) == (["3.0"], "10")
    only(upstream, "3.0", 12)
    assert await served(gate) == (["3.0"], "12")
    only(upstream, "2.0", 11)
    await gate.restart()
    assert await served(gate) == (["3.0"], "12")


async def test_a_serial_does_not_fall_when_an_unstored_page_is_lost(serve, upstream):
    gate = await serve(pypi=EXPIRED)
    only(upstream, "1.0", 10)
    await served(gate)
    with no_writes():
        only(upstream, "2.0", 11)
        assert await served(gate) == (["2.0"], "10")
    upstream.always = 403
    await gate.restart()
    assert await served(gate) == (["1.0"], "10")


async def test_the_floor_outlives_a_page_that_was_only_in_memory(serve, upstream, monkeypatch):
    monkeypatch.setattr("wheelgate.upstream.pages.stored.UNSAVED_BYTES", 1)
    gate = await serve(pypi=EXPIRED)
    only(upstream, "1.0", 10)
    upstream.add(wheel("other"))
    await served(gate)
    with no_writes():
        only(upstream, "2.0", 11)
        assert await served(gate) == (["2.0"], "10")
        await gate.versions("other")
        only(upstream, "1.0", 10)
        got = await gate.simple("lib", "pypi")
        assert got.status == 503 or got.json()["versions"] == ["2.0"]


async def test_an_empty_page_that_is_already_stored_owns_nothing(gate, upstream):
    source, packed = upstream.url, pack(Page("lib", []))
    head = pages.PageInfo("pypi", "lib", source, digest_of(packed), None, time.time())
    await gate.running.app.store.db.write(pages.save, head, pages.compress(packed))
    assert ((await gate.simple("lib")).status, upstream.requests) == (404, [])


async def test_reads_go_on_while_another_store_holds_the_write_lock(serve, upstream):
    gate = await serve(pypi=EXPIRED)
    gate.running.app.store.db.set_timeouts(BRIEF)
    upstream.add(LIB)
    with closing(open_store(gate.settings)) as command:
        async with writing(command.db):
            assert (await gate.get(LIB.path("main") + ".metadata")).body == LIB.metadata
            assert (await gate.get(LIB.path("main"))).body == LIB.data
            upstream.add(wheel("lib", "2.0"))
            assert await gate.versions("lib") == ["1.0", "2.0"]

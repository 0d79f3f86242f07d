"""A stuck writer stops no other for long, and an acknowledged write is on disk."""

import asyncio
import os
import signal
import sqlite3
import sys
import threading
from contextlib import asynccontextmanager, closing

import pytest

from tests.support.dists import wheel
from tests.support.programs import eventually
from wheelgate.core.errors import Locked, StorageError
from wheelgate.store.db import engines
from wheelgate.store.db.locks import FileLock
from wheelgate.store.db.write_lock import Timeouts
from wheelgate.store.store import open_store
from wheelgate.store.tables import state

BRIEF = Timeouts(0.05, 0.2, 30)
STOP_IN_A_WRITE = """
import asyncio, signal, sys
from pathlib import Path
from wheelgate.config.loading import load
from wheelgate.store.store import open_store

def stop(connection):
    print(flush=True)
    signal.raise_signal(signal.SIGSTOP)

asyncio.run(open_store(load(Path(sys.argv[1]))).db.write(stop))
"""


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.services)])
def database(request):
    if request.param == "sqlite":
        return ""
    return f'database = "{request.getfixturevalue("postgres").new_database()}"'


@asynccontextmanager
async def writing(db):
    began, may_end = threading.Event(), threading.Event()
    write = asyncio.ensure_future(db.write(lambda _: (began.set(), may_end.wait(30))))
    try:
        await eventually(began.is_set)
        yield
    finally:
        may_end.set()
        await write


async def test_a_stopped_command_is_named(serve, database, caplog):
    gate = await serve(top=database)
    db, dist = gate.running.app.store.db, wheel("acme")
    command = await asyncio.create_subprocess_exec(
        sys.executable, "-c", STOP_IN_A_WRITE, gate.file, "restore", stdout=asyncio.subprocess.PIPE
    )
    try:
        assert await command.stdout.readline()
        db.set_timeouts(BRIEF)
        holder = f"wheelgate restore (pid {command.pid})"
        for reply in (await gate.upload(dist), await gate.get("/-/ready")):
            assert (reply.status, holder in reply.text) == (503, True), reply.text
        assert holder in caplog.text
        assert await gate.is_ok("/local/simple/")
    finally:
        command.send_signal(signal.SIGCONT)
        await command.wait()
    await eventually(lambda: gate.is_ok("/-/ready"))
    await gate.publish(dist)


async def test_a_queue_of_writes_waits_once_and_a_command_waits_on(serve, database):
    gate, waits = await serve(top=database), []
    db = gate.running.app.store.db
    db.set_timeouts(BRIEF)
    take = db._write_lock._take
    db._write_lock._take = lambda durable, wait: waits.append(wait) or take(durable, wait)
    with closing(open_store(gate.settings)) as long, closing(open_store(gate.settings)) as command:
        async with writing(long.db):
            patient = asyncio.ensure_future(command.db.write(state.put, "k", 1))
            writes = [write(state.put, "k", 2) for write in (db.write, db.write_nondurable) * 5]
            refusals = await asyncio.gather(*writes, return_exceptions=True)
            assert {type(refusal) for refusal in refusals} == {Locked}
            assert sum(waits) < 2 * BRIEF.write
        await patient
    assert await db.read(state.get, "k", int) == 1


async def test_a_foreign_transaction_and_a_stuck_thread_have_limits_too(gate):
    db = gate.running.app.store.db
    db.set_timeouts(BRIEF)
    with closing(sqlite3.connect(gate.data / "wheelgate.db")) as foreign:
        foreign.execute("BEGIN IMMEDIATE")
        with pytest.raises(Locked, match="another program"):
            await db.write(state.put, "k", 1)
    async with writing(db):
        db.set_timeouts(Timeouts(1, 1, 0.05))
        with pytest.raises(StorageError, match="in time"):
            await db.write(state.put, "k", 1)
    db.set_timeouts(BRIEF)
    assert await db.read(state.get, "k", int) is None


async def test_a_wait_that_was_given_up_keeps_no_lock(tmp_path):
    first, second = FileLock(tmp_path / "lock"), FileLock(tmp_path / "lock")
    with closing(first), closing(second):
        assert (first.acquire(0), second.acquire(0.01)) == (True, False)
        first.release()
        await eventually(lambda: not second.is_awaited)
        assert first.acquire(0)


async def test_an_upload_is_synced_before_it_is_acknowledged(gate, monkeypatch):
    dist, events = wheel("acme"), []
    fsync, transaction = os.fsync, engines.Sqlite._transaction

    def note_sync(descriptor):
        fsync(descriptor)
        events.append(os.fstat(descriptor).st_ino)

    def note_commit(self, begin):
        def traced(driver):
            begin(driver)
            (level,) = driver.execute("PRAGMA synchronous").fetchone()
            driver.set_trace_callback(
                lambda sql: "INTO hosted_files" in sql and events.append(f"synchronous {level}")
            )

        return transaction(self, traced)

    monkeypatch.setattr(os, "fsync", note_sync)
    monkeypatch.setattr(engines.Sqlite, "_transaction", note_commit)
    await gate.publish(dist)
    blob = gate.running.app.store.blobs.path(dist.sha256)
    synced = [path.stat().st_ino for path in (blob.parent.parent, blob, blob.parent)]
    assert events == [*synced, "synchronous 2"]  # FULL

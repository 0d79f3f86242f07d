"""Nodes of two versions on one database."""

import asyncio
import sys
from contextlib import closing

import pytest
from sqlalchemy import text

from tests.released.first_release import FirstRelease
from tests.released.opening import running
from tests.support.dists import wheel
from tests.support.gateway import standard
from tests.support.programs import eventually, run
from wheelgate.core.errors import ConfigError
from wheelgate.store.db import schema
from wheelgate.store.db.engines import Sqlite
from wheelgate.store.db.migrate import Outdated
from wheelgate.store.store import DATABASE_FILE
from wheelgate.store.tables import state

LIB, ACME = wheel("lib"), wheel("acme")


def migrate_past(gate, revision="9999"):
    """Leave the mark of a later version, and tell nobody."""
    if gate.settings.database:
        from wheelgate.store.db.postgres import Postgres

        engine = Postgres(gate.settings.database)
    else:
        engine = Sqlite(gate.data / DATABASE_FILE)
    with closing(engine), engine.write_transaction(True, 10) as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = :to"), {"to": revision})


async def test_a_node_that_the_database_has_passed_writes_and_serves_nothing(nodes, upstream):
    _, gate = await nodes()
    db = gate.running.app.store.db
    upstream.add(LIB)
    await gate.publish(ACME)
    paths = ["/-/ready", "/pypi/simple/lib/", LIB.path("pypi"), "/local/simple/acme/"]
    for path in paths * 3:
        assert await gate.is_ok(path)

    migrate_past(gate)
    with pytest.raises(Outdated):  # Before the node has noticed.
        await db.write(state.put, "key", 1)
    await eventually(lambda: db.is_outdated)
    for reply in [*[await gate.get(path) for path in paths], await gate.upload(wheel("new"))]:
        assert (reply.status, reply.reason) == (503, str(Outdated()))
    assert (await gate.get("/pypi/simple/lib/", token=None)).status == 503
    assert await gate.is_ok("/-/health")
    assert "\nwheelgate_ready 0.0" in (await gate.get("/-/metrics")).text

    migrate_past(gate, schema.REVISION)
    await db.catch_up()
    assert [await gate.is_ok(path) for path in paths] == [True] * len(paths)
    assert await db.read(state.get, "key", int) is None


@pytest.mark.services
async def test_the_first_release_beside_this_one(
    serve, upstream, postgres, first_release, tmp_path, monkeypatch
):
    shared = f'database = "{postgres.new_database()}"\nblobs = "{tmp_path / "blobs"}"\n'
    config = standard(upstream.url, top=shared)
    upstream.add(LIB)

    async with running(FirstRelease(first_release, tmp_path / "old", config)) as old:
        await old.publish(ACME)
        assert await old.is_ok(LIB.path("main"))

        with pytest.raises(ConfigError, match="stop every older node first"):
            await serve(top=shared)
        await old.publish(wheel("acme", "2.0"))

        # What the manual says of an old node that the check cannot see.
        monkeypatch.setattr("wheelgate.store.db.database.require_unused", lambda *_: None)
        new = await serve(top=shared)
        monkeypatch.undo()
        reader = await new.token("read:*:*", name="reader")
        assert (await old.simple("acme", token=reader)).status == 200
        await new.request("DELETE", "/-/api/tokens/reader")
        await new.command("block", "lib", "--reason", "bad")
        await old.publish(wheel("acme", "3.0"))
        asked = {"name": "x", "grants": ["read:*:*"]}
        assert (await old.request("POST", "/-/api/tokens", json=asked)).status == 503
        await asyncio.sleep(2)
        assert await old.is_ok("/-/ready")
        for gate, statuses in ((old, [200, 200]), (new, [401, 403])):
            replies = await gate.simple("acme", token=reader), await gate.get(LIB.path("main"))
            assert [reply.status for reply in replies] == statuses

    rolled_back = await old.command("serve", "--port", old.port, check=False)
    assert rolled_back.code == 1 and "written by a newer wheelgate" in rolled_back.err
    assert await new.versions("acme") == ["1.0", "2.0", "3.0"]
    assert (await new.get(ACME.path("local"), token=old.admin)).body == ACME.data
    assert " 0 faults" in (await new.command("check")).out


@pytest.mark.services
async def test_a_later_version_s_start_stops_this_one_at_once(
    serve, postgres, tmp_path, monkeypatch
):
    monkeypatch.setattr("wheelgate.gateway.server.jobs.POLL_INTERVAL", 3600)
    gate = await serve(top=f'database = "{postgres.new_database()}"\nblobs = "{tmp_path}/blobs"')
    await gate.publish(ACME)
    later = (
        "from wheelgate.store.db import migrate, schema\n"
        "schema.REVISION = '9999'\n"
        "step = migrate._versions.update().values(version_num='9999')\n"
        "migrate.upgrade = lambda connection, _: connection.execute(step)\n"
        "from wheelgate.gateway.cli import cli\n"
        "cli(['--data-dir', 'later', 'token', 'list'])"
    )
    await run(sys.executable, "-c", later, cwd=gate.folder)
    await eventually(lambda: gate.running.app.store.db.is_outdated)
    assert (await gate.simple("acme")).status == 503
    assert "written by a newer wheelgate" in (await gate.command("check", check=False)).err

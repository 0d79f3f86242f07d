"""Nodes of two versions on one database."""

import asyncio
import base64
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import aiohttp
import pytest
from sqlalchemy import text

from tests.support.dists import wheel
from tests.support.gateway import Gateway, standard
from tests.support.programs import Service, eventually, free_port, run
from wheelgate.store.db import schema
from wheelgate.store.db.engines import Sqlite
from wheelgate.store.db.migrate import Outdated
from wheelgate.store.store import DATABASE_FILE
from wheelgate.store.tables import state

LIB, ACME = wheel("lib"), wheel("acme")
RELEASED = "0cf963b"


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
async def test_the_first_release_beside_this_one(serve, upstream, postgres, tmp_path):
    (code := tmp_path / "code").mkdir()
    archive = subprocess.run(
        ["git", "archive", RELEASED], cwd=Path(__file__).parent.parent.parent, capture_output=True, check=False
    )
    if archive.returncode:
        pytest.skip(f"This checkout's history does not reach {RELEASED}")
    subprocess.run(["tar", "x"], cwd=code, input=archive.stdout, check=True)
    shared = f'database = "{postgres.new_database()}"\nblobs = "{tmp_path / "blobs"}"\n'
    old = Gateway(tmp_path / "old", standard(upstream.url, top=shared))
    old.port = free_port()
    program = sys.executable, "-c", "from gateway.cli import main; main()"
    command = *program, "serve", "--port", old.port
    where = {"cwd": old.folder, "env": {"PYTHONPATH": str(code)}}
    upstream.add(LIB)

    async with aiohttp.ClientSession() as old.session:
        with Service(old.port, *command, **where):
            file = old.data / "admin-token"
            old.admin = await eventually(lambda: file.exists() and file.read_text().strip())
            await old.publish(ACME)
            assert await old.is_ok(LIB.path("main"))

            new = await serve(top=shared)
            assert (await new.get(ACME.path("local"), token=old.admin)).body == ACME.data
            seen = {}
            reader = await new.token("read:*:*", name="reader")
            seen["token"] = (await old.simple("acme", token=reader)).status
            seen["rev"] = (await new.request("DELETE", "/-/api/tokens/reader")).status
            seen["block"] = (await new.command("block", "lib", "--reason", "bad", check=False))
            later = wheel("acme", "2.0")
            seen["upload"] = (await old.upload(later)).status
            seen["yank"] = (await old.act("yank", "acme", version="1.0")).reason
            seen["mk"] = (await old.request("POST", "/-/api/tokens", json={"name": "x", "grants": ["read:*:*"]})).reason
            await asyncio.sleep(4)
            seen["ready"] = (await old.get("/-/ready")).status
            seen["revoked"] = (await old.simple("acme", token=reader)).status
            seen["blocked"] = (await old.get(LIB.path("main"))).status, (await new.get(LIB.path("main"))).status
            seen["new"] = await new.versions("acme")
            seen["check"] = await new.command("check", check=False)
    seen["again"] = await run(*command, check=False, **where)
    Path("/tmp/ng-seen").write_text("\n".join(map(str, seen.items())))

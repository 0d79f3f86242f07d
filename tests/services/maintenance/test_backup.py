import asyncio

import pytest

from tests.airgap.commands import blob_of, contents, damage, report, wheelgate
from tests.support.dists import wheel
from tests.support.gateway import Gateway
from wheelgate.store.tables import journal

PUBLIC, PRIVATE = wheel("public"), wheel("private")


@pytest.fixture
async def stocked(gate, upstream):
    upstream.add(PUBLIC)
    (gate.folder / "r.txt").write_text("public")
    await wheelgate(gate, "prefetch", "r.txt")
    await gate.publish(PRIVATE)
    return gate


@pytest.fixture
async def empty(gate, tmp_path):
    """Running, with no token of its own."""
    other = Gateway(tmp_path / "restored", gate.file.read_text())
    other.admin = gate.admin
    yield await other.start()
    await other.stop()


def identity(gate):
    return gate.running.app.store.db.read(journal.identity)


async def test_a_restore_brings_back_everything_under_a_new_identity(
    stocked, empty, tmp_path, monkeypatch
):
    monkeypatch.setattr("wheelgate.store.db.dump.ROWS_AT_ONCE", 1)
    await wheelgate(stocked, "backup", "create", tmp_path / "b")
    assert (await empty.simple("private")).status == 401
    await wheelgate(empty, "backup", "restore", tmp_path / "b")

    (rows, blobs), (restored, restored_blobs) = await contents(stocked), await contents(empty)
    assert [name for name in rows if rows[name] != restored[name]] == ["events", "state"]
    assert restored_blobs == blobs
    assert await identity(empty) != await identity(stocked)
    assert (await empty.get(PRIVATE.path("main"))).body == PRIVATE.data
    await wheelgate(empty, "check")
    assert (
        "empty store" in (await wheelgate(empty, "backup", "restore", tmp_path / "b", code=1)).err
    )
    assert (
        "another store" in (await wheelgate(empty, "backup", "create", tmp_path / "b", code=1)).err
    )


async def test_a_second_backup_copies_only_what_is_new_and_shares_no_bytes(stocked, tmp_path):
    await wheelgate(stocked, "backup", "create", tmp_path / "b")
    await stocked.publish(wheel("private", "2.0"))
    damage(blob_of(stocked, PRIVATE))
    assert (await report(stocked, "backup", "create", tmp_path / "b"))["copied"] == 1
    assert next((tmp_path / "b").rglob(PRIVATE.sha256[2:])).read_bytes() == PRIVATE.data
    assert (
        PRIVATE.filename
        in (await wheelgate(stocked, "backup", "create", tmp_path / "c", code=1)).err
    )


async def test_a_backup_amid_uploads_is_consistent(stocked, empty, tmp_path):
    async def upload():
        for number in range(1000):
            await stocked.publish(wheel("busy", f"1.{number}"))

    await stocked.publish(wheel("busy", "0"))
    uploading = asyncio.create_task(upload())
    await wheelgate(stocked, "backup", "create", tmp_path / "b")
    uploading.cancel()
    await wheelgate(empty, "backup", "restore", tmp_path / "b")
    await wheelgate(empty, "check")
    assert await empty.rpc("changelog_last_serial") == len(await empty.files("busy")) + 1


async def test_a_damaged_backup_restores_nothing_unless_told(stocked, empty, tmp_path):
    folder = tmp_path / "b"
    await wheelgate(stocked, "backup", "create", folder)
    dump = folder / "database.jsonl.gz"
    whole, (rows, _) = dump.read_bytes(), await contents(empty)
    dump.write_bytes(whole[:-20])
    assert "damaged" in (await wheelgate(empty, "backup", "restore", folder, code=1)).err
    dump.write_bytes(whole)
    damage(next(folder.rglob(PUBLIC.sha256[2:])))
    assert PUBLIC.filename in (await wheelgate(empty, "backup", "restore", folder, code=1)).err
    assert (await contents(empty))[0] == rows
    await wheelgate(empty, "backup", "restore", folder, "--partial", code=1)
    assert await empty.is_ok(PRIVATE.path("main"))
    await wheelgate(empty, "check")


async def test_a_directory_with_other_things_is_left_alone(gate):
    assert "neither empty" in (await wheelgate(gate, "backup", "create", ".", code=1)).err
    assert "not a backup" in (await wheelgate(gate, "backup", "restore", ".", code=1)).err


@pytest.mark.services
async def test_moving_to_postgresql_and_s3_and_back(stocked, empty, postgres, s3, tmp_path):
    top = f'database = "{postgres.new_database()}"\n{s3.settings()}'
    cluster = Gateway(tmp_path / "cluster", top + stocked.file.read_text())
    cluster.admin = stocked.admin
    await wheelgate(stocked, "backup", "create", tmp_path / "b")
    await wheelgate(cluster, "backup", "restore", tmp_path / "b")
    await cluster.start()
    try:
        await cluster.publish(wheel("private", "2.0"))
        assert (await cluster.get(PUBLIC.path("main"))).body == PUBLIC.data
        await wheelgate(cluster, "check")
        await wheelgate(cluster, "backup", "create", tmp_path / "c")
        await wheelgate(cluster, "key", "create", "k")
        await wheelgate(cluster, "bundle", "export", "1.tar", "--key", "k.key")
        await wheelgate(cluster, "bundle", "import", "1.tar", "--trust", "k.pub")
    finally:
        await cluster.stop()
    await wheelgate(empty, "backup", "restore", tmp_path / "c")
    assert await empty.versions("private") == ["1.0", "2.0"]

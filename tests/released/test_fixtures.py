"""What earlier versions wrote must keep opening."""

from tests.airgap.commands import wheelgate
from tests.released.make import DELETED, HERE
from tests.released.opening import (
    assert_served,
    assert_token_works,
    each_fixture,
    new_gateway,
    old_backup,
    old_gateway,
    rows_by_table,
    running,
)
from wheelgate.store.db import schema


def test_this_version_has_a_fixture():
    assert (HERE / schema.REVISION).is_dir(), "run python -m tests.released.make"


@each_fixture
async def test_a_store_opens(tmp_path, fixture, database):
    async with running(old_gateway(fixture, tmp_path, database)) as gate:
        await assert_served(gate)
        assert await gate.rpc("changelog_last_serial") == 5
        if database:
            await assert_token_works(gate, fixture, "postgres")


@each_fixture
async def test_a_backup_restores(tmp_path, fixture, database):
    gate = new_gateway(fixture, tmp_path, database)
    await wheelgate(gate, "backup", "restore", old_backup(fixture, tmp_path))
    async with running(gate):
        await assert_served(gate)
        assert await gate.rpc("changelog_last_serial") == 5
        await assert_token_works(gate, fixture, "backup")


@each_fixture
async def test_a_bundle_imports(tmp_path, fixture, database):
    async with running(new_gateway(fixture, tmp_path, database)) as gate:
        trust = "--trust", fixture / "transfer.pub"
        await wheelgate(gate, "bundle", "import", fixture / "bundle.tar", *trust)
        await assert_served(gate)


@each_fixture
async def test_a_store_keeps_every_row(tmp_path, fixture, database):
    gate = old_gateway(fixture, tmp_path, database)
    before = rows_by_table(gate, database)
    await wheelgate(gate, "token", "list")
    after = rows_by_table(gate, database)
    assert len(before["journal"]) == 5
    for table in before.keys() - {"alembic_version", "audit"}:  # The audit trail becomes events.
        for row in before[table]:
            assert any(row.items() <= each.items() for each in after[table]), (table, row)


@each_fixture
async def test_a_deleted_file_can_still_be_restored(tmp_path, fixture, database):
    async with running(old_gateway(fixture, tmp_path, database)) as gate:
        await wheelgate(gate, "undelete", "local", "private", "3.0")
        assert (await gate.get(DELETED.path("local"))).body == DELETED.data

"""What earlier versions wrote must keep opening."""

from tests.airgap.commands import wheelgate
from tests.released.make import HERE
from tests.released.opening import (
    assert_served,
    assert_token_works,
    each_fixture,
    new_gateway,
    old_backup,
    old_gateway,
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

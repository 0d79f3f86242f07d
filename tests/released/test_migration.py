"""Released stores and backups under a later schema revision, which is made up here."""

import gzip
import shutil

import pytest
from sqlalchemy import Column, Integer, MetaData

from tests.airgap.commands import wheelgate
from tests.released.make import HERE
from tests.released.opening import (
    assert_served,
    assert_token_works,
    new_gateway,
    old_backup,
    old_gateway,
    query,
    running,
)
from wheelgate.store.db import migrate, schema

FIRST = HERE / "0001"
MIGRATION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = {new!r}, {old!r}


def upgrade():
    op.add_column("journal", sa.Column("doubled", sa.Integer))
    op.execute("UPDATE journal SET doubled = serial * 2")
    with op.batch_alter_table("journal") as batch:
        batch.alter_column("doubled", nullable=False, server_default="0")
    op.execute("UPDATE hosted_projects SET summary = 'migrated'")
    op.execute({last!r})
"""
DOUBLED = "SELECT doubled FROM journal ORDER BY serial"


@pytest.fixture
def add_revision(tmp_path, monkeypatch):
    def add(last_statement="SELECT 1"):
        old, new = schema.REVISION, f"{int(schema.REVISION) + 1:04}"
        folder = shutil.copytree(migrate.MIGRATIONS, tmp_path / "migrations")
        script = MIGRATION.format(old=old, new=new, last=last_statement)
        (folder / "versions" / f"{new}_later.py").write_text(script)
        tables = MetaData()
        for table in schema.tables.sorted_tables:
            table.to_metadata(tables)
        column = Column("doubled", Integer, nullable=False, server_default="0")
        tables.tables["journal"].append_column(column)
        monkeypatch.setattr(migrate, "MIGRATIONS", folder)
        monkeypatch.setattr(schema, "REVISION", new)
        monkeypatch.setattr(schema, "tables", tables)

    return add


async def assert_migrated(gate, database):
    assert query(gate, database, DOUBLED) == [(2,), (4,), (6,), (8,), (10,)]
    assert query(gate, database, "SELECT summary FROM hosted_projects") == [("migrated",)]
    assert query(gate, database, "SELECT * FROM alembic_version") == [(schema.REVISION,)]
    await assert_served(gate)


async def test_an_older_backup_is_migrated_under_a_running_server(tmp_path, database, add_revision):
    add_revision()
    gate, backup = new_gateway(FIRST, tmp_path, database), old_backup(FIRST, tmp_path)
    before = (backup / "database.jsonl.gz").read_bytes()
    gate.admin = "none yet"  # A token would make the store not empty.
    async with running(gate):
        await wheelgate(gate, "backup", "restore", backup)
        gate.admin = await gate.token("admin:*:*")
        await assert_migrated(gate, database)
        await assert_token_works(gate, FIRST, "backup")
    assert (backup / "database.jsonl.gz").read_bytes() == before


async def test_an_older_store_is_migrated_as_it_opens(tmp_path, database, add_revision):
    add_revision()
    async with running(old_gateway(FIRST, tmp_path, database)) as gate:
        await assert_migrated(gate, database)


async def test_a_failed_migration_restores_nothing(tmp_path, database, add_revision):
    add_revision("SELECT * FROM nowhere")
    gate = new_gateway(FIRST, tmp_path, database)
    ran = await wheelgate(gate, "backup", "restore", old_backup(FIRST, tmp_path), code=1)
    assert "could not be migrated from format 0001" in ran.err
    assert "nowhere" in ran.err
    assert query(gate, database, DOUBLED) == []
    assert [path for path in gate.data.glob("*/**/*") if path.is_file()] == []


async def test_a_failed_migration_leaves_a_store_as_it_was(tmp_path, database, add_revision):
    add_revision("SELECT * FROM nowhere")
    gate = old_gateway(FIRST, tmp_path, database)
    tables = ("journal", "hosted_projects", "alembic_version")
    before = [query(gate, database, f"SELECT * FROM {table}") for table in tables]
    assert "nowhere" in (await wheelgate(gate, "check", code=1)).err
    assert [query(gate, database, f"SELECT * FROM {table}") for table in tables] == before


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"0001"', b'"9999"', "newer wheelgate"),
        (b'"0001"', b'"0000"', "there is no format"),
        (b'"grants"', b'"rights"', "tokens has the wrong columns"),
    ],
)
async def test_a_backup_in_an_unknown_format_is_refused(tmp_path, database, old, new, cause):
    gate, backup = new_gateway(FIRST, tmp_path, database), old_backup(FIRST, tmp_path)
    dump = backup / "database.jsonl.gz"
    dump.write_bytes(gzip.compress(gzip.decompress(dump.read_bytes()).replace(old, new, 1)))
    assert cause in (await wheelgate(gate, "backup", "restore", backup, code=1)).err
    assert query(gate, database, "SELECT * FROM journal") == []

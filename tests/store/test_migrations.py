from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine

from store import schema
from store.migrate import alembic_config, current_revision


def test_the_revisions_arrive_at_the_schema():
    with create_engine("sqlite://").begin() as connection:
        command.upgrade(alembic_config(connection), "head")
        assert current_revision(connection) == schema.REVISION
        assert compare_metadata(MigrationContext.configure(connection), schema.tables) == []

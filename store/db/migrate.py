"""Bringing a database to this version's schema, or refusing it untouched."""

from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Column, Connection, MetaData, String, Table, inspect, select

from wheelgate.core.errors import ConfigError
from wheelgate.store.db.schema import REVISION, tables
from wheelgate.store.tables import journal

if TYPE_CHECKING:
    from alembic.config import Config

_versions = Table(
    "alembic_version", MetaData(), Column("version_num", String(32), primary_key=True)
)


def current_revision(connection: Connection) -> str | None:
    """None for an empty database. Raises ConfigError for one that a later version wrote."""
    if not inspect(connection).has_table(_versions.name):
        return None
    revision: str | None = connection.scalar(select(_versions.c.version_num))
    # Revisions are numbered, so that this needs no import of alembic.
    if revision is not None and not (revision.isdigit() and int(revision) <= int(REVISION)):
        raise ConfigError(
            f"The data was written by a newer wheelgate (format {revision}; this one knows "
            f"{REVISION}), so it was left untouched: upgrade wheelgate"
        )
    return revision


def migrate(connection: Connection) -> None:
    """Call it with the write lock held."""
    revision = current_revision(connection)
    if revision is None:
        tables.create_all(connection)
        _versions.create(connection, checkfirst=True)
        connection.execute(_versions.insert(), {"version_num": REVISION})
        journal.renew_identity(connection)
    elif revision != REVISION:
        from alembic import command

        command.upgrade(alembic_config(connection), REVISION)


def alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    folder = Path(__file__).with_name("migrations")
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    return config

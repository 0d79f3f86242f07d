"""Schema migration. A database that a newer version wrote is refused untouched."""

from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Column, Connection, MetaData, String, Table, inspect, select, text

from wheelgate.core.errors import ConfigError, StorageError
from wheelgate.store.db import schema
from wheelgate.store.tables import journal

if TYPE_CHECKING:
    from alembic.config import Config

MIGRATIONS = Path(__file__).with_name("migrations")
VERSION_TABLE = "alembic_version"
_versions = Table(VERSION_TABLE, MetaData(), Column("version_num", String(32), primary_key=True))
_REVISION = select(_versions.c.version_num)
_NOTICES_FROM = 8
"""The first revision whose servers stop when the database moves past them."""
_OTHER_SERVERS = text(
    "SELECT count(*) FROM pg_stat_activity "
    "WHERE datname = current_database() AND query = 'LISTEN wheelgate'"
)


class Outdated(StorageError):
    """A later version has migrated the database while this process was running."""

    def __init__(self) -> None:
        super().__init__("A newer wheelgate has migrated the database; upgrade this node")


def require_not_newer(connection: Connection) -> None:
    revision: str | None = connection.scalar(_REVISION)
    if revision is not None and is_newer(revision):
        raise Outdated


def is_newer(revision: str) -> bool:
    """Whether a later version wrote it. Revisions are numbered, so this needs no alembic."""
    return not (revision.isdecimal() and int(revision) <= int(schema.REVISION))


def current_revision(connection: Connection) -> str | None:
    """None for an empty database. Raises ConfigError for one that a later version wrote."""
    if not inspect(connection).has_table(_versions.name):
        return None
    revision: str | None = connection.scalar(_REVISION)
    if revision is not None and is_newer(revision):
        raise ConfigError(
            f"The data was written by a newer wheelgate (format {revision}; this one knows "
            f"{schema.REVISION}), so it was left untouched: upgrade wheelgate"
        )
    return revision


def migrate(connection: Connection) -> None:
    """Create the tables, or upgrade them to this version's. Call it in a write transaction."""
    revision = current_revision(connection)
    if revision is None:
        schema.tables.create_all(connection)
        _versions.create(connection, checkfirst=True)
        connection.execute(_versions.insert(), {"version_num": schema.REVISION})
        journal.renew_identity(connection)
    elif revision != schema.REVISION:
        upgrade(connection, schema.REVISION)


def require_unused(connection: Connection, revision: str) -> None:
    """Before a migration. Servers of the first revisions would go on taking revoked tokens."""
    is_shared = connection.dialect.name == "postgresql"
    if is_shared and int(revision) < _NOTICES_FROM and connection.scalar(_OTHER_SERVERS):
        raise ConfigError(
            f"An older wheelgate (format {revision}) is serving from this database and would not "
            "notice its migration, so it was left untouched: stop every older node first"
        )


def upgrade(connection: Connection, revision: str) -> None:
    """Run the migrations up to `revision`, inside the connection's transaction."""
    from alembic import command  # Slow to import, and needed only after an upgrade.

    command.upgrade(alembic_config(connection), revision)


def is_known(revision: str) -> bool:
    """Whether one of our migrations has this revision."""
    return revision in {path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/[0-9]*")}


def alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config  # As in `upgrade`.

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config

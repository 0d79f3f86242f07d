"""A backup's database file: a gzipped dump, after a line that gives its schema revision."""

import gzip
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, MetaData, create_engine
from sqlalchemy.exc import SQLAlchemyError

from wheelgate.core.errors import Invalid, NotFound, StorageError
from wheelgate.store.blobs.copying import file_errors
from wheelgate.store.blobs.temp_files import TempDir
from wheelgate.store.db import dump, migrate, schema


class _Header(Struct):
    revision: str


def write(connection: Connection, path: Path) -> int:
    """Dump every table to `path`. Returns the number of rows."""
    with file_errors("write", path), gzip.open(path, "wb", compresslevel=1) as file:
        file.write(msgspec.json.encode(_Header(schema.REVISION)) + b"\n")
        return dump.write(connection, file.write)


@contextmanager
def _open(path: Path) -> Iterator[tuple[str, gzip.GzipFile]]:
    if not path.exists():
        raise NotFound(f"The backup in {path.parent} was never finished")
    try:
        with file_errors("read", path), gzip.open(path, "rb") as file:
            revision = msgspec.json.decode(file.readline(), type=_Header).revision
            if migrate.is_newer(revision):
                raise Invalid(
                    f"The backup was made by a newer wheelgate (format {revision[:32]!r}; this one "
                    f"knows {schema.REVISION!r}), so nothing was restored: upgrade wheelgate"
                )
            if not migrate.is_known(revision):
                raise ValueError(f"there is no format {revision[:32]!r}")
            yield revision, file
    except (ValueError, LookupError, TypeError, EOFError, RecursionError, zlib.error) as error:
        raise Invalid(f"{path} is damaged: {error}") from error


def records(path: Path, tables: MetaData | None = None) -> Iterator[dump.Record]:
    """The rows of a dump that has these tables: by default, this version's."""
    with _open(path) as (_, file):
        yield from dump.read(file, tables or schema.tables)


def at_current_revision(path: Path, spare: Path, temp_dir: TempDir) -> Path:
    """A dump of this version's tables: `path` itself, or a migrated copy written to `spare`.

    The migrations run in a temporary SQLite database, whichever the store has. So the store's own
    tables are never dropped under a running server, and a failure leaves the store untouched.
    """
    with _open(path) as (revision, _):
        if revision == schema.REVISION:
            return path
    try:
        with temp_dir.new() as temporary, _connect(temporary.path) as connection:
            migrate.upgrade(connection, revision)
            old_tables = MetaData()
            old_tables.reflect(connection)
            for table in old_tables.sorted_tables:
                if table.name != migrate.VERSION_TABLE:
                    connection.execute(table.delete())  # The dump has what a migration seeded.
            dump.insert(connection, records(path, old_tables))
            migrate.upgrade(connection, schema.REVISION)
            write(connection, spare)
    except (SQLAlchemyError, sqlite3.Error) as error:
        # The driver's error alone: SQLAlchemy's adds the rows, which hold secrets.
        cause = getattr(error, "orig", None) or error
        raise StorageError(
            f"Nothing was restored: the backup could not be migrated from format {revision} in "
            f"{temp_dir.folder}: {cause}"
        ) from error
    return spare


@contextmanager
def _connect(path: Path) -> Iterator[Connection]:
    """A database that nothing else opens and that need not survive a crash."""
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?nolock=1", uri=True)) as driver:
        driver.executescript("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF")
        with create_engine("sqlite://", creator=lambda: driver).begin() as connection:
            yield connection

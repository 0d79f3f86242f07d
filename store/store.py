"""The store, and opening it from the settings."""

import errno
import os
from dataclasses import dataclass
from pathlib import Path

from wheelgate.config.extras import require_extra
from wheelgate.config.settings import Settings
from wheelgate.core.errors import ConfigError, StorageError
from wheelgate.store.alerts import Alerts
from wheelgate.store.blobs.disk import Blobs, DiskBlobs
from wheelgate.store.blobs.temp_files import TempDir
from wheelgate.store.db.database import Database
from wheelgate.store.db.engines import Engine, Sqlite

DATABASE_FILE = "wheelgate.db"


@dataclass(frozen=True)
class Store:
    """Everything that persists: the database, the blobs and the temporary files."""

    db: Database
    blobs: Blobs
    temp_dir: TempDir
    alerts: Alerts

    def close(self) -> None:
        self.db.close()


def _engine(settings: Settings) -> Engine:
    if settings.database is None:
        path = settings.data_dir / DATABASE_FILE
        # Checked, not opened: closing a descriptor would drop this process's SQLite locks.
        if not os.access(path if path.exists() else settings.data_dir, os.W_OK):
            raise PermissionError(errno.EACCES, "Permission denied")
        return Sqlite(path)
    require_extra("psycopg", "postgres")
    from wheelgate.store.db.postgres import Postgres  # Needs the extra.

    try:
        return Postgres(settings.database)
    except ValueError:
        raise ConfigError("database is not a URL that PostgreSQL takes") from None


def _blobs(settings: Settings, temp_dir: TempDir, alerts: Alerts) -> Blobs:
    if not (settings.blobs or "").startswith("s3://"):
        return DiskBlobs(Path(settings.blobs or settings.data_dir / "blobs"), alerts)
    require_extra("obstore", "s3")
    from wheelgate.store.blobs.s3 import S3Blobs  # Needs the extra.

    return S3Blobs(settings, temp_dir, alerts)


def open_store(settings: Settings) -> Store:
    folder = settings.data_dir
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        db = Database(_engine(settings), folder)
        temp_dir = TempDir(folder / "tmp", settings.min_free_disk)
        alerts = Alerts()
        return Store(db, _blobs(settings, temp_dir, alerts), temp_dir, alerts)
    except OSError as error:
        raise ConfigError(f"Cannot use the data directory {folder}: {error.strerror}") from error
    except StorageError as error:
        cause = getattr(error.__cause__, "orig", error.__cause__) or error
        raise ConfigError(f"Cannot open the database: {' '.join(str(cause).split())}") from error

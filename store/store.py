"""Opening everything that the settings say is stored."""

from dataclasses import dataclass

from config.errors import ConfigError
from config.settings import Settings
from protocol.errors import StorageError
from store.blobs import Blobs, DiskBlobs
from store.database import Database
from store.engines import Sqlite
from store.scratch import Scratch

DATABASE_FILE = "wheelgate.db"


@dataclass(frozen=True)
class Store:
    db: Database
    blobs: Blobs
    scratch: Scratch

    def close(self) -> None:
        self.db.close()


def open_store(settings: Settings) -> Store:
    folder = settings.data_dir
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Opened first so that a read-only directory is named as the cause.
        (folder / DATABASE_FILE).open("ab").close()
        db = Database(Sqlite(folder / DATABASE_FILE), folder)
        return Store(
            db, DiskBlobs(folder / "blobs"), Scratch(folder / "tmp", settings.min_free_disk)
        )
    except OSError as error:
        raise ConfigError(f"Cannot use the data directory {folder}: {error.strerror}") from error
    except StorageError as error:
        cause = getattr(error.__cause__, "orig", error.__cause__)
        raise ConfigError(f"Cannot open the database: {' '.join(str(cause).split())}") from error

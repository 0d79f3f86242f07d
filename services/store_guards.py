"""Checks that a command or a server has the store, and the settings, that its user means."""

from wheelgate.config.loading import Source
from wheelgate.config.settings import Settings
from wheelgate.core.errors import ConfigError
from wheelgate.store.db.database import Database
from wheelgate.store.store import DATABASE_FILE
from wheelgate.store.tables import state

_INDEXES_FILE = "indexes-file"


def is_new_store(settings: Settings) -> bool:
    try:
        return not (settings.database or (settings.data_dir / DATABASE_FILE).exists())
    except OSError:
        return False  # Opening it names the cause.


async def require_own_indexes(db: Database, source: Source) -> None:
    """The built-in indexes have no policy and own no names: they cannot stand in for a file's."""
    if not source.has_indexes and (file := await db.read(state.get, _INDEXES_FILE, str)):
        raise ConfigError(
            f"This data was served with the indexes in {file}, and these settings name none; "
            "give that file with --config, or one that names the indexes to use now"
        )


async def note_indexes_file(db: Database, source: Source) -> None:
    file = str(source.file.absolute()) if source.file and source.has_indexes else None
    if file and await db.read(state.get, _INDEXES_FILE, str) != file:
        await db.write(state.put, _INDEXES_FILE, file)

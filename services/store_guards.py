"""Checks that a command or a server has the store, and the settings, that its user means."""

import time

from sqlalchemy import Connection

from wheelgate.config.loading import Source
from wheelgate.config.settings import Settings
from wheelgate.core.errors import ConfigError
from wheelgate.store.db.database import Database
from wheelgate.store.store import DATABASE_FILE
from wheelgate.store.tables import state

_INDEXES_FILE = "indexes-file"
_STILL_IN_USE = "indexes-file-in-use"
STILL_IN_USE_EVERY = 10.0


def is_new_store(settings: Settings) -> bool:
    try:
        return not (settings.database or (settings.data_dir / DATABASE_FILE).exists())
    except OSError:
        return False  # Opening it names the cause.


async def require_own_indexes(db: Database, source: Source) -> None:
    """Neither the built-in indexes nor settings applied earlier can stand in for a file's."""
    if not source.has_indexes and (file := await db.read(state.get, _INDEXES_FILE, str)):
        raise ConfigError(
            f"This data was served with the indexes in {file}, and these settings name none; "
            "give that file with --config, or one that names the indexes to use now, or move "
            "them to the database with wheelgate apply --force"
        )


async def note_indexes_file(db: Database, source: Source) -> None:
    file = str(source.file.absolute()) if source.file and source.has_indexes else None
    if file and await db.read(state.get, _INDEXES_FILE, str) != file:
        await db.write(state.put, _INDEXES_FILE, file)


def note_file_in_use(connection: Connection, file: str) -> None:
    """Repeated by a node that keeps to its file though settings have been applied."""
    state.put(connection, _STILL_IN_USE, (file, time.time()))


def indexes_file(connection: Connection) -> str | None:
    """The file whose indexes a node has served since the last `apply`, or is serving still."""
    file, at = state.get(connection, _STILL_IN_USE, tuple[str, float]) or (None, 0)
    is_recent = time.time() < at + 3 * STILL_IN_USE_EVERY
    return state.get(connection, _INDEXES_FILE, str) or (file if is_recent else None)


def forget_indexes_file(connection: Connection) -> None:
    state.remove(connection, _INDEXES_FILE)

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


def note_file_in_use(connection: Connection, process: str, file: str | None) -> None:
    """Repeated by a process that keeps to its file beside applied settings. None when it stops."""
    in_use = _files_in_use(connection)
    in_use.pop(process, None)
    state.put(connection, _STILL_IN_USE, in_use | ({process: (file, time.time())} if file else {}))


def _files_in_use(connection: Connection) -> dict[str, tuple[str, float]]:
    noted = state.get(connection, _STILL_IN_USE, dict[str, tuple[str, float]]) or {}
    oldest = time.time() - 3 * STILL_IN_USE_EVERY
    return {process: (file, at) for process, (file, at) in noted.items() if at > oldest}


def indexes_file(connection: Connection) -> str | None:
    """The file whose indexes a node has served since the last `apply`, or is serving still."""
    in_use = (file for file, _ in _files_in_use(connection).values())
    return state.get(connection, _INDEXES_FILE, str) or next(in_use, None)


def forget_indexes_file(connection: Connection) -> None:
    state.remove(connection, _INDEXES_FILE)

"""The cached upstream files, and when each was last used."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from wheelgate.core.model import ANY_KEY, File
from wheelgate.core.names import NormalizedName
from wheelgate.store.db.changes import files_of, invalidate
from wheelgate.store.db.schema import cached_files
from wheelgate.store.db.statements import ProjectFiles, matching, upsert
from wheelgate.store.tables import state

TOTAL = "cache-bytes"


class CachedFile(NamedTuple):
    """A row of `cached_files`, in the order of its columns."""

    index_name: str
    project: NormalizedName
    filename: str
    """Core metadata is cached under its file's name plus `.metadata`."""
    key: str
    """The key that the page gave the file, so that new bytes under an old name are a miss."""
    sha256: str
    size: int
    used_at: float
    pinned: bool = False


_KEY = ("index_name", "project", "filename")
_FILES = ProjectFiles(cached_files)
_DELETE = cached_files.delete().where(matching(cached_files, *_KEY))
_TOUCH = (
    cached_files.update()
    .where(*(cached_files.c[name] == bindparam(f"of_{name}") for name in _KEY))
    .values(used_at=bindparam("at"))
)


def of_project(
    connection: Connection, index: str, project: NormalizedName, *filenames: str
) -> dict[str, CachedFile]:
    """With no filenames, all of the project's."""
    rows = _FILES.among(connection, index, project, filenames)
    return {row.filename: CachedFile._make(row) for row in rows}


def projects(connection: Connection, index: str) -> list[NormalizedName]:
    """Those of which something is cached."""
    query = select(cached_files.c.project).where(cached_files.c.index_name == index).distinct()
    return list(connection.scalars(query))


def is_cached(file: File, row: CachedFile | None) -> bool:
    """Whether the row stands for the bytes that the page now gives this filename."""
    if row is None or not file.has_key(row.key):
        return False
    if row.key == ANY_KEY:
        return file.key == ANY_KEY
    # A key is only the start of a hash, and a seeded file was never checked against a page.
    return row.filename != file.filename or file.hashes.get("sha256", row.sha256) == row.sha256


def _validator_key(file: CachedFile) -> str:
    return f"validator {file.index_name}/{file.project}/{file.filename}"


def validator(connection: Connection, file: CachedFile) -> tuple[str, str] | None:
    """The header that asks the upstream whether a file with no hash has changed, and its value."""
    noted = state.get(connection, _validator_key(file), list[str])
    return (noted[1], noted[2]) if noted and noted[0] == file.sha256 else None


def note_validator(connection: Connection, file: CachedFile, header: tuple[str, str]) -> None:
    state.put(connection, _validator_key(file), [file.sha256, *header])


def total_size(connection: Connection) -> int:
    return state.get(connection, TOTAL, int) or 0


def save(connection: Connection, file: CachedFile) -> CachedFile | None:
    """Insert or replace a row, and return the one that it replaced. A pin stays."""
    old = of_project(connection, file.index_name, file.project, file.filename).get(file.filename)
    pinned = file.pinned or (old is not None and old.pinned)
    save_all(connection, [file._replace(pinned=pinned)], old.size if old else 0)
    return old


def save_all(connection: Connection, files: Collection[CachedFile], replaced: int) -> None:
    """Write rows as they are. `replaced` is the total size of the rows that they replace."""
    upsert(connection, cached_files, *(file._asdict() for file in files))
    state.put(connection, TOTAL, total_size(connection) + sum(f.size for f in files) - replaced)
    for index, project in {(file.index_name, file.project) for file in files}:
        invalidate(connection, files_of(index), project)


def forget(connection: Connection, files: list[CachedFile]) -> None:
    """Delete rows, which must have been read in this transaction."""
    if files:
        connection.execute(_DELETE, [dict(zip(_KEY, file, strict=False)) for file in files])
        state.put(connection, TOTAL, total_size(connection) - sum(file.size for file in files))
    for file in files:
        invalidate(connection, files_of(file.index_name), file.project)
        if file.key == ANY_KEY:
            state.remove(connection, _validator_key(file))


def touch(connection: Connection, files: Iterable[tuple[str, str, str]], at: float) -> None:
    rows = [{"of_index_name": i, "of_project": p, "of_filename": f, "at": at} for i, p, f in files]
    if rows:
        connection.execute(_TOUCH, rows)


def in_every_index(connection: Connection, project: NormalizedName) -> list[CachedFile]:
    query = cached_files.select().where(cached_files.c.project == project)
    return list(map(CachedFile._make, connection.execute(query)))

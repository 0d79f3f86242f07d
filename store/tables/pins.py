"""Pins, which keep cached files from eviction, and the inputs that asked for them."""

from collections.abc import Collection, Iterable

from sqlalchemy import Connection, bindparam, select

from wheelgate.core.names import NormalizedName
from wheelgate.store.db.changes import files_of, invalidate
from wheelgate.store.db.schema import cached_files
from wheelgate.store.tables import state

_c = cached_files.c
_ONE = (
    _c.index_name == bindparam("of_index"),
    _c.project == bindparam("of_project"),
    _c.filename == bindparam("of_filename"),
)
_IS_PINNED = select(_c.pinned).where(*_ONE)
_PIN = cached_files.update().where(*_ONE).values(pinned=True)


def _inputs_key(index: str, project: str, filename: str) -> str:
    return f"pinned-for {index}/{project}/{filename}"


def pin(
    connection: Connection,
    index: str,
    project: NormalizedName,
    filename: str,
    inputs: Iterable[str] = (),
) -> bool:
    """Pin a file, and add to the inputs that asked for it. False when it is not cached."""
    file = {"of_index": index, "of_project": project, "of_filename": filename}
    was_pinned = connection.scalar(_IS_PINNED, file)
    if was_pinned is None:
        return False
    key = _inputs_key(index, project, filename)
    if not was_pinned:
        connection.execute(_PIN, file)
        invalidate(connection, files_of(index), project)
    # Those of an unpinned file were left by a copy that was purged.
    known = asked_by(connection, index, project, filename) if was_pinned else []
    if (names := sorted({*known, *inputs})) != known:
        state.put(connection, key, names)
    elif not was_pinned:
        state.remove(connection, key)
    return True


def asked_by(connection: Connection, index: str, project: str, filename: str) -> list[str]:
    """The inputs that a pinned file was prefetched for, such as `shop/uv.lock`."""
    return state.get(connection, _inputs_key(index, project, filename), list[str]) or []


def forget_inputs(connection: Connection, index: str, project: str, names: Iterable[str]) -> None:
    for filename in names:
        state.remove(connection, _inputs_key(index, project, filename))


def unpin(
    connection: Connection, indexes: Collection[str], projects: Collection[NormalizedName]
) -> int:
    """With no `projects`, all of them. Says how many files were pinned."""
    where = [_c.pinned, _c.index_name.in_(indexes)]
    if projects:
        where.append(_c.project.in_(projects))
    rows = connection.execute(select(_c.index_name, _c.project, _c.filename).where(*where)).all()
    for row in rows:
        state.remove(connection, _inputs_key(*row))
    for index, project in {(row.index_name, row.project) for row in rows}:
        invalidate(connection, files_of(index), project)
    return connection.execute(cached_files.update().where(*where).values(pinned=False)).rowcount

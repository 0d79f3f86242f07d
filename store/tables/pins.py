"""Pins, which keep cached files from eviction."""

from collections.abc import Collection

from sqlalchemy import Connection

from wheelgate.core.names import NormalizedName
from wheelgate.store.db.schema import cached_files

_c = cached_files.c


def pin(connection: Connection, index: str, project: NormalizedName, filename: str) -> bool:
    """Pin a file. False when it is not cached."""
    where = _c.index_name == index, _c.project == project, _c.filename == filename
    return bool(
        connection.execute(cached_files.update().where(*where).values(pinned=True)).rowcount
    )


def unpin(
    connection: Connection, indexes: Collection[str], projects: Collection[NormalizedName]
) -> int:
    """With no `projects`, all of them. Says how many files were pinned."""
    statement = cached_files.update().where(_c.pinned, _c.index_name.in_(indexes))
    if projects:
        statement = statement.where(_c.project.in_(projects))
    return connection.execute(statement.values(pinned=False)).rowcount

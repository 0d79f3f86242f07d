"""Purging a project's files from the cache."""

from msgspec import Struct
from sqlalchemy import Connection

from wheelgate.auth.principals import Principal
from wheelgate.core.errors import NotFound
from wheelgate.core.grants import Action
from wheelgate.core.model import METADATA
from wheelgate.core.names import normalise, same_version, version_of
from wheelgate.store.blobs import references
from wheelgate.store.db.changes import invalidate
from wheelgate.store.store import Store
from wheelgate.store.tables import cached_files, events


class Purged(Struct):
    """The cached files that were removed, and their size in bytes."""

    files: list[str]
    size: int


async def purge(store: Store, principal: Principal, project: str, version: str | None) -> Purged:
    """From every cached index, pinned or not. With no version, all of them."""
    principal.require(Action.ADMIN, None)
    name = normalise(project.strip())

    def is_wanted(filename: str) -> bool:
        own = version_of(filename.removesuffix(METADATA), name)
        return version is None or same_version(own, version)

    def write(connection: Connection) -> Purged:
        files = [f for f in cached_files.in_every_index(connection, name) if is_wanted(f.filename)]
        if not files:
            what = name if version is None else f"{name} {version!r}"
            raise NotFound(f"No file of {what} is cached; hosted files are removed with delete")
        purged = Purged(sorted({f.filename for f in files}), sum(f.size for f in files))
        cached_files.forget(connection, files)
        for index in {file.index_name for file in files}:
            invalidate(connection, index, name)  # Small files are kept in memory too.
        actor, count = principal.actor, len(files)
        events.record(connection, "purge", actor, project=name, version=version, files=count)
        references.release(connection, store.blobs, [file.sha256 for file in files])
        return purged

    return await store.db.write(write)

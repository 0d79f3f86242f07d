"""The queries of imports, which ask about many projects at once."""

from collections.abc import Collection, Iterable

from sqlalchemy import Connection, bindparam, select

from wheelgate.core.batches import batches
from wheelgate.core.names import NormalizedName
from wheelgate.store.db.schema import cached_files as cached_table
from wheelgate.store.db.schema import hosted_files
from wheelgate.store.tables.cached_files import CachedFile
from wheelgate.store.tables.hosted import HostedFile

_hosted, _cached = hosted_files.c, cached_table.c
_NAMESAKES = select(hosted_files).where(
    _hosted.index_name == bindparam("index"),
    _hosted.project.in_(bindparam("projects", expanding=True)),
    _hosted.identity.in_(bindparam("identities", expanding=True)),
)
_CACHED = select(cached_table).where(
    _cached.index_name == bindparam("index"),
    _cached.project.in_(bindparam("projects", expanding=True)),
    _cached.filename.in_(bindparam("filenames", expanding=True)),
)


def namesakes(
    connection: Connection, index: str, rows: Iterable[HostedFile]
) -> dict[tuple[NormalizedName, str], HostedFile]:
    """By project and identity, at least those hosted files that share both with one of these."""
    found = {}
    for batch in batches(rows):
        projects, identities = {r.project for r in batch}, {r.identity for r in batch}
        where = {"index": index, "projects": list(projects), "identities": list(identities)}
        for row in map(HostedFile._make, connection.execute(_NAMESAKES, where)):
            found[row.project, row.identity] = row
    return found


def cached(
    connection: Connection, index: str, files: Collection[tuple[NormalizedName, str]]
) -> dict[tuple[NormalizedName, str], CachedFile]:
    """By project and filename, for one batch of them."""
    projects, filenames = list({p for p, _ in files}), [name for _, name in files]
    rows = connection.execute(
        _CACHED, {"index": index, "projects": projects, "filenames": filenames}
    )
    return {(row.project, row.filename): CachedFile._make(row) for row in rows}

"""Which bytes the store holds, across hosted, followed and cached files."""

from collections.abc import Collection, Iterator

from sqlalchemy import Connection, func, select, union

from wheelgate.core.batches import batches
from wheelgate.core.model import METADATA
from wheelgate.core.names import NormalizedName
from wheelgate.store.db.schema import cached_files, hosted_files, journal, page_heads
from wheelgate.store.tables.cached_files import CachedFile

_cached, _hosted = cached_files.c, hosted_files.c


def sizes(connection: Connection, digests: Collection[str]) -> dict[str, int]:
    """The size of each of these blobs that some row refers to."""
    found: dict[str, int] = {}
    for batch in batches(digests):
        query = union(
            select(_hosted.sha256, _hosted.size).where(_hosted.sha256.in_(batch), ~_hosted.purged),
            select(_cached.sha256, _cached.size).where(_cached.sha256.in_(batch)),
        )
        found.update((row[0], row[1]) for row in connection.execute(query))
    return found


def references(connection: Connection, digests: Collection[str]) -> dict[str, int]:
    """How many rows refer to each of these blobs."""
    counts = dict.fromkeys(digests, 0)
    for batch in batches(digests):
        for query in (
            select(_hosted.sha256).where(_hosted.sha256.in_(batch), ~_hosted.purged),
            select(_cached.sha256).where(_cached.sha256.in_(batch)),
        ):
            for sha256 in connection.scalars(query):
                counts[sha256] += 1
    return counts


def of_project(connection: Connection, project: NormalizedName) -> list[tuple[str, str, int]]:
    """The name, hash and size of each of a project's stored files, in any index."""
    query = union(
        select(_hosted.filename, _hosted.sha256, _hosted.size).where(
            _hosted.project == project, ~_hosted.purged
        ),
        select(_cached.filename, _cached.sha256, _cached.size).where(_cached.project == project),
    )
    return [(row[0], row[1], row[2]) for row in connection.execute(query)]


def cached_in(connection: Connection, index: str) -> list[CachedFile]:
    query = select(cached_files).where(_cached.index_name == index)
    return list(map(CachedFile._make, connection.execute(query)))


def cached_blobs(connection: Connection, index: str, digests: Collection[str]) -> list[CachedFile]:
    where = _cached.index_name == index
    return [
        CachedFile._make(row)
        for batch in batches(digests)
        for row in connection.execute(select(cached_files).where(where, _cached.sha256.in_(batch)))
    ]


def cached_projects(connection: Connection, index: str) -> Iterator[tuple[NormalizedName, str]]:
    """Each project with a cached distribution, and a text that changes with its page or files."""
    heads = page_heads.c
    query = (
        select(_cached.project, heads.digest, heads.gone, func.count(), func.sum(_cached.size))
        .join(page_heads, (heads.index_name == index) & (heads.project == _cached.project))
        .where(_cached.index_name == index, ~_cached.filename.endswith(METADATA))
        .group_by(_cached.project, heads.digest, heads.gone)
    )
    return ((row[0], repr(row[1:])) for row in connection.execute(query))


def newest_serials(connection: Connection, indexes: Collection[str]) -> dict[NormalizedName, int]:
    c = journal.c
    query = select(c.project, func.max(c.serial)).where(c.index_name.in_(indexes))
    return {row[0]: row[1] for row in connection.execute(query.group_by(c.project))}


def was_released(connection: Connection, indexes: Collection[str], project: NormalizedName) -> bool:
    c = journal.c
    query = select(c.serial).where(
        c.project == project, c.index_name.in_(indexes), c.action == "remove project"
    )
    return connection.scalar(query.limit(1)) is not None

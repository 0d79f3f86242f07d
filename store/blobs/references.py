"""References from rows to blobs. Adding and releasing run in write transactions, so cannot race.

S3 is called only before or after the transaction: see store.blobs.removals.
"""

from collections.abc import Iterable
from pathlib import Path

from sqlalchemy import Connection, select, union

from wheelgate.core.batches import batches
from wheelgate.store.blobs.disk import Blobs
from wheelgate.store.db.schema import cached_files, hosted_files


def ensure(blobs: Blobs, source: Path, sha256: str) -> None:
    """Put the blob unless it is there.

    Call it in the write that refers to a blob: a sweep may have taken it since it was put.
    """
    blobs.ensure(sha256, source)


def unreferenced(connection: Connection, digests: Iterable[str]) -> list[str]:
    hosted, cached = hosted_files.c, cached_files.c
    found: list[str] = []
    for batch in batches(digests):
        referenced = union(
            select(hosted.sha256).where(hosted.sha256.in_(batch), ~hosted.purged),
            select(cached.sha256).where(cached.sha256.in_(batch)),
        )
        found += set(batch).difference(connection.scalars(referenced))
    return found


def release(connection: Connection, blobs: Blobs, digests: Iterable[str]) -> None:
    """Remove those blobs that no row refers to.

    For hosted files, use a write after the one that dropped the rows: a removal cannot roll back.
    """
    blobs.remove(unreferenced(connection, digests))

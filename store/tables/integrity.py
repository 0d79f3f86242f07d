"""The queries of `wheelgate check`: damaged rows, and totals that disagree with their rows."""

import hashlib

from sqlalchemy import Connection, func, select

from wheelgate.core.names import NormalizedName
from wheelgate.store.db import schema
from wheelgate.store.db.dump import rows_of
from wheelgate.store.tables import cached_files, pages, state
from wheelgate.store.tables.hosted import HostedFile


def damaged_pages(connection: Connection) -> tuple[int, list[tuple[str, NormalizedName]]]:
    """The number of stored pages, and the index and project of each damaged one."""
    count, damaged = 0, []
    for head in rows_of(connection, schema.page_heads):
        count += 1
        if pages.load(connection, head.index_name, head.project, head.source) is None:
            damaged.append((head.index_name, head.project))
    return count, damaged


def without_metadata(connection: Connection) -> list[HostedFile]:
    bodies = rows_of(connection, schema.hosted_metadata)
    sound = {row.sha256 for row in bodies if hashlib.sha256(row.body).hexdigest() == row.sha256}
    rows = map(HostedFile._make, rows_of(connection, schema.hosted_files))
    return [
        r for r in rows if r.metadata_sha256 and not r.purged and r.metadata_sha256 not in sound
    ]


def _cached_bytes(connection: Connection) -> int:
    return int(connection.scalar(select(func.sum(schema.cached_files.c.size))) or 0)


def is_total_wrong(connection: Connection) -> bool:
    return _cached_bytes(connection) != cached_files.total_size(connection)


def recount_total(connection: Connection) -> None:
    state.put(connection, cached_files.TOTAL, _cached_bytes(connection))

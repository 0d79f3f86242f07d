"""Offline misses: what was asked of an offline index and was not there."""

import time
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from wheelgate.core.names import NormalizedName
from wheelgate.store.db.schema import misses
from wheelgate.store.db.statements import upsert

MAX_MISSES = 10_000


class Miss(NamedTuple):
    """A row of `misses`, in the order of its columns."""

    index_name: str
    project: NormalizedName
    version: str
    """Empty when the project's page was asked for."""
    at: float


def record(connection: Connection, index: str, project: NormalizedName, version: str) -> None:
    upsert(connection, misses, Miss(index, project, version, time.time())._asdict())
    if (connection.scalar(select(func.count()).select_from(misses)) or 0) > MAX_MISSES:
        oldest = select(func.min(misses.c.at)).scalar_subquery()
        connection.execute(misses.delete().where(misses.c.at == oldest))


def every(connection: Connection) -> list[Miss]:
    return list(map(Miss._make, connection.execute(select(misses).order_by(*misses.primary_key))))


def clear(connection: Connection) -> None:
    connection.execute(misses.delete())

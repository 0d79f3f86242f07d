"""Exposures: the downloaded releases that an advisory, a quarantine or a block has hit."""

from typing import NamedTuple

from sqlalchemy import Connection, exists, select

from wheelgate.store.db.schema.history import downloaded_files, exposures
from wheelgate.store.db.statements import last_id

_c = exposures.c


class Exposure(NamedTuple):
    """A row of `exposures`, in the order of its columns."""

    id: int
    project: str
    version: str
    layer: str
    cause_key: str
    """What makes it the same cause when it is found again."""
    cause: str
    who_count: int
    at: float
    is_dismissed: bool = False


def recorded(connection: Connection, project: str) -> set[tuple[str, str, str]]:
    """The version, layer and cause key of each, dismissed or not."""
    query = select(_c.version, _c.layer, _c.cause_key).where(_c.project == project)
    return {(version, layer, key) for version, layer, key in connection.execute(query)}


def next_id(connection: Connection) -> int:
    return last_id(connection, exposures) + 1


def add(connection: Connection, exposure: Exposure) -> None:
    connection.execute(exposures.insert(), exposure._asdict())


def undismissed(connection: Connection, only: int | None = None) -> list[Exposure]:
    query = select(exposures).where(~_c.is_dismissed).order_by(_c.id.desc())
    rows = connection.execute(query if only is None else query.where(_c.id == only))
    return list(map(Exposure._make, rows))


def dismiss(connection: Connection, exposure_id: int) -> None:
    connection.execute(exposures.update().where(_c.id == exposure_id).values(is_dismissed=True))


def forget_unused(connection: Connection) -> None:
    """Those dismissed whose downloads have expired. The newest stays, so no id is used twice."""
    f = downloaded_files.c
    is_held = exists().where(f.project == _c.project, f.version == _c.version)
    is_older = _c.id < last_id(connection, exposures)
    connection.execute(exposures.delete().where(_c.is_dismissed, ~is_held, is_older))

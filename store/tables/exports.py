"""The rows that a bundle export reads."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, or_, select

from wheelgate.core.names import NormalizedName
from wheelgate.store.db import schema
from wheelgate.store.tables.cached_files import CachedFile
from wheelgate.store.tables.hosted import HostedFile
from wheelgate.store.tables.overrides import Override


class Snapshot(NamedTuple):
    """Every index's files, names and overrides at one moment."""

    cached: list[CachedFile]
    hosted: list[HostedFile]
    summaries: dict[tuple[str, NormalizedName], str]
    """By index and project, for each name that a hosted index owns."""
    overrides: list[Override]
    """One that was lifted is here too, as neither hidden nor yanked."""


def snapshot(connection: Connection) -> Snapshot:
    return Snapshot(
        list(map(CachedFile._make, connection.execute(select(schema.cached_files)))),
        list(map(HostedFile._make, connection.execute(select(schema.hosted_files)))),
        {(i, p): text for i, p, text, _ in connection.execute(select(schema.hosted_projects))},
        _overrides(connection),
    )


def _overrides(connection: Connection) -> list[Override]:
    # One that was lifted leaves no row, so the journal has to name it.
    c = schema.journal.c
    lifted = select(c.project, c.index_name, c.action).where(
        or_(*(c.action.like(f"{verb} %") for verb in ("unyank", "unhide", "restore")))
    )
    rows = [Override(p, i, action.partition(" ")[2]) for p, i, action in connection.execute(lifted)]
    rows += map(Override._make, connection.execute(select(schema.overrides)))
    return list({row[:3]: row for row in rows}.values())


def hosted_metadata(connection: Connection, digests: Collection[str]) -> dict[str, bytes]:
    c = schema.hosted_metadata.c
    rows = connection.execute(select(c.sha256, c.body).where(c.sha256.in_(digests)))
    return {sha256: body for sha256, body in rows}  # noqa: C416 (a result is no mapping)

"""Download records: which client was sent which file, and when."""

from collections.abc import Collection, Sequence
from functools import cache
from importlib import import_module
from typing import NamedTuple

from sqlalchemy import Connection, Insert, Row, and_, case, func, select, tuple_

from wheelgate.core.batches import batches
from wheelgate.core.names import NormalizedName
from wheelgate.store.db.schema import cached_files, hosted_files, hosted_metadata
from wheelgate.store.db.schema.history import download_records, downloaded_files
from wheelgate.store.db.statements import matching, upsert

_r, _f = download_records.c, downloaded_files.c
_CLIENT = (_r.name, _r.via, _r.address)
_FILE = ("project", "version", "filename", "layer", "through")
_HOSTED_METADATA = (
    select(hosted_metadata.c.body)
    .join(hosted_files, hosted_files.c.metadata_sha256 == hosted_metadata.c.sha256)
    .where(matching(hosted_files, "project", "index_name", "filename"))
)
EXPIRED_AT_ONCE = 5000


class Record(NamedTuple):
    """A row of `download_records`."""

    project: str
    version: str
    filename: str
    layer: str
    through: str
    name: str
    via: str
    address: str
    first_at: float
    last_at: float
    downloads: int


class DownloadedFile(NamedTuple):
    """A file that was downloaded from a layer through an index."""

    project: NormalizedName
    version: str
    filename: str
    layer: str
    through: str
    sha256: str | None
    """None when the file is not stored now."""


@cache
def _merge(dialect: str) -> Insert:
    """Processes write their batches in any order, so neither time is simply replaced."""
    insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(download_records)
    new = insert.excluded
    merged = {
        "first_at": case((new.first_at < _r.first_at, new.first_at), else_=_r.first_at),
        "last_at": case((new.last_at > _r.last_at, new.last_at), else_=_r.last_at),
        "downloads": _r.downloads + new.downloads,
    }
    key = list(download_records.primary_key)
    statement: Insert = insert.on_conflict_do_update(index_elements=key, set_=merged)
    return statement


def add(connection: Connection, records: Sequence[Record]) -> None:
    if not records:
        return
    rows = [record._asdict() for record in sorted(records, key=lambda record: record.last_at)]
    connection.execute(_merge(connection.dialect.name), rows)
    latest = {tuple(row[name] for name in _FILE): row["last_at"] for row in rows}
    files = (
        dict(zip(_FILE, file, strict=True), last_at=at, rechecked_at=at)
        for file, at in latest.items()
    )
    upsert(connection, downloaded_files, *files, replace=["last_at"])


def versions(connection: Connection, project: str) -> list[str]:
    return list(connection.scalars(select(_f.version).where(_f.project == project).distinct()))


def of_releases(
    connection: Connection, project: str, wanted: Collection[str] | None, since: float
) -> Sequence[Row[str, str, str, str, str, float, float, int]]:
    """The version, layer, client, first and last time and count; the latest first."""
    key, last = (_r.version, _r.layer, *_CLIENT), func.max(_r.last_at)
    query = select(*key, func.min(_r.first_at), last, func.sum(_r.downloads))
    query = query.where(_r.project == project, _r.last_at >= since)
    if wanted is not None:
        query = query.where(_r.version.in_(wanted))
    return connection.execute(query.group_by(*key).order_by(last.desc())).all()


def clients(
    connection: Connection, files: Sequence[DownloadedFile], since: float, limit: int
) -> tuple[list[dict[str, str | None]], int]:
    """The latest clients of these files of one release in one layer, and how many there are."""
    first = files[0]
    query = (
        select(*_CLIENT, func.count().over())
        .where(_r.project == first.project, _r.version == first.version, _r.layer == first.layer)
        .where(tuple_(_r.filename, _r.through).in_([(f.filename, f.through) for f in files]))
        .where(_r.last_at >= since)
        .group_by(*_CLIENT)
        .order_by(func.max(_r.last_at).desc())
    )
    rows = connection.execute(query.limit(limit)).all()
    who = [{"name": name, "via": via or None, "address": address} for name, via, address, _ in rows]
    return who, rows[0][3] if rows else 0


def use(
    connection: Connection, project: str, since: float, index: str | None
) -> list[tuple[str, str, int, int, float]]:
    """The version, layer, users, downloads and last time. An address stands for a nameless user."""
    user = case((_r.via == "", _r.address), else_=_r.name)
    totals = func.count(user.distinct()), func.sum(_r.downloads), func.max(_r.last_at)
    query = select(_r.version, _r.layer, *totals).where(_r.project == project, _r.last_at >= since)
    if index:
        query = query.where((_r.through == index) | (_r.layer == index))
    rows = connection.execute(query.group_by(_r.version, _r.layer))
    return [(version, layer, users, int(count), at) for version, layer, users, count, at in rows]


def files(
    connection: Connection, since: float, projects: Collection[str] | None = None
) -> dict[NormalizedName, list[DownloadedFile]]:
    """By project. With no `projects`, those of all."""
    query = select(
        *(_f[name] for name in _FILE), func.coalesce(cached_files.c.sha256, hosted_files.c.sha256)
    ).select_from(downloaded_files)
    for table in (cached_files, hosted_files):
        c = table.c
        same = and_(c.index_name == _f.layer, c.project == _f.project, c.filename == _f.filename)
        query = query.outerjoin(table, same)
    query = query.where(_f.last_at >= since)
    parts = (query.where(_f.project.in_(batch)) for batch in batches(projects or ()))
    found: dict[NormalizedName, list[DownloadedFile]] = {}
    for part in [query] if projects is None else parts:
        for file in map(DownloadedFile._make, connection.execute(part)):
            found.setdefault(file.project, []).append(file)
    return found


def metadata_if_hosted(connection: Connection, file: DownloadedFile) -> bytes | None:
    where = {"project": file.project, "index_name": file.layer, "filename": file.filename}
    body: bytes | None = connection.scalar(_HOSTED_METADATA, where)
    return body


def due_for_recheck(
    connection: Connection, layers: Collection[str], since: float, before: float, limit: int
) -> list[tuple[str, NormalizedName]]:
    """The layers and projects downloaded `since`, and last rechecked `before`; oldest first."""
    checked = func.min(_f.rechecked_at)
    query = select(_f.layer, _f.project).where(_f.layer.in_(layers), _f.last_at >= since)
    query = query.group_by(_f.project, _f.layer).having(checked <= before).order_by(checked)
    return [(layer, project) for layer, project in connection.execute(query.limit(limit))]


def note_recheck(connection: Connection, layer: str, project: str, at: float) -> None:
    wanted = _f.project == project, _f.layer == layer
    connection.execute(downloaded_files.update().where(*wanted).values(rechecked_at=at))


def forget_some(connection: Connection, before: float) -> bool:
    """Delete a batch of old records, and say whether more may be left."""
    key = list(download_records.primary_key)
    oldest = select(*key).where(_r.last_at < before).limit(EXPIRED_AT_ONCE)
    deleted = connection.execute(download_records.delete().where(tuple_(*key).in_(oldest)))
    if deleted.rowcount == EXPIRED_AT_ONCE:
        return True
    connection.execute(downloaded_files.delete().where(_f.last_at < before))
    return False

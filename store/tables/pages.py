"""Upstream pages, and the serial floors that outlive them."""

import time
from collections.abc import Collection, Mapping
from typing import NamedTuple

from isal import isal_zlib
from sqlalchemy import Connection, bindparam, select

from wheelgate.core.batches import batches
from wheelgate.core.names import ROOT, NormalizedName
from wheelgate.core.serials import is_stale
from wheelgate.formats.packed_pages import digest_of
from wheelgate.store.db.changes import invalidate
from wheelgate.store.db.schema import cached_files, page_bodies, page_heads, removals, serial_floors
from wheelgate.store.db.statements import matching, upsert
from wheelgate.store.tables import state


class PageInfo(NamedTuple):
    """Everything about a stored page but its body."""

    index_name: str
    project: NormalizedName
    source: str
    """The upstream's first URL. A page from another source is not this index's."""
    digest: str
    serial: int | None
    checked_at: float
    mirror: str | None = None
    """Whose validators these are."""
    etag: str | None = None
    last_modified: str | None = None
    missing_since: float | None = None
    gone: bool = False


_HEAD = select(*(page_heads.c[name] for name in PageInfo._fields)).where(
    matching(page_heads, "index_name", "project")
)
_BODY = select(page_bodies.c.body).where(matching(page_bodies, "index_name", "project"))
_FLOOR = select(serial_floors.c.serial).where(matching(serial_floors, "source", "project"))
_FLOORS = select(serial_floors.c.project, serial_floors.c.serial).where(
    matching(serial_floors, "source"),
    serial_floors.c.project.in_(bindparam("projects", expanding=True)),
)


def compress(packed: bytes) -> bytes:
    return isal_zlib.compress(packed, 1)


def info(
    connection: Connection, index: str, project: NormalizedName, source: str | None
) -> PageInfo | None:
    """With no `source`, whatever is stored for the index."""
    row = connection.execute(_HEAD, {"index_name": index, "project": project}).first()
    return PageInfo._make(row) if row and source in (None, row.source) else None


def load(
    connection: Connection, index: str, project: NormalizedName, source: str
) -> tuple[PageInfo, bytes] | None:
    """A page's info and packed body. None if that is damaged, though `info` still finds it."""
    found = info(connection, index, project, source)
    if found is None:
        return None
    body = connection.scalar(_BODY, {"index_name": index, "project": project})
    try:
        packed = isal_zlib.decompress(body)
    except (isal_zlib.error, TypeError):  # type: ignore[misc]
        return None
    return (found, packed) if digest_of(packed) == found.digest else None


def floor(connection: Connection, source: str, project: NormalizedName) -> int | None:
    serial: int | None = connection.scalar(_FLOOR, {"source": source, "project": project})
    return serial


def raise_floor(
    connection: Connection, source: str, project: NormalizedName, serial: int | None
) -> bool:
    """Raise the floor to the serial, or return False if it is stale. No writer comes between."""
    lowest = floor(connection, source, project)
    if is_stale(serial, lowest):
        return False
    if serial != lowest:
        upsert(connection, serial_floors, {"source": source, "project": project, "serial": serial})
    return True


def floors(
    connection: Connection, source: str, projects: Collection[NormalizedName]
) -> dict[NormalizedName, int]:
    rows = connection.execute(_FLOORS, {"source": source, "projects": list(projects)})
    return {row[0]: row[1] for row in rows}


def raise_floors(
    connection: Connection, source: str, serials: Mapping[NormalizedName, int | None]
) -> set[NormalizedName]:
    """As `raise_floor`, for many. Returns the projects whose serials are stale."""
    lowest = floors(connection, source, serials)
    stale = {name for name, serial in serials.items() if is_stale(serial, lowest.get(name))}
    raised = (
        {"source": source, "project": name, "serial": serial}
        for name, serial in serials.items()
        if name not in stale and serial != lowest.get(name)
    )
    upsert(connection, serial_floors, *raised)
    return stale


def drop_floor(connection: Connection, source: str, project: NormalizedName | None) -> None:
    """With no `project`, every floor of the source."""
    statement = serial_floors.delete().where(serial_floors.c.source == source)
    if project is not None:
        statement = statement.where(serial_floors.c.project == project)
    connection.execute(statement)


def _serials_key(mirror: str, project: NormalizedName) -> str:
    return f"serials on {'lists' if project == ROOT else 'pages'} of {mirror}"


def sends_serials(
    connection: Connection, mirrors: list[str], project: NormalizedName
) -> dict[str, bool]:
    """For each mirror that has given a page, whether it has ever given a serial."""
    known = {url: state.get(connection, _serials_key(url, project), bool) for url in mirrors}
    return {url: sends for url, sends in known.items() if sends is not None}


def note_serials(
    connection: Connection, mirror: str, project: NormalizedName, has_serial: bool
) -> None:
    if not sends_serials(connection, [mirror], project).get(mirror):
        state.put(connection, _serials_key(mirror, project), has_serial)


def save(connection: Connection, new: PageInfo, compressed: bytes) -> bool:
    """Store a page, unless its serial is below the floor."""
    if not raise_floor(connection, new.source, new.project, new.serial):
        return False
    replace(connection, new, compressed)
    return True


def replace(connection: Connection, new: PageInfo, compressed: bytes) -> None:
    upsert(connection, page_heads, new._asdict())
    key = {"index_name": new.index_name, "project": new.project}
    upsert(connection, page_bodies, {**key, "body": compressed})
    invalidate(connection, new.index_name, new.project)


def confirm(connection: Connection, checked: PageInfo) -> None:
    """Note a check that left the body as it was, unless another process has replaced it since."""
    stored = info(connection, checked.index_name, checked.project, checked.source)
    if stored and stored.digest == checked.digest:
        upsert(connection, page_heads, checked._asdict())


def forget(connection: Connection, index: str, project: NormalizedName) -> None:
    """Delete a page. Its serial floor stays."""
    for table in (page_heads, page_bodies):
        statement = table.delete().where(matching(table, "index_name", "project"))
        connection.execute(statement, {"index_name": index, "project": project})
    invalidate(connection, index, project)


def forget_unused(connection: Connection, index: str, checked_before: float) -> None:
    """Delete pages that nobody has asked for since then, unless they describe cached files."""
    heads, files = page_heads.c, cached_files.c
    cached_rows = select(files.filename).where(
        files.index_name == index, files.project == heads.project
    )
    unused = select(heads.project).where(
        heads.index_name == index, heads.checked_at < checked_before
    )
    for project in connection.scalars(unused.where(~cached_rows.exists()).limit(5000)).all():
        forget(connection, index, project)


def note_removals(
    connection: Connection,
    index: str,
    project: NormalizedName,
    removed: Collection[str],
    back: Collection[str],
) -> None:
    key = {"index_name": index, "project": project}
    upsert(connection, removals, *({**key, "filename": f, "at": time.time()} for f in removed))
    for filenames in batches(back):
        where = matching(removals, *key) & removals.c.filename.in_(filenames)
        connection.execute(removals.delete().where(where), key)


def names(
    connection: Connection, index: str, source: str
) -> list[tuple[NormalizedName, int | None]]:
    """The projects whose pages are stored, with their serials."""
    heads = page_heads.c
    query = (
        select(heads.project, heads.serial)
        .where(heads.index_name == index, heads.source == source)
        .where(heads.project != ROOT, ~heads.gone)
        .order_by(heads.project)
    )
    return [(row[0], row[1]) for row in connection.execute(query)]


def note_absence(connection: Connection, index: str, project: NormalizedName, absent: bool) -> None:
    """Keep a bundle's word on whether the upstream lacks a name, since it cannot be asked here."""
    key = f"absent {index}/{project}"
    state.put(connection, key, True) if absent else state.remove(connection, key)
    invalidate(connection, index, project)


def is_absent(connection: Connection, index: str, project: NormalizedName) -> bool:
    return bool(state.get(connection, f"absent {index}/{project}", bool))

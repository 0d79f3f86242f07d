"""A follower's stored state: its sync progress and its origin's pages."""

from collections.abc import Collection
from typing import NamedTuple

from msgspec import Struct, field
from sqlalchemy import Connection, bindparam, select

from wheelgate.core.names import NormalizedName
from wheelgate.store.db.changes import LOCAL, invalidate
from wheelgate.store.db.schema import followed_pages, hosted_files
from wheelgate.store.db.statements import matching, upsert
from wheelgate.store.tables import state


class ProjectFailure(Struct):
    """Why a project is not up to date. It is tried again at each sync."""

    reason: str
    serial: int | None = None
    """The changelog row that the page has to reach."""
    missing_since: float | None = None


class SyncState(Struct):
    """How far a follower has synced with its origin."""

    origin: str = ""
    """The origin's URL and journal identity, and the projects that were asked for."""
    cursor: int | None = None
    key: str = ""
    """The fingerprint of the key that the origin's signatures are made with."""
    crawled_at: float = 0
    synced_at: float | None = None
    """When the last sync with no failure began."""
    setbacks: dict[NormalizedName, ProjectFailure] = field(default_factory=dict)
    error: str | None = None
    """Why the last sync stopped, if it did."""
    names: str = ""
    """A digest of the settings that chose the names of the last whole crawl."""
    waivers: str = ""
    """A digest of the waivers that held-back files were last judged under."""
    copies_stored: bool = False
    """Whether it copies what a cache has stored, and so may hold public names."""


class Signatures(Struct):
    """The origin's signatures of a project's HTML page, whose links differ with its mount point."""

    key: str
    under_index: bytes
    at_root: bytes


class FollowedPage(NamedTuple):
    """A row of `followed_pages`, in the order of its columns."""

    index_name: str
    project: NormalizedName
    etag: str | None = None
    key: str | None = None
    under_index: bytes | None = None
    at_root: bytes | None = None
    stamp: str | None = None
    """A digest of the origin and the rules. The ETag and version count only under the same."""
    version: str | None = None
    """The origin's serial or tag for the page that was copied whole."""
    due_at: float | None = None
    """When to choose again though the page is unchanged. None if policy holds nothing back."""
    is_public: bool | None = None
    """None where the origin does not say."""


_PAGE = select(followed_pages).where(matching(followed_pages, "index_name", "project"))
_PAGES = select(followed_pages).where(
    matching(followed_pages, "index_name"),
    followed_pages.c.project.in_(bindparam("projects", expanding=True)),
)


def progress(connection: Connection, index: str) -> SyncState:
    return state.get(connection, f"follow {index}", SyncState) or SyncState()


def save_progress(connection: Connection, index: str, new: SyncState) -> None:
    state.put(connection, f"follow {index}", new)


def page(connection: Connection, index: str, project: NormalizedName) -> FollowedPage | None:
    row = connection.execute(_PAGE, {"index_name": index, "project": project}).first()
    return FollowedPage._make(row) if row else None


def pages_of(
    connection: Connection, index: str, projects: Collection[NormalizedName]
) -> dict[NormalizedName, FollowedPage]:
    rows = connection.execute(_PAGES, {"index_name": index, "projects": list(projects)})
    return {page.project: page for page in map(FollowedPage._make, rows)}


def names_after(connection: Connection, index: str, after: str, most: int) -> list[NormalizedName]:
    c = followed_pages.c
    query = select(c.project).where(c.index_name == index, c.project > after)
    return list(connection.scalars(query.order_by(c.project).limit(most)))


def untracked(connection: Connection, index: str) -> list[NormalizedName]:
    """The projects with listed files that no sync has recorded, such as those from a bundle."""
    files, c = hosted_files.c, followed_pages.c
    tracked = select(c.project).where(c.index_name == index, c.project == files.project)
    query = select(files.project).where(files.index_name == index, files.deleted_at.is_(None))
    return list(connection.scalars(query.where(~tracked.exists()).distinct()))


def make_due(connection: Connection, index: str, projects: Collection[NormalizedName]) -> None:
    """Have the next sync choose their files again."""
    c = followed_pages.c
    where = c.index_name == index, c.project.in_(projects)
    connection.execute(followed_pages.update().where(*where).values(due_at=0))


def due_by(connection: Connection, index: str, moment: float) -> list[NormalizedName]:
    c = followed_pages.c
    query = select(c.project).where(c.index_name == index, c.due_at <= moment)
    return list(connection.scalars(query))


def save_pages(connection: Connection, *saved: FollowedPage) -> None:
    upsert(connection, followed_pages, *(new._asdict() for new in saved))
    for new in saved:
        invalidate(connection, LOCAL, new.project)


def forget_page(connection: Connection, index: str, project: NormalizedName) -> None:
    statement = followed_pages.delete().where(matching(followed_pages, "index_name", "project"))
    connection.execute(statement, {"index_name": index, "project": project})


def signed_with_another(connection: Connection, index: str, key: str) -> list[NormalizedName]:
    pages = followed_pages.c
    query = select(pages.project).where(pages.index_name == index, pages.key != key)
    return list(connection.scalars(query))

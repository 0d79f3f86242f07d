"""A follower's stored state: its sync progress and its origin's pages."""

from typing import NamedTuple

from msgspec import Struct, field
from sqlalchemy import Connection, select

from wheelgate.core.names import NormalizedName
from wheelgate.store.db.changes import LOCAL, invalidate
from wheelgate.store.db.schema import followed_pages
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


_PAGE = select(followed_pages).where(matching(followed_pages, "index_name", "project"))


def progress(connection: Connection, index: str) -> SyncState:
    return state.get(connection, f"follow {index}", SyncState) or SyncState()


def save_progress(connection: Connection, index: str, new: SyncState) -> None:
    state.put(connection, f"follow {index}", new)


def page(connection: Connection, index: str, project: NormalizedName) -> FollowedPage | None:
    row = connection.execute(_PAGE, {"index_name": index, "project": project}).first()
    return FollowedPage._make(row) if row else None


def save_page(connection: Connection, new: FollowedPage) -> None:
    upsert(connection, followed_pages, new._asdict())
    invalidate(connection, LOCAL, new.project)


def forget_page(connection: Connection, index: str, project: NormalizedName) -> None:
    statement = followed_pages.delete().where(matching(followed_pages, "index_name", "project"))
    connection.execute(statement, {"index_name": index, "project": project})


def signed_with_another(connection: Connection, index: str, key: str) -> list[NormalizedName]:
    pages = followed_pages.c
    query = select(pages.project).where(pages.index_name == index, pages.key != key)
    return list(connection.scalars(query))

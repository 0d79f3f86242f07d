"""A follower's copy, as an index."""

from collections.abc import Collection

from sqlalchemy import Connection

from wheelgate.core.errors import Unavailable
from wheelgate.core.model import Page, Query
from wheelgate.core.names import fold
from wheelgate.hosted.index import HostedIndex
from wheelgate.store.store import Store
from wheelgate.store.tables import followed


class FollowedIndex(HostedIndex):
    """The index that serves a follower's copy.

    It says "not found" only of what it has had the chance to copy.

    Otherwise an overlay would go on to a public namesake while the first sync is under way.
    """

    def __init__(self, name: str, store: Store, projects: Collection[str]) -> None:
        super().__init__(name, store)
        self._projects = set(map(fold, projects))

    def _read(self, connection: Connection, query: Query) -> Page | None:
        page = super()._read(connection, query)
        is_wanted = not self._projects or query.project in self._projects
        if page is None and is_wanted and not query.stored_only:
            progress = followed.progress(connection, self.name)
            failure = progress.setbacks.get(query.project)
            if not progress.crawled_at or (failure and failure.missing_since is None):
                raise Unavailable(f"{self.name} has not yet learned whether it has {query.project}")
        return page

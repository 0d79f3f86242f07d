"""A follower's copy, as an index."""

from msgspec.structs import replace
from sqlalchemy import Connection

from wheelgate.core.errors import Unavailable
from wheelgate.core.model import LayerScope, ListQuery, Lookup, Page, ProjectList, Query
from wheelgate.hosted.index import HostedIndex
from wheelgate.hosted.replication.selection import Selection
from wheelgate.store.db.changes import LOCAL
from wheelgate.store.store import Store
from wheelgate.store.tables import followed, hosted


class FollowedIndex(HostedIndex):
    """The index that serves a follower's copy.

    It says "not found" only of what it has had the chance to copy. Otherwise an overlay would go
    on to a public namesake while a crawl is under way. An offline one has no `selection`.
    """

    def __init__(self, name: str, store: Store, selection: Selection | None) -> None:
        super().__init__(name, store)
        self._selection = selection

    async def look_up(self, query: Query) -> Lookup:
        dependencies = (self._db.watch(LOCAL, query.project),)
        page, is_public = await self._db.read(self._read_copy, query)
        if page is None:
            return Lookup(dependencies, inputs=())
        layers = (self.name,)
        return Lookup(dependencies, page, layers, public_copies=layers if is_public else ())

    async def projects(self, query: ListQuery) -> ProjectList:
        # Some of its names may be public, and those withhold nothing from a later layer.
        return replace(await super().projects(query), owners=())

    def _read_copy(self, connection: Connection, query: Query) -> tuple[Page | None, bool]:
        page = self._read(connection, query)
        if page is None:
            if not query.stored_only:
                self._require_known(connection, query)
            return None, False
        known = followed.page(connection, self.name, query.project)
        if not (known and known.is_public):
            return page, False
        # As in a cache, a public name is held only by its files, and only where it may be public.
        rows = () if page.files else hosted.files(connection, self.name, query.project)
        has_files = page.files or any(row.deleted_at is None for row in rows)
        return page if has_files and query.reach >= LayerScope.PUBLIC else None, True

    def _require_known(self, connection: Connection, query: Query) -> None:
        selection = self._selection
        if selection is None or (selection.is_plain and not selection.matches(query.project)):
            return
        progress = followed.progress(connection, self.name)
        failure = progress.setbacks.get(query.project)
        is_crawled = progress.crawled_at and progress.names in ("", selection.names_digest)
        if not is_crawled or (failure and failure.missing_since is None):
            raise Unavailable(f"{self.name} has not yet learned whether it has {query.project}")

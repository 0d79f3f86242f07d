"""The registry of the indexes that were built from the settings, by name."""

import asyncio
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from wheelgate.config.graph import IndexGraph
from wheelgate.config.indexes import FollowerSettings
from wheelgate.core.errors import Invalid, Vanished
from wheelgate.core.model import (
    File,
    FileSource,
    Index,
)
from wheelgate.core.names import NormalizedName
from wheelgate.overlay.admin_rules import AdminRules, Origins
from wheelgate.overlay.advisories import Advisories
from wheelgate.store.db.cached_query import CachedQuery
from wheelgate.store.tables import followed
from wheelgate.upstream.files.cache import CachedFiles
from wheelgate.upstream.http.client import Client
from wheelgate.upstream.index import CachedIndex
from wheelgate.upstream.pages.cache import PackedPageCache

if TYPE_CHECKING:
    from wheelgate.hosted.replication.follower import Follower

T = TypeVar("T")


@dataclass
class Indexes:
    """Each index as it is served, and the parts of it that other code works with."""

    graph: IndexGraph
    offline: bool
    packed_pages: PackedPageCache
    rules: CachedQuery[AdminRules]
    files_url: str = ""
    """Where clients reach the files, if the settings say."""
    served: dict[str, Index] = field(default_factory=dict)
    sources: dict[str, FileSource] = field(default_factory=dict)
    """By a file's layer."""
    cached: dict[str, CachedIndex] = field(default_factory=dict)
    cached_files: dict[str, CachedFiles] = field(default_factory=dict)
    followers: dict[str, "Follower"] = field(default_factory=dict)
    advisories: dict[str, Advisories] = field(default_factory=dict)
    clients: dict[str, Client] = field(default_factory=dict)
    """Of the cached indexes and the followers."""
    other_clients: list[Client] = field(default_factory=list)
    advisory_clients: dict[str, Client] = field(default_factory=dict)
    made_from: dict[str, object] = field(default_factory=dict)
    """Each index's settings, and the state of the files that they name."""
    borrowed: set[object] = field(default_factory=set)
    """The parts that another reading of the settings has too, and will close."""

    def __getitem__(self, name: str) -> Index:
        self.graph[name]  # Raises NotFound.
        return self.served[name]

    def origins(self, name: str) -> Origins:
        settings = self.graph[name]
        if name in self.cached:
            is_private = self.cached[name].page_client.is_private
            # A private upstream may be another proxy, which passes public projects on.
            return Origins(public=True, hosted=is_private)
        # A follower has to list its projects wherever some of them may be public.
        is_mixed = isinstance(settings, FollowerSettings) and bool(settings.projects)
        return Origins(public=is_mixed, hosted=name in self.sources)

    async def origins_of(self, name: str, project: NormalizedName) -> Origins:
        """As `origins`, for one project: a copy of a cache knows which of its names are public."""
        if name not in self.followers:
            return self.origins(name)
        page = await self.rules.db.read(followed.page, name, project)
        return Origins(public=True) if page and page.is_public else self.origins(name)

    async def sha256_of(self, project: NormalizedName, file: File) -> str:
        """Downloads a file whose page does not say."""
        if file.sha256:
            return file.sha256
        await self.cached_files[file.layer].fetch(project, file)
        content = await self.cached_files[file.layer].stored(project, file)
        if not (content and content.blob):
            raise Vanished(f"{file.filename} left the cache before it could be hashed")
        return content.blob

    def follower(self, name: str) -> "Follower":
        if self[name].name not in self.followers:
            raise Invalid(f"{name} follows nothing")
        return self.followers[name]

    async def close(self, timeout: float = 0) -> None:
        """`timeout` is how long downloads get to finish."""
        await asyncio.gather(*(files.close(timeout) for files in self._own(self.cached_files)))
        await asyncio.gather(*(index.close() for index in self._own(self.cached)))
        clients = *self._own(self.clients), *self._own(self.advisory_clients), *self.other_clients
        await asyncio.gather(*(client.close() for client in clients))

    def take_over(self, old: "Indexes") -> set[str]:
        """Become the owner of what was borrowed. Gives the indexes that answer as before."""
        old.borrowed, self.borrowed = self.borrowed, set()
        same = {name for name, made in self.made_from.items() if old.made_from.get(name) == made}
        return {name for name in self.graph if same.issuperset(self.graph.tree(name))}

    def _own(self, parts: dict[str, T]) -> list[T]:
        return [part for part in parts.values() if part not in self.borrowed]

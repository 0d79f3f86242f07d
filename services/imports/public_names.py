"""Telling a server's own projects from public ones that it passes on.

A hosted name hides the public project for good, so an import must not take one by accident.
"""

from collections.abc import Collection

from wheelgate.core.errors import UpstreamError
from wheelgate.core.model import File, Query
from wheelgate.core.names import ROOT, NormalizedName
from wheelgate.formats.simple_parse import parse_flat_page
from wheelgate.overlay.registry import Indexes
from wheelgate.services.imports.source import names_in
from wheelgate.upstream.index import CachedIndex
from wheelgate.upstream.pages.client import Fetched


class PublicNames:
    """Which of some names this gateway's public upstreams have."""

    def __init__(self, indexes: Indexes, may_ask: bool) -> None:
        """With `may_ask`, an upstream is asked for the page of a name that is in its own list."""
        self._indexes = indexes
        self._may_ask = may_ask
        self._listing: dict[NormalizedName, list[CachedIndex]] = {}

    async def learn(self, names: Collection[NormalizedName]) -> None:
        """From each upstream's whole list, so that no name is sent."""
        for index in self._indexes.cached.values():
            if names and not index.page_client.is_private:
                for name in set(names).intersection(await self._list_of(index)):
                    self._listing.setdefault(name, []).append(index)

    async def _list_of(self, index: CachedIndex) -> list[NormalizedName]:
        is_flat = getattr(self._indexes.graph[index.name], "flat", False)

        async def parse(body: bytes, url: str) -> tuple[list[NormalizedName], None]:
            return list(parse_flat_page(body, url, "")) if is_flat else await names_in(body), None

        cause = "it is offline" if index.offline else "it has no list of projects"
        try:
            if not index.offline:
                listed = await index.page_client.fetch(ROOT, parse, None, None)
                if isinstance(listed, Fetched):
                    return listed.value
        except UpstreamError as error:
            cause = str(error)
        raise UpstreamError(
            f"Cannot learn from {index.name} which names are public ({cause}); "
            "name your own projects with --own, or all of them with --own '*'"
        )

    async def public_files(self, project: NormalizedName) -> list[File] | None:
        """Empty if the name is not public. None if it is, and its files are not known."""
        files: list[File] = []
        for index in self._listing.get(project, ()):
            found = await index.look_up(Query(project, stored_only=not self._may_ask))
            if found.page is None and not (found.excluded or self._may_ask):
                return None
            files += found.page.files if found.page else ()
            files += (each.file for each in found.excluded)
        return files


def shared_file(theirs: list[File], public: list[File]) -> File | None:
    """One that has a public file's name, and no hash that says it is another."""
    by_name: dict[str, list[File]] = {}
    for file in public:
        by_name.setdefault(file.filename, []).append(file)
    for file in theirs:
        for other in by_name.get(file.filename, ()):
            if all(other.hashes.get(name, value) == value for name, value in file.hashes.items()):
                return file
    return None

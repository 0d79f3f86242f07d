"""The export of an index: what it offers and has stored, written to a static tree."""

import asyncio
import re
import time
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from wheelgate.auth.access import Access
from wheelgate.config.indexes import LOCAL_KINDS, CachedSettings
from wheelgate.config.settings import Settings
from wheelgate.core.batches import batches
from wheelgate.core.counters import new_counters
from wheelgate.core.errors import Blocked, Invalid, NotFound, Offline, StorageError, WheelgateError
from wheelgate.core.model import ANY_KEY, Content, File, ProjectList, Query
from wheelgate.core.names import NormalizedName
from wheelgate.core.times import iso
from wheelgate.formats.pep381 import ServerKey
from wheelgate.overlay.builder import build_indexes
from wheelgate.overlay.catalog import Catalog
from wheelgate.overlay.provenance import provenance_of
from wheelgate.overlay.registry import Indexes
from wheelgate.services.server_key import ServerKeys
from wheelgate.services.static_export.pages import root_pages
from wheelgate.services.static_export.project import ProjectUpdate
from wheelgate.services.static_export.tree import Marker, Tree
from wheelgate.store.blobs.copying import Progress, file_errors, for_each, refuse_url
from wheelgate.store.blobs.disk import DiskBlobs
from wheelgate.store.store import Store
from wheelgate.store.tables import cached_files, followed, hosted, journal
from wheelgate.upstream.pages.negative_cache import NegativeCache

AT_ONCE = 4
_SITE = re.compile(r"https?://[A-Za-z0-9._:\[\]-]+(/[A-Za-z0-9._~%+/-]*)?")


class Report(Struct):
    """The outcome of an export."""

    index: str
    projects: int = 0
    files: int = 0
    added: int = 0
    removed: int = 0
    private: list[str] = field(default_factory=list)
    """The tree's projects that the gateway serves only with a token."""
    problems: list[str] = field(default_factory=list)


async def export_index(
    settings: Settings,
    store: Store,
    access: Access,
    index: str,
    folder: Path,
    progress: Progress,
    *,
    url: str | None = None,
    may_link: bool = True,
) -> Report:
    """`url` is where the tree will be served. The tree remembers it."""
    refuse_url(index, "the name of an index")
    refuse_url(folder, "a directory on this machine")
    settings.graph[index]  # Raises NotFound.
    if url and not _SITE.fullmatch(url):
        raise Invalid("The tree's URL must be http or https, with no credentials and no query")
    # Offline, a cached index lists what it has stored, and no rule can make it fetch.
    offline = {
        n: replace(i, offline=True) for n, i in settings.graph.of_type(CachedSettings).items()
    }
    stored_only = replace(settings, index={**settings.index, **offline})
    tree, identity = Tree(folder), await store.db.read(journal.identity)
    # The local copy of a remote blob is not watched as closely for changes.
    may_link = may_link and isinstance(store.blobs, DiskBlobs)
    indexes = build_indexes(stored_only, store, NegativeCache(None), new_counters())
    try:
        with file_errors("write to", folder), tree.claimed(identity, index) as marker:
            marker.url = marker.url if url is None else url.rstrip("/")
            # The tree's own serials, since a block or a cooldown changes a page and raises none.
            # From the clock, so that they also rise in a tree that was made anew.
            marker.serial = max(marker.serial + 1, int(time.time()))
            await asyncio.to_thread(tree.save_marker, marker)
            key, _ = await ServerKeys(store.db).current()
            exporter = _Exporter(store, indexes, access, tree, marker, key, may_link)
            return await exporter.run(progress)
    finally:
        await indexes.close()


class _Exporter:
    def __init__(
        self,
        store: Store,
        indexes: Indexes,
        access: Access,
        tree: Tree,
        marker: Marker,
        key: ServerKey,
        may_link: bool,
    ) -> None:
        self._db = store.db
        self._indexes = indexes
        self._catalog = Catalog(indexes, store.db, new_counters())
        self._access = access
        self._tree = tree
        self._marker = marker
        self._index = marker.index
        self._key = key
        self._may_link = may_link
        self._serials: dict[NormalizedName, int] = {}
        self._report = Report(marker.index)

    async def run(self, progress: Progress) -> Report:
        report, current_at = self._report, await self._current_at()
        await for_each(sorted(await self._names()), self._export, AT_ONCE, progress)
        listed = ProjectList(
            lambda: sorted(self._serials.items()), max(self._serials.values(), default=None)
        )

        def finish() -> None:
            top = {"serverkey": self._key.public_pem, **root_pages(listed)}
            if current_at and not report.problems:
                top["last-modified"] = f"{iso(current_at)[:19]}Z\n".encode()
            for path, body in top.items():
                self._tree.write(path, body)

        await asyncio.to_thread(finish)
        report.projects = len(self._serials)
        report.private.sort()
        report.problems.sort()
        return report

    async def _current_at(self) -> float:
        """A copy of a follower is as old as its last sync. 0 if there has been none."""
        moment = time.time()
        for name in self._indexes.graph.layers_of_kind(self._index, "follower"):
            moment = min(moment, (await self._db.read(followed.progress, name)).synced_at or 0)
        return moment

    async def _names(self) -> set[NormalizedName]:
        """Every project that may have to be written or removed."""
        graph, names = self._indexes.graph, set(await asyncio.to_thread(self._tree.projects))
        local = graph.layers_of_kind(self._index, *LOCAL_KINDS)
        _, catalogs = await self._db.read(hosted.catalogs, local)
        names.update(name for catalog in catalogs.values() for name, _ in catalog)
        for layer in graph.layers_of_kind(self._index, "cached"):
            names.update(await self._db.read(cached_files.projects, layer))
        return names

    async def _export(self, project: NormalizedName) -> None:
        report = self._report
        update = await asyncio.to_thread(ProjectUpdate, self._tree, project)
        try:
            await self._update(project, update)
        except WheelgateError as error:
            await asyncio.to_thread(update.discard)
            report.problems.append(f"{project} is left as it was: {error}")
            record = update.old
        else:
            record = update.new
            report.added += update.added
            report.removed += len(update.old.files.keys() - record.files)
        if record.serial:
            self._serials[project] = record.serial
            report.files += len(record.files)
            if record.is_private:
                report.private.append(project)

    async def _update(self, project: NormalizedName, update: ProjectUpdate) -> None:
        found = await self._indexes[self._index].look_up(Query(project))
        page = None if found.blocked else found.page
        for file in await self._served(project, page.files if page else []):
            try:
                if not update.reuse(file):
                    await update.add(file, await self._open(project, file), self._may_link)
            except (StorageError, Invalid) as error:
                self._report.problems.append(f"{file.filename} is left out: {error}")
            else:
                update.offer(file, await self._provenance(project, file))
        if not update.new.files and all(layer in self._indexes.cached for layer in found.layers):
            page = None  # Only a name that is owned here keeps an empty page.
        update.new.is_private = any(map(self._access.is_guarded, found.layers))
        await asyncio.to_thread(update.commit, page, self._marker, self._key)

    async def _served(self, project: NormalizedName, listed: list[File]) -> list[File]:
        """Those that a client could download. Some rules judge a file only when it is asked for."""
        served = []
        for batch in batches(listed):
            names = [file.filename for file in batch]
            try:
                served += (await self._catalog.files(self._index, project, ANY_KEY, *names))[0]
            except (Blocked, NotFound):
                for file in batch if len(batch) > 1 else ():
                    served += await self._served(project, [file])
        return served

    async def _open(self, project: NormalizedName, file: File) -> Content:
        if (cache := self._indexes.cached_files.get(file.layer)) is None:
            return await self._indexes.sources[file.layer].open(project, file)
        if (content := await cache.stored(project, file)) is None:
            raise StorageError("Its cached copy is missing or damaged")
        return content

    async def _provenance(self, project: NormalizedName, file: File) -> bytes | None:
        if file.provenance:
            try:
                with suppress(Offline):  # An upstream's, which nobody has asked for.
                    return await provenance_of(self._indexes, self._db, project, file, False)
            except WheelgateError as error:  # It must not hold up a withdrawal in this project.
                self._report.problems.append(f"{file.filename} has lost its provenance: {error}")
        return None

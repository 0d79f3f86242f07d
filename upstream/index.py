"""The cached index: an upstream's pages, as this gateway offers them."""

from functools import partial

from msgspec.structs import replace

from wheelgate.config.indexes import CachedSettings
from wheelgate.core.cpu import compute
from wheelgate.core.errors import Offline
from wheelgate.core.invalidation import CacheDependency
from wheelgate.core.model import (
    METADATA,
    NO_FILE,
    QUARANTINED,
    Exclusion,
    File,
    LayerScope,
    ListQuery,
    Lookup,
    Page,
    ProjectList,
    Query,
)
from wheelgate.core.names import ROOT, NormalizedName
from wheelgate.core.single_flight import SingleFlight
from wheelgate.core.times import iso
from wheelgate.formats.packed_pages import has_files, unpack_list
from wheelgate.store.db.changes import files_of, invalidate
from wheelgate.store.db.database import Database
from wheelgate.store.tables import cached_files, pages
from wheelgate.store.tables.cached_files import CachedFile, is_cached
from wheelgate.upstream.pages.cache import DamagedPage, PageCache
from wheelgate.upstream.pages.client import UpstreamPageClient

NOT_CACHED = "not cached, and the gateway is offline"


class CachedIndex:
    """An index that serves an upstream's projects from the page cache."""

    def __init__(
        self,
        name: str,
        settings: CachedSettings,
        offline: bool,
        db: Database,
        page_client: UpstreamPageClient,
        cache: PageCache,
    ) -> None:
        self.name = name
        self.source = page_client.source
        self.domain: str | None = page_client.source
        self.page_client = page_client
        self.offline = offline
        self._yanks_removed = settings.on_removal == "yank"
        self._reach = LayerScope.PRIVATE if page_client.is_private else LayerScope.PUBLIC
        self._db = db
        self._cache = cache
        self._decoding: SingleFlight[Page] = SingleFlight()

    async def look_up(self, query: Query) -> Lookup:
        if query.reach < self._reach:
            return Lookup(inputs=())
        try:
            dependencies, stored_page = await self._cache.get(query.project, query.stored_only)
        except DamagedPage:
            if not (query.stored_only and query.filenames):
                raise
            # None of those files is stored, but the name is still this layer's.
            return Lookup(
                (CacheDependency(0),), Page(query.project, []), (self.name,), asked=(self.name,)
            )
        if stored_page is None:
            may_own = self.offline and self._reach is LayerScope.PRIVATE and not query.stored_only
            if may_own and not await self._db.read(pages.is_absent, self.name, query.project):
                raise Offline(f"{self.name} may own {query.project}, but is offline")
            return Lookup(dependencies, asked=(self.name,), inputs=())
        if query.filenames or stored_page.page:
            page = await stored_page.decode(*query.filenames)
        else:  # One copy for all who ask at once: a large page takes tens of megabytes.
            page = await self._decoding.share(stored_page.info.digest, stored_page.decode)
        lacks_file = len(page.files) < len(query.filenames) and not query.stored_only
        if (
            lacks_file
            and query.filenames != (NO_FILE,)
            and await self._cache.recheck(query.project)
        ):
            return await self.look_up(replace(query, stored_only=True))
        # An empty page owns nothing, unless it came in a bundle that left its files out.
        is_empty = not has_files(stored_page.packed) and page.status != QUARANTINED
        if is_empty and not (stored_page.info.gone or self.offline):
            return Lookup(dependencies, asked=(self.name,), inputs=())
        cached: dict[str, CachedFile] = {}
        inputs: tuple[str, ...] | None = (
            f"{self.name} {stored_page.info.digest} {stored_page.info.gone}",
        )
        if (serial := self._cache.shown_serial(stored_page.info)) != stored_page.info.serial:
            page, inputs = replace(page, serial=serial), None
        if self.offline or any("sha256" not in file.hashes for file in page.files):
            inputs = None
            dependencies += (self._db.watch(files_of(self.name), query.project),)
            names = *query.filenames, *(name + METADATA for name in query.filenames)
            cached = await self._db.read(cached_files.of_project, self.name, query.project, *names)
        offered, excluded = await compute(len(page.files) / 10, partial(self._offer, page, cached))
        # A private index keeps a name that it has lost, so that no public namesake steps in.
        is_gone = (
            stored_page.info.gone and not self._yanks_removed and self._reach is LayerScope.PUBLIC
        )
        if is_gone:
            return Lookup(dependencies, excluded=excluded, asked=(self.name,), inputs=inputs)
        return Lookup(
            dependencies, offered, (self.name,), excluded, asked=(self.name,), inputs=inputs
        )

    def _offer(
        self, page: Page, cached: dict[str, CachedFile]
    ) -> tuple[Page, tuple[Exclusion, ...]]:
        if page.status == QUARANTINED:
            rule = f"the upstream of {self.name} has quarantined {page.name}"
            return replace(page, files=[]), tuple(Exclusion(file, rule) for file in page.files)
        if not cached and not self.offline and not any(file.removed_at for file in page.files):
            return page, ()
        files, excluded = [], []
        for file in page.files:
            file = _with_learned_hash(file, cached.get(file.filename))
            if self.offline and not file.filename.endswith(".whl"):
                file = replace(file, metadata=None)  # Only a wheel's can be made from the file.
            reason = file.removed_at and f"removed upstream on {iso(file.removed_at)[:10]}"
            if file.quarantined:
                rule = f"the upstream of {self.name} quarantined {page.name}, then removed this"
                excluded.append(Exclusion(file, rule))
            elif self.offline and not _is_listed_offline(file, cached):
                excluded.append(Exclusion(file, NOT_CACHED))
            elif not reason:
                files.append(file)
            elif self._yanks_removed:
                files.append(replace(file, yanked=reason))
            else:
                excluded.append(Exclusion(file, f"{reason} (on_removal of {self.name})"))
        versions = None if self._yanks_removed or self.offline else page.versions
        return replace(page, files=files, versions=versions), tuple(excluded)

    async def projects(self, query: ListQuery) -> ProjectList:
        listed = await self._all_projects()
        if self._reach is LayerScope.PRIVATE:
            return listed.owned(self._reach)
        for reserved in query.reserved:
            listed = listed.without(reserved.__contains__)
        return listed

    async def _all_projects(self) -> ProjectList:
        dependencies, stored_page = await self._cache.get(ROOT)
        if stored_page and not stored_page.info.gone and not self.offline:
            serial = self._cache.shown_serial(stored_page.info)
            return ProjectList(partial(unpack_list, stored_page.packed), serial, dependencies)
        # Some upstreams have no list. This one changes with any page, so it is never reused.
        stored = await self._db.read(pages.names, self.name, self.source)
        return ProjectList(lambda: stored, None, (CacheDependency(0),))

    async def refresh(self, project: NormalizedName, reset_serial: bool = False) -> None:
        if reset_serial:
            await self._db.write(pages.drop_floor, self.source, project)
        await self._cache.force(project, reset_serial)
        await self._db.write_nondurable(invalidate, self.name, project)

    async def close(self) -> None:
        await self._cache.close()


def _is_listed_offline(file: File, cached: dict[str, CachedFile]) -> bool:
    """Pinned metadata is enough for a wheel: a universal resolver needs no more of it."""
    if is_cached(file, cached.get(file.filename)):
        return True
    row = cached.get(file.filename + METADATA)
    return (
        file.filename.endswith(".whl") and row is not None and row.pinned and is_cached(file, row)
    )


def _with_learned_hash(file: File, cached: CachedFile | None) -> File:
    if cached is None or "sha256" in file.hashes or cached.key != file.key:
        return file
    return replace(file, learned_sha256=cached.sha256, size=cached.size)

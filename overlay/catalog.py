"""Looking up pages and files for a client, with each refusal raised as an error."""

from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import astuple, replace

from wheelgate.config.indexes import LOCAL_KINDS
from wheelgate.core.counters import Counters
from wheelgate.core.errors import Blocked, NotFound, Offline, StorageError
from wheelgate.core.invalidation import Dependencies
from wheelgate.core.model import (
    File,
    ListQuery,
    Lookup,
    Page,
    ProjectList,
    PublicPage,
    Query,
)
from wheelgate.core.names import NormalizedName, parse_version, version_of
from wheelgate.overlay.admin_rules import citation
from wheelgate.overlay.blocking import blocked_error, blocking_rule
from wheelgate.overlay.registry import Indexes
from wheelgate.store.db.database import Database
from wheelgate.store.tables import misses
from wheelgate.upstream.index import NOT_CACHED

if TYPE_CHECKING:
    from wheelgate.overlay.stored import StoredView


class Catalog:
    """The look-up that every route to a project or file goes through, so that all agree."""

    def __init__(self, indexes: Indexes, db: Database, counters: Counters) -> None:
        self._indexes = indexes
        self._db = db
        self._counters = counters

    async def page(self, index: str, query: Query) -> tuple[Page, Lookup]:
        """Raises Blocked, NotFound or Unavailable."""
        found = await self._indexes[index].look_up(query)
        if found.blocked:
            raise self._blocked(query.project, found.blocked)
        is_unavailable = found.page is None or (
            not found.page.files and any(each.rule == NOT_CACHED for each in found.excluded)
        )
        if is_unavailable:
            await self._refuse_if_offline(found, query.project, "")
        if found.page is None:
            raise NotFound(f"{index} has no project named {query.project}")
        if base := self._indexes.files_url:
            folder = f"{base}/packages/{index}/{query.project}/"
            page = replace(PublicPage(*astuple(found.page)), files_url=folder)
            inputs = None if found.inputs is None else (*found.inputs, base)
            return page, replace(found, inputs=inputs)
        return found.page, found

    async def files(
        self, index: str, project: NormalizedName, key: str, *filenames: str
    ) -> tuple[list[File], Dependencies]:
        """Raises for the first that is blocked or missing."""
        found = await self._indexes[index].look_up(Query(project, tuple(set(filenames))))
        if found.blocked:
            raise self._blocked(filenames[0], found.blocked, project)
        listed = found.page.files if found.page else ()
        offered = {file.filename: file for file in listed if file.has_key(key)}
        absent = next((filename for filename in filenames if filename not in offered), None)
        if absent is None:
            files = [offered[filename] for filename in filenames]
            await self._refuse_blocked_bytes(project, files)
            return files, found.dependencies
        if rule := blocking_rule(found, absent, key):
            raise self._blocked(absent, rule, project)
        await self._refuse_if_offline(found, project, version_of(absent, project))
        raise NotFound(f"{index} has no such file of {project}")

    async def _refuse_blocked_bytes(self, project: NormalizedName, files: list[File]) -> None:
        """While any hash is blocked, a file that is listed with no SHA-256 is hashed first."""
        for file in files:
            blocks = None if file.sha256 else (await self._indexes.rules.get()).by_hash
            if blocks and (block := blocks.get(await self._indexes.sha256_of(project, file))):
                raise self._blocked(file.filename, citation(block), project)

    def _blocked(self, what: str, rule: str, project: str = "") -> Blocked:
        self._counters["policy_blocks",] += 1
        return blocked_error(what, rule, project)

    async def record_miss(self, layer: str, project: NormalizedName, version: str) -> str:
        """Note it, to be asked for in the next transfer. Returns the version as it was noted."""
        version = version if parse_version(version) else ""
        with suppress(StorageError):
            await self._db.write_nondurable(misses.record, layer, project, version)
        return version

    async def _refuse_if_offline(
        self, found: Lookup, project: NormalizedName, version: str
    ) -> None:
        if offline := [name for name in found.asked if self._indexes.cached[name].offline]:
            version = await self.record_miss(offline[-1], project, version)
            raise Offline(f"The gateway is offline and has not cached {project} {version}".rstrip())

    def stored(self, index: str) -> "StoredView":
        from wheelgate.overlay.stored import StoredView  # Only followers ask for it.

        return StoredView(index, self._indexes, self._db)

    async def projects(self, index: str) -> ProjectList:
        hosted = self._indexes.graph.layers_of_kind(index, *LOCAL_KINDS)
        return await self._indexes[index].projects(ListQuery(tuple(hosted)))

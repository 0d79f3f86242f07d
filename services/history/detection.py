"""Finding the downloaded files that an advisory, a block or a quarantine has hit."""

import asyncio
import time
from contextlib import suppress

from wheelgate.core.errors import Unavailable
from wheelgate.core.invalidation import CacheDependency, Dependencies, are_valid
from wheelgate.core.model import NO_FILE, QUARANTINED, File, Query
from wheelgate.core.names import ROOT, NormalizedName
from wheelgate.core.units import DAY
from wheelgate.overlay.admin_rules import citation
from wheelgate.overlay.registry import Indexes
from wheelgate.services.history.advisories import advisories_of, names_of
from wheelgate.services.history.exposures import Cause, Exposures, Hit
from wheelgate.services.history.records import DownloadHistory
from wheelgate.store.db import changes
from wheelgate.store.db.database import Database
from wheelgate.store.tables import download_records, rules, state
from wheelgate.store.tables.download_records import DownloadedFile

SETTLE = 2.5
"""Long enough for every process to have written the downloads that it has served."""
RECENT = 7 * DAY
RECHECK_AFTER = 3600.0
RECHECKS_AT_ONCE = 10
CURSOR = "quarantine checked to"


class ExposureDetector:
    """Checks download records against what is known to be bad."""

    def __init__(
        self, db: Database, indexes: Indexes, history: DownloadHistory, unchecked: set[str]
    ) -> None:
        self._db = db
        self._indexes = indexes
        self._history = history
        self._exposures = Exposures(db)
        self._unchecked = unchecked
        self._checked: Dependencies = (CacheDependency(0),)
        self._has_rules = False

    async def check_rules(self) -> None:
        """Every file once blocks or advisories have changed, and otherwise just the new ones."""
        dependencies, projects = self._checked, set(self._unchecked)
        if is_changed := not are_valid(dependencies):
            sources = self._indexes.advisories.values()
            dependencies = (
                self._db.watch(changes.RULES),
                *[(await s.every(ROOT))[1] for s in sources],
            )
            self._has_rules = bool(sources or await self._db.read(rules.every_block))
        self._unchecked.clear()
        if self._has_rules and (is_changed or projects):
            self._checked = (CacheDependency(0),)  # If this fails, all is checked again.
            await asyncio.sleep(SETTLE)
            since, wanted = self._history.oldest, None if is_changed else projects
            for files in (await self._db.read(download_records.files, since, wanted)).values():
                hits = await self._blocked(files) + await self._advised(files)
                await self._exposures.record(hits, since)
                await asyncio.sleep(0)
        self._checked = dependencies

    async def check_quarantines(self) -> None:
        """Ask about a few recently downloaded projects, then read each page that has changed."""
        db, cached, now = self._db, self._indexes.cached, time.time()
        online = [name for name, index in cached.items() if not index.offline]
        period = now - RECENT, now - RECHECK_AFTER
        due = await db.read(download_records.due_for_recheck, online, *period, RECHECKS_AT_ONCE)
        for layer, project in due:
            with suppress(Unavailable):  # The page cache logs it, and its turn comes again.
                await cached[layer].look_up(Query(project, (NO_FILE,)))
            await db.write_nondurable(download_records.note_recheck, layer, project, now)

        seen = await db.read(state.get, CURSOR, int) or 0
        head, changed = await db.read(changes.since, seen)
        projects = {each.project for each in changed if each.scope in cached}
        projects.update(project for _, project in due)
        await db.catch_up()
        since = self._history.oldest
        for files in (await db.read(download_records.files, since, projects)).values():
            await self._exposures.record(await self._quarantined(files), since)
        if head != seen:
            await db.write_nondurable(state.put, CURSOR, head)

    async def _advised(self, files: list[DownloadedFile]) -> list[Hit]:
        sources = self._indexes.advisories.values()
        named = [(await source.every(files[0].project))[0] for source in sources]
        if not any(named):  # As for most projects, which spares reading their pages.
            return []
        return [
            (Cause(tuple(sorted(names_of(each))), f"advisory {each.id} ({each.severity})"), file)
            for file, advisories in (await advisories_of(self._indexes, files)).items()
            for each in advisories
        ]

    async def _blocked(self, files: list[DownloadedFile]) -> list[Hit]:
        indexes, hits = self._indexes, []
        in_force = await indexes.rules.get()
        for layer, own in _by_layer(files).items():
            if layer not in indexes.graph:
                continue
            origins = await indexes.origins_of(layer, own[0].project)
            if not (blocks := in_force.blocks(own[0].project, origins)):
                continue
            unstored = [file for file in own if in_force.by_hash and not file.sha256]
            listed, _ = await self._stored_page(layer, unstored)
            for file in own:
                stored = File(file.filename, layer, "", {}, learned_sha256=file.sha256)
                if block := blocks.of_file(listed.get(file.filename, stored)):
                    key = f"block {block.rule} {block.created_at}"
                    hits.append((Cause((key,), citation(block)), file))
        return hits

    async def _quarantined(self, files: list[DownloadedFile]) -> list[Hit]:
        hits = []
        for layer, own in _by_layer(files).items():
            listed, status = await self._stored_page(layer, own)
            cause = Cause((QUARANTINED,), f"quarantine by the upstream of {layer}")
            bad = {name for name, file in listed.items() if file.quarantined}
            hits += [(cause, f) for f in own if status == QUARANTINED or f.filename in bad]
        return hits

    async def _stored_page(
        self, layer: str, files: list[DownloadedFile]
    ) -> tuple[dict[str, File], str | None]:
        """What a cached index has stored about these files, and their project's status."""
        if not files or layer not in self._indexes.cached:
            return {}, None
        project: NormalizedName = files[0].project
        query = Query(project, tuple({file.filename for file in files}), stored_only=True)
        found = await self._indexes.cached[layer].look_up(query)
        listed = [*(found.page.files if found.page else ()), *(e.file for e in found.excluded)]
        return {file.filename: file for file in listed}, found.page.status if found.page else None


def _by_layer(files: list[DownloadedFile]) -> dict[str, list[DownloadedFile]]:
    found: dict[str, list[DownloadedFile]] = {}
    for file in files:
        found.setdefault(file.layer, []).append(file)
    return found

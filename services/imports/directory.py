"""The import of a directory of distributions into a hosted index."""

import asyncio
import time
from collections.abc import Collection
from contextlib import nullcontext
from pathlib import Path

from wheelgate.config.settings import Settings
from wheelgate.core.errors import Invalid, TooLarge, WheelgateError
from wheelgate.core.names import fold
from wheelgate.core.times import iso
from wheelgate.core.units import Size
from wheelgate.hosted.distributions import Distribution
from wheelgate.hosted.quotas import quota_of
from wheelgate.services.imports import intake
from wheelgate.services.imports.intake import Report
from wheelgate.services.imports.records import FileRecord, is_record, read_record
from wheelgate.services.imports.walking import Found, in_batches, walk
from wheelgate.store.blobs.copying import CHUNK, Progress, for_each, refuse_url
from wheelgate.store.blobs.staged_copies import StagedCopies
from wheelgate.store.store import Store

AT_ONCE = 2
"""Batches, so that one is checked while the disk syncs another."""


async def import_directory(
    settings: Settings,
    store: Store,
    index: str,
    folder: Path,
    progress: Progress,
    devpi_indexes: Collection[str] = (),
) -> Report:
    """`devpi_indexes` chooses among those of a devpi export."""
    refuse_url(folder, "a directory on this machine that holds the files")
    report = Report(intake.hosted_target(settings, index))
    quota = quota_of(settings.graph, report.index)
    importer = _DirectoryImporter(store, settings.max_upload_size, report, quota)
    groups = await asyncio.to_thread(importer.scan, folder, set(devpi_indexes))
    done, total = 0, sum(map(len, groups))

    async def import_batch(batch: list[Found]) -> None:
        nonlocal done
        await importer.import_batch(batch)
        done += len(batch)
        progress(done, total)

    await for_each(in_batches(groups), import_batch, AT_ONCE)
    report.sort()
    return report


class _DirectoryImporter:
    def __init__(self, store: Store, limit: int, report: Report, quota: Size | None) -> None:
        self._quota = quota
        self._report = report
        self._store = store
        self._limit = limit
        self._checking = asyncio.Lock()
        self._recorded: dict[str, FileRecord] = {}

    def scan(self, folder: Path, chosen: set[str]) -> list[list[Found]]:
        """The distributions, with those of one name together, so that the same one always wins."""
        report, files = self._report, []
        for found in walk(folder, report):
            if intake.is_distribution(found.name):
                files.append(found)
            elif is_record(Path(found.path)):
                self._read_record(found)
            else:
                report.skip(found.relative, "not a wheel or an sdist")
        self._check_choice(chosen)
        groups: dict[str, list[Found]] = {}
        for found in files:
            recorded = self._record_of(found)
            if recorded.is_mirrored:
                report.skip(
                    found.relative, f"a public file, which {recorded.devpi_index} had cached"
                )
            elif chosen and recorded.devpi_index not in chosen:
                if recorded.devpi_index is None:
                    report.skip(found.relative, "it is in none of devpi's indexes")
            elif found.size > self._limit:
                report.refuse(found.relative, intake.too_large(self._limit))
            else:
                groups.setdefault(fold(found.name), []).append(found)
        return list(groups.values())

    def _read_record(self, found: Found) -> None:
        try:
            recorded = read_record(Path(found.path))
        except WheelgateError as error:
            if found.name == "dataindex.json":  # Nothing else tells its indexes apart.
                raise Invalid(f"Cannot use {found.path}: {error}") from error
            self._report.skip(found.relative, error)
        else:
            prefix = found.relative.removesuffix(found.name)
            self._recorded |= {prefix + k if r.devpi_index else k: r for k, r in recorded.items()}

    def _check_choice(self, chosen: set[str]) -> None:
        known = {
            r.devpi_index for r in self._recorded.values() if r.devpi_index and not r.is_mirrored
        }
        listing = ", ".join(sorted(known)) or "none"
        if unknown := sorted(chosen - known):
            raise Invalid(f"{unknown[0]} has no uploads here; devpi indexes that do: {listing}")
        if len(known) > 1 and not chosen:
            raise Invalid(f"This export has several indexes; choose with --from: {listing}")

    def _record_of(self, found: Found) -> FileRecord:
        return self._recorded.get(found.relative) or self._recorded.get(found.name, FileRecord())

    async def import_batch(self, batch: list[Found]) -> None:
        size = sum(each.size for each in batch)
        await intake.require_room(self._store, size, batch[0].path)
        # Copies, since the store would otherwise share its bytes with files that may change.
        async with StagedCopies(self._store.temp_dir) as copies:
            # Two threads on small files would only fight for the interpreter.
            is_small = size < len(batch) * CHUNK
            async with self._checking if is_small else nullcontext():
                ready = await asyncio.to_thread(self._check_all, batch, copies)
            outcomes = await intake.commit(self._store, list(ready.values()), quota=self._quota)
        for path, outcome in zip(ready, outcomes, strict=True):
            self._report.count(path, outcome)

    def _check_all(self, batch: list[Found], copies: StagedCopies) -> dict[str, Distribution]:
        ready = {}
        for found in batch:
            try:
                ready[found.relative] = self._check(found, copies)
            except (Invalid, TooLarge) as error:
                self._report.refuse(found.relative, error)
        return ready

    def _check(self, found: Found, copies: StagedCopies) -> Distribution:
        path, digests, modified, body = copies.add(found.path)
        if digests.size > self._limit:  # It has grown since it was found.
            raise intake.too_large(self._limit)
        if not (recorded := self._record_of(found)).upload_time:
            recorded = recorded._replace(upload_time=iso(min(modified, time.time())))
        project = intake.project_of(path, found.name)
        return intake.checked(
            path, digests, self._report.index, project, found.name, recorded, body
        )

"""Seeding a cache or a follower with the files of a mirror's tree.

A seed is a pinned, cached file with no page. It is served only when the upstream lists that
filename with that SHA-256, so the tree decides nothing, and no name becomes private.
"""

import asyncio
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from sqlalchemy import Connection

from wheelgate.config.settings import Settings
from wheelgate.core.errors import Invalid, StorageError
from wheelgate.core.model import METADATA
from wheelgate.core.names import SUFFIXES, NormalizedName, possible_projects
from wheelgate.core.units import Size
from wheelgate.formats.simple_render import PROVENANCE
from wheelgate.services.imports import intake
from wheelgate.services.imports.intake import Report
from wheelgate.services.imports.walking import Found, in_batches, walk
from wheelgate.store.blobs import references
from wheelgate.store.blobs.copying import Progress, copy_and_hash, for_each, refuse_url
from wheelgate.store.blobs.disk import DiskBlobs
from wheelgate.store.blobs.staged_copies import StagedCopies
from wheelgate.store.blobs.temp_files import Digests
from wheelgate.store.store import Store
from wheelgate.store.tables import cached_files, imported
from wheelgate.store.tables.cached_files import CachedFile

AT_ONCE = 4
_Key = tuple[NormalizedName, str]


async def seed_index(
    settings: Settings, store: Store, index: str, folder: Path, progress: Progress, link: bool
) -> Report:
    """With `link`, the store shares the tree's bytes and takes no more room."""
    refuse_url(index, "the name of a cached index or a follower")
    refuse_url(folder, "a directory on this machine that holds the files")
    targets = settings.graph.layers_of_kind(index, "cached", "follower")
    if len(targets) != 1:
        raise Invalid(f"Name one cached index or follower to seed; {index} has {len(targets)}")
    report = Report(targets[0])
    for inner in (folder / "web/packages", folder / "packages"):
        if inner.is_dir():
            folder = inner
            break
    seeder = _Seeder(store, folder, report, link)
    # The tree is walked twice, since a list of all of PyPI's files would not fit in memory.
    total, size = await asyncio.to_thread(seeder.survey)
    has_cache = any(settings.graph[name].kind == "cached" for name in settings.graph)
    if has_cache and size > settings.max_cache_size:
        raise Invalid(
            f"The tree holds {Size(size)}, and would leave the cache no room; "
            f"raise max_cache_size from {settings.max_cache_size}"
        )
    waiting, done = in_batches([found] for found in seeder.files(report)), 0

    async def seed_batch(batch: list[Found]) -> None:
        nonlocal done
        await seeder.seed(batch)
        done += len(batch)
        progress(done, total)

    def take() -> list[list[Found]]:
        return list(islice(waiting, 4 * AT_ONCE))

    while batches := await asyncio.to_thread(take):
        await for_each(batches, seed_batch, AT_ONCE)
    report.sort()
    return report


class _Seeder:
    def __init__(self, store: Store, folder: Path, report: Report, link: bool) -> None:
        self._store = store
        self._folder = folder
        self._report = report
        self._link = link

    def files(self, report: Report) -> Iterator[Found]:
        for found in walk(self._folder, report):
            if found.name.lower().endswith(SUFFIXES) and possible_projects(found.name):
                yield found
            elif not found.name.endswith((METADATA, PROVENANCE)):
                report.skip(found.relative, "not a distribution")

    def survey(self) -> tuple[int, int]:
        """How many files there are, and their size."""
        count = size = 0
        for found in self.files(Report("")):
            if self._link and not count:
                self._require_linkable(found)
            count, size = count + 1, size + found.size
        if not count:
            raise Invalid(f"There are no distributions under {self._folder}")
        return count, size

    def _require_linkable(self, found: Found) -> None:
        if not isinstance(blobs := self._store.blobs, DiskBlobs):
            raise Invalid("Files cannot be linked into S3; leave out --link to copy them")
        try:
            blobs.require_linkable(Path(found.path).resolve())
        except OSError as error:
            raise Invalid(
                f"Cannot link {found.path} into the store ({error.strerror}); "
                "leave out --link to copy it"
            ) from error

    def _key(self, found: Found) -> _Key:
        """An old filename can be read in several ways. The tree's pages say which, or the file."""
        names = possible_projects(found.name)
        if len(names) > 1:
            names = [n for n in names if (self._folder.parent / "simple" / n).is_dir()] or names
        if len(names) > 1:
            with suppress(Invalid, StorageError):
                names = [intake.project_of(Path(found.path), found.name)]
        return names[0], found.name

    async def seed(self, batch: list[Found]) -> None:
        store, report = self._store, self._report
        keys = await asyncio.to_thread(lambda: list(map(self._key, batch)))
        known = await store.db.read(imported.cached, report.index, keys)

        def missing() -> list[tuple[_Key, Found]]:
            return [
                (key, found)
                for key, found in zip(keys, batch, strict=True)
                if not ((row := known.get(key)) and row.size == found.size)
                or not store.blobs.has(row.sha256)
            ]

        wanted = await asyncio.to_thread(missing)
        report.present += len(batch) - len(wanted)
        if not wanted:
            return
        if not self._link:
            await intake.require_room(store, sum(f.size for _, f in wanted), wanted[0][1].path)
        async with StagedCopies(store.temp_dir) as copies:
            stored = await asyncio.to_thread(self._put, wanted, copies)
            outcomes = await store.db.write(self._record, stored)
        for (found, _, _), is_saved in zip(stored, outcomes, strict=True):
            report.added += is_saved
            if not is_saved:
                report.skip(found.relative, f"{report.index} has other bytes under that name")

    def _put(
        self, wanted: list[tuple[_Key, Found]], copies: StagedCopies
    ) -> list[tuple[Found, Path, CachedFile]]:
        stored, blobs = [], self._store.blobs
        for key, found in wanted:
            try:
                path, digests = _hashed(found) if self._link else copies.add(found.path)[:2]
            except Invalid as error:
                self._report.refuse(found.relative, error)
                continue
            sha256 = digests["sha256"]
            row = CachedFile(
                self._report.index, *key, sha256[:16], sha256, digests.size, time.time(), True
            )
            stored.append((found, path, row))
        blobs.put({row.sha256: path for _, path, row in stored if not blobs.has(row.sha256)})
        return stored

    def _record(
        self, connection: Connection, stored: list[tuple[Found, Path, CachedFile]]
    ) -> list[bool]:
        keys = [(row.project, row.filename) for _, _, row in stored]
        known, outcomes = imported.cached(connection, self._report.index, keys), []
        saved: dict[_Key, CachedFile] = {}
        for key, (_, path, row) in zip(keys, stored, strict=True):
            # What is cached may have been checked against the upstream, and a seed has not.
            old = known.get(key) or saved.get(key) or row
            outcomes.append(old.sha256 == row.sha256)
            if outcomes[-1]:
                references.ensure(self._store.blobs, path, row.sha256)
                saved[key] = row._replace(key=old.key)
        replaced = sum(known[key].size for key in saved if key in known)
        cached_files.save_all(connection, saved.values(), replaced)
        unused = [
            row.sha256 for (_, _, row), kept in zip(stored, outcomes, strict=True) if not kept
        ]
        references.release(connection, self._store.blobs, unused)
        return outcomes


def _hashed(found: Found) -> tuple[Path, Digests]:
    path = Path(os.path.realpath(found.path))
    try:
        with path.open("rb", buffering=0) as file:
            return path, copy_and_hash(file.read, None, Digests())
    except OSError as error:
        raise Invalid(f"it cannot be read: {error.strerror}") from error

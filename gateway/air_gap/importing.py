"""Importing a bundle: all of it is checked and staged, and then one transaction applies it."""

import asyncio
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct, field
from sqlalchemy import Connection

from config.errors import WheelgateError
from config.settings import LOCAL_KINDS, Settings
from config.units import Size
from gateway.air_gap.applying import ACTOR, Applier
from gateway.air_gap.reading import Bundle, Summary, open_bundle
from gateway.wiring import Gateway
from protocol.batches import batches
from protocol.bundles import CachedEntry, Entry, Manifest, OverrideEntry, PageEntry
from protocol.errors import Conflict, DiskFull, Invalid
from protocol.times import iso
from store import audit, references, state
from store.copying import Progress
from store.scratch import disk_errors
from store.store import Store

REMEMBERED = 1000
STAGING = "bundle"
_TURN = "bundle import"


class Imported(Struct):
    bundle: Summary
    is_new: bool
    notes: list[str]


class _History(Struct):
    """What has been imported from one source."""

    sequence: int = 0
    ids: list[str] = field(default_factory=list)


def _history(connection: Connection, manifest: Manifest) -> _History:
    return state.get(connection, f"bundles from {manifest.source}", _History) or _History()


def _due(history: _History, bundle: Bundle) -> list[Entry] | None:
    """The entries to apply; None when this is the bundle that was imported last."""
    manifest, summary = bundle.manifest, bundle.summary
    if history.ids[-1:] == [summary.id]:
        return None
    if manifest.sequence <= history.sequence:
        raise Conflict(
            f"This bundle, of {summary.created[:19]}, is older than the last one imported, "
            f"of {iso(history.sequence / 1e6)[:19]}"
        )
    if manifest.since and manifest.since not in history.ids:
        raise Conflict(
            f"This bundle is out of order: it follows {manifest.since[:12]}, which has not been "
            "imported here; import that first, or export without --since"
        )
    # A bundle that came between may have changed what this one counts as unchanged.
    is_next = history.ids[-1:] == [manifest.since]
    return manifest.changed if is_next else manifest.changed + manifest.unchanged


def _match_indexes(settings: Settings, entries: list[Entry]) -> None:
    for entry in entries:
        index = settings.index.get(entry.index)
        if isinstance(entry, OverrideEntry):
            continue  # It takes effect if an index of that name is ever added.
        kinds = ("cached",) if isinstance(entry, PageEntry | CachedEntry) else LOCAL_KINDS
        if index is None or index.kind not in kinds:
            raise Invalid(f"The bundle needs a {kinds[0]} index named {entry.index}; configure one")


@contextmanager
def _staging(store: Store) -> Iterator[Path]:
    """A folder, since a file of the scratch area costs a descriptor. Imports take turns with it."""
    folder = store.scratch.folder / STAGING
    shutil.rmtree(folder, ignore_errors=True)
    with disk_errors():
        folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


async def discard_staged(store: Store) -> None:
    """Remove what a killed import left, unless one is running."""
    async with store.db.exclusive(_TURN) as alone:
        if alone:
            await asyncio.to_thread(shutil.rmtree, store.scratch.folder / STAGING, True)


async def import_bundle(
    gateway: Gateway, path: Path, trust: Sequence[Path], progress: Progress
) -> Imported:
    store = gateway.store
    with open_bundle(path, trust) as bundle:
        async with store.db.exclusive(_TURN) as alone:
            if not alone:
                raise Conflict("Another import is running")
            entries = _due(await store.db.read(_history, bundle.manifest), bundle)
            _match_indexes(gateway.settings, entries or [])
            with _staging(store) as folder:
                if shortfall := store.scratch.shortfall(bundle.summary.size):
                    raise DiskFull(f"The import needs {Size(shortfall)} more of free disk")
                await asyncio.to_thread(bundle.unpack, folder, progress)
                notes = await _commit(gateway, bundle, folder)
    return Imported(bundle.summary, entries is not None, notes)


async def _commit(gateway: Gateway, bundle: Bundle, folder: Path) -> list[str]:
    store, manifest = gateway.store, bundle.manifest
    sources = {name: index.source for name, index in gateway.indexes.cached.items()}
    blobs = [member.sha256 for member in manifest.members if member.folder == "blobs"]

    def apply(connection: Connection) -> Applier:
        applier, history = (
            Applier(connection, store.blobs, folder, sources),
            _history(connection, manifest),
        )
        if (entries := _due(history, bundle)) is not None:
            applier.apply(entries)
            ids = [*history.ids[-REMEMBERED:], bundle.summary.id]
            state.put(
                connection, f"bundles from {manifest.source}", _History(manifest.sequence, ids)
            )
            audit.record(connection, ACTOR, f"import bundle {bundle.summary.id}")
        return applier

    try:
        # Also for a repeated bundle, which so mends blobs that were damaged here.
        for batch in batches(blobs):
            await asyncio.to_thread(store.blobs.put, {blob: folder / blob for blob in batch})
        applier = await store.db.write(apply)
    except WheelgateError:
        await store.db.write_cache(references.release, store.blobs, blobs)
        raise
    await store.db.write_cache(references.release, store.blobs, blobs + applier.dropped)
    return applier.notes

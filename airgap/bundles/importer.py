"""Importing a bundle: all of it is checked and staged, and then one transaction applies it."""

import asyncio
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from sqlalchemy import Connection

from wheelgate.airgap.bundles.applier import ACTOR, Applier
from wheelgate.airgap.bundles.delivered_rules import apply_rules
from wheelgate.airgap.bundles.reader import Bundle, Summary, open_bundle
from wheelgate.config.graph import IndexGraph
from wheelgate.config.indexes import LOCAL_KINDS
from wheelgate.core.batches import batches
from wheelgate.core.errors import Conflict, DiskFull, Invalid, WheelgateError
from wheelgate.core.times import iso
from wheelgate.core.units import Size
from wheelgate.formats.bundles import CachedEntry, Entry, OverrideEntry, PageEntry, RuleEntry
from wheelgate.hosted.quotas import quota_of, require_within
from wheelgate.overlay.registry import Indexes
from wheelgate.store.blobs import references
from wheelgate.store.blobs.copying import Progress
from wheelgate.store.staging import IMPORT_LOCK, staging
from wheelgate.store.store import Store
from wheelgate.store.tables import events, hosted, transfers
from wheelgate.store.tables.transfers import History

REMEMBERED = 1000


class Imported(Struct):
    """The report of an import."""

    bundle: Summary
    is_new: bool
    notes: list[str]


def _entries_to_apply(history: History, bundle: Bundle) -> list[Entry] | None:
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


def _match_indexes(graph: IndexGraph, entries: list[Entry]) -> None:
    for entry in entries:
        index = graph.get(entry.index)
        if isinstance(entry, OverrideEntry | RuleEntry):
            continue  # It takes effect if an index of that name is ever added.
        kinds = ("cached",) if isinstance(entry, PageEntry | CachedEntry) else LOCAL_KINDS
        if index is None or index.kind not in kinds:
            raise Invalid(f"The bundle needs a {kinds[0]} index named {entry.index}; configure one")


async def import_bundle(
    store: Store,
    indexes: Indexes,
    path: Path,
    trust: Sequence[Path],
    progress: Progress,
    require: int = 1,
) -> Imported:
    with open_bundle(path, trust, require) as bundle:
        async with store.db.exclusive(IMPORT_LOCK) as alone:
            if not alone:
                raise Conflict("Another import is running")
            history = await store.db.read(transfers.history, bundle.manifest.source)
            entries = _entries_to_apply(history, bundle)
            _match_indexes(indexes.graph, entries or [])
            with staging(store) as folder:
                if shortfall := store.temp_dir.shortfall(bundle.summary.size):
                    raise DiskFull(f"The import needs {Size(shortfall)} more of free disk")
                await asyncio.to_thread(bundle.unpack, folder, progress)
                notes = await _commit(store, indexes, bundle, folder)
    return Imported(bundle.summary, entries is not None, notes)


async def _commit(store: Store, indexes: Indexes, bundle: Bundle, folder: Path) -> list[str]:
    manifest = bundle.manifest
    sources = {name: index.source for name, index in indexes.cached.items()}
    blobs = [member.sha256 for member in manifest.members if member.folder == "blobs"]

    def apply(connection: Connection) -> Applier:
        applier = Applier(connection, store.blobs, folder, sources)
        history = transfers.history(connection, manifest.source)
        if (entries := _entries_to_apply(history, bundle)) is not None:
            quotas = {name: quota_of(indexes.graph, name) for name in indexes.graph}
            held = {
                n: hosted.stored_size(connection, n) for n, q in quotas.items() if q is not None
            }
            applier.apply(entries)
            for name, size in held.items():
                if hosted.stored_size(connection, name) > size:
                    require_within(connection, name, quotas[name])
            applier.notes += apply_rules(connection, indexes, manifest.source, entries)
            ids = [*history.ids[-REMEMBERED:], bundle.summary.id]
            new = History(manifest.sequence, ids, time.time(), bundle.summary.signers)
            transfers.save_history(connection, manifest.source, new)
            events.record(connection, "bundle_import", ACTOR, subject=bundle.summary.id)
        return applier

    try:
        # Also for a repeated bundle, so that it repairs blobs that were damaged here.
        for batch in batches(blobs):
            await asyncio.to_thread(store.blobs.put, {blob: folder / blob for blob in batch})
        applier = await store.db.write(apply)
    except WheelgateError:
        await store.db.write_nondurable(references.release, store.blobs, blobs)
        raise
    await store.db.write_nondurable(references.release, store.blobs, blobs + applier.dropped)
    return applier.notes

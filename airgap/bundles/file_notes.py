"""The licence of each exported file, and the inputs that asked for it."""

from contextlib import suppress

from sqlalchemy import Connection

from wheelgate.core.batches import batches
from wheelgate.core.errors import Invalid, TooLarge, Vanished
from wheelgate.core.model import METADATA
from wheelgate.formats.archives import MAX_METADATA
from wheelgate.formats.bundles import (
    CachedEntry,
    Entry,
    FileNote,
    HostedEntry,
    Manifest,
    WithdrawalEntry,
)
from wheelgate.services.history.report import license_in
from wheelgate.store.blobs.content import read_whole
from wheelgate.store.blobs.copying import for_each
from wheelgate.store.blobs.metadata import metadata_of_content
from wheelgate.store.store import Store
from wheelgate.store.tables import exports, pins

AT_ONCE = 8
BATCH = 20


async def file_notes(store: Store, manifest: Manifest, earlier: list[Entry]) -> list[FileNote]:
    """For the files that change. `earlier` describes those that only a withdrawal names."""
    stored = {
        (entry.index, entry.project, entry.filename): entry
        for entry in (*earlier, *manifest.unchanged, *manifest.changed)
        if isinstance(entry, CachedEntry | HostedEntry)
    }
    wanted = {
        FileNote(entry.index, entry.project, entry.filename.removesuffix(METADATA))
        for entry in manifest.changed
        if isinstance(entry, CachedEntry | HostedEntry | WithdrawalEntry)
    }
    notes = []

    def entry_of(bare: FileNote) -> CachedEntry | HostedEntry | None:
        project = bare.index, bare.project
        return stored.get((*project, bare.filename + METADATA)) or stored.get(
            (*project, bare.filename)
        )

    async def note(batch: list[FileNote]) -> None:
        entries = list(map(entry_of, batch))
        digests = [e.metadata_sha256 or "" for e in entries if isinstance(e, HostedEntry)]
        bodies = await store.db.read(exports.hosted_metadata, digests)
        asked = await store.db.read(lambda connection: [_inputs(connection, f) for f in batch])
        for bare, entry, inputs in zip(batch, entries, asked, strict=True):
            text, is_spdx = None, False
            with suppress(Invalid, TooLarge, Vanished):
                if entry and (body := await _metadata(store, entry, bodies)):
                    text, is_spdx = await license_in(body)
            if text or inputs:
                notes.append(
                    FileNote(bare.index, bare.project, bare.filename, text, is_spdx, inputs)
                )

    await for_each(batches(wanted, BATCH), note, AT_ONCE)
    return sorted(notes, key=lambda each: (each.index, each.project, each.filename))


def _inputs(connection: Connection, file: FileNote) -> tuple[str, ...]:
    where = connection, file.index, file.project
    return tuple(
        pins.asked_by(*where, file.filename) or pins.asked_by(*where, file.filename + METADATA)
    )


async def _metadata(
    store: Store, entry: CachedEntry | HostedEntry, hosted: dict[str, bytes]
) -> bytes | None:
    if isinstance(entry, HostedEntry) and entry.metadata_sha256:
        return hosted.get(entry.metadata_sha256)
    if (content := await store.blobs.open(entry.sha256, entry.size)) is None:
        return None
    if entry.filename.endswith(METADATA):
        return await read_whole(content, MAX_METADATA, entry.filename)
    return await metadata_of_content(content, entry.filename, store.temp_dir)

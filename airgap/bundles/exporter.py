"""Writing a bundle."""

import asyncio
import secrets
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from sqlalchemy import Connection

from wheelgate.airgap.bundles import ledger, volumes
from wheelgate.airgap.bundles.export_policy import ExportPolicy
from wheelgate.airgap.bundles.file_notes import file_notes
from wheelgate.airgap.bundles.keys import fingerprint, signing_key
from wheelgate.airgap.bundles.manifest_builder import LeftOut, ManifestBuilder, Scope
from wheelgate.airgap.bundles.reader import Summary, earlier_manifest, summarise
from wheelgate.airgap.bundles.review import Review, review
from wheelgate.airgap.prefetch.planner import FileRef, chosen_index, prefetch
from wheelgate.core.errors import Blocked, Conflict, Invalid, NotFound, WheelgateError
from wheelgate.core.model import Content
from wheelgate.core.names import NormalizedName
from wheelgate.formats import bundles
from wheelgate.formats.bundles import CachedEntry, HostedEntry, Manifest, Member
from wheelgate.formats.targets import Target
from wheelgate.overlay.registry import Indexes
from wheelgate.store.blobs.copying import Progress, copy, file_errors, for_each
from wheelgate.store.blobs.temp_files import TempFile
from wheelgate.store.store import Store
from wheelgate.store.tables import state

_SOURCE = "bundle-source"
REFRESHES = 16
LISTED = 50
_FOLDERS = ("pages", "metadata", "blobs")


class ExportOptions(NamedTuple):
    """What to export."""

    since: Path | None = None
    indexes: Sequence[str] = ()
    locks: Sequence[Path] = ()
    targets: Sequence[Target] = ()


class Destination(NamedTuple):
    """Where to write a bundle, and the key that signs it."""

    out: Path
    key: Path
    part_size: int | None = None


class Preview(Struct):
    """What an export would carry."""

    review: Review
    warnings: list[str]
    left_out: list[LeftOut]


class Exported(Struct):
    """The report of an export."""

    bundle: Summary
    parts: list[str]
    manifest: str
    warnings: list[str]
    left_out: list[LeftOut]


class _Source(Struct):
    id: str
    sequence: int


class _Plan(NamedTuple):
    manifest: Manifest
    builder: ManifestBuilder
    spool: TempFile
    contents: dict[str, Content]
    warnings: list[str]


def _next_number(connection: Connection) -> _Source:
    """The next sequence number, from the clock so that it rises even after a restore."""
    source = state.get(connection, _SOURCE, _Source) or _Source(secrets.token_hex(32), 0)
    source.sequence = max(source.sequence + 1, time.time_ns() // 1000)
    return source


async def export(
    store: Store,
    indexes: Indexes,
    offline: Indexes,
    options: ExportOptions,
    to: Destination,
    progress: Progress,
) -> Exported:
    """Write a bundle. `offline` are the same indexes with no upstream, to read lock files."""
    key = signing_key(to.key)
    # One at a time, so that a later number is always a later snapshot.
    async with store.db.exclusive("bundle export") as alone:
        if not alone:
            raise Conflict("Another export is running")
        source = await store.db.read(_next_number)
        await store.db.write(state.put, _SOURCE, source)
        with store.temp_dir.new() as spool:
            plan = await _plan(store, indexes, offline, options, source, spool)
            data = bundles.encode_manifest(plan.manifest)
            summary = summarise(data, plan.manifest, [fingerprint(key.public_key())])
            with closing(volumes.Writer(to.out, summary.size, to.part_size)) as writer:
                await _write(plan, data, key.sign(data), writer, progress)
                await plan.builder.record()  # First, so that no bundle exists that is not known.
                await asyncio.to_thread(writer.finish)
    small = to.out.with_name(f"{to.out.name}.manifest")
    with file_errors("write", small):
        small.write_bytes(data)
    parts = list(map(str, writer.paths))
    return Exported(summary, parts, str(small), plan.warnings, sorted(plan.builder.left_out))


async def preview(
    store: Store, indexes: Indexes, offline: Indexes, options: ExportOptions
) -> Preview:
    """As `export`, but no bundle is written or recorded."""
    source = await store.db.read(_next_number)
    with store.temp_dir.new() as spool:
        plan = await _plan(store, indexes, offline, options, source, spool)
    summary = summarise(bundles.encode_manifest(plan.manifest), plan.manifest, [])
    summary.id = ""
    return Preview(review(plan.manifest, summary, []), plan.warnings, sorted(plan.builder.left_out))


async def _plan(
    store: Store,
    indexes: Indexes,
    offline: Indexes,
    options: ExportOptions,
    source: _Source,
    spool: TempFile,
) -> _Plan:
    earlier = earlier_manifest(options.since) if options.since else None
    base = bundles.decode_manifest(earlier) if earlier else None
    if base and base.source != source.id:
        raise Invalid(f"{options.since} was exported by another gateway")
    scope, exported = (
        await _scope(store, indexes, offline, options),
        await store.db.read(ledger.load),
    )
    builder = ManifestBuilder(
        store.db, scope, base.changed + base.unchanged if base else [], exported
    )
    warnings, asked = await _refresh(indexes, scope.policy, await builder.cached_projects())
    await builder.build(spool)
    await builder.add_absences(asked)
    _require_locked(scope, builder.left_out)
    manifest = _manifest(builder, source, earlier)
    contents = await _open(store, manifest, builder.missing)
    manifest.notes = await file_notes(store, manifest, exported)
    return _Plan(manifest, builder, spool, contents, warnings + builder.warnings)


def _require_locked(scope: Scope, left_out: list[LeftOut]) -> None:
    """Fail if --lock's set is incomplete: the refresh may just have blocked a part."""
    if lines := [
        f"{each.filename}: {each.reason}"
        for each in left_out
        if FileRef(each.index, each.project, each.filename) in (scope.files or ())
    ]:
        raise Blocked(_listing("Nothing was exported, as the lock needs blocked files", lines))


def _manifest(builder: ManifestBuilder, source: _Source, earlier: bytes | None) -> Manifest:
    changed = {entry.identity for entry in builder.changed}
    return Manifest(
        source=source.id,
        sequence=source.sequence,
        since=bundles.bundle_id(earlier) if earlier else None,
        members=sorted(builder.members.values(), key=lambda m: (_FOLDERS.index(m.folder), m)),
        changed=sorted(builder.changed, key=lambda entry: entry.identity),
        unchanged=[entry for key, entry in builder.entries.items() if key not in changed],
    )


async def _scope(store: Store, indexes: Indexes, offline: Indexes, options: ExportOptions) -> Scope:
    graph = indexes.graph
    named = [indexes[name].name for name in options.indexes]
    files = None
    if options.locks:
        if len(named) > 1:
            raise Invalid("A lock file is read through one index; give --index once")
        named = [chosen_index(graph, named[0] if named else None)]
        files = await _locked_files(store, offline, named[0], options)
    layers = {layer for name in named or graph for layer in graph.tree(name)}
    # A file that an overlay hides must not come back because only its layer was exported.
    governing = {name for layer in layers for name in graph.containing(layer)}
    sources = {name: index.source for name, index in indexes.cached.items()}
    return Scope(layers, files, sources, governing, ExportPolicy(indexes, named))


async def _locked_files(
    store: Store, offline: Indexes, index: str, options: ExportOptions
) -> set[FileRef]:
    report = await prefetch(
        store, offline, index, options.locks, list(options.targets), lambda *_: None
    )
    if report.missing_lines:
        raise NotFound(
            _listing("Nothing was exported; run wheelgate prefetch first", report.missing_lines)
        )
    return {file for target in report.targets for file in target.files}


def _listing(heading: str, lines: list[str]) -> str:
    more = [f"and {len(lines) - LISTED} more"] if len(lines) > LISTED else []
    return "\n  ".join([f"{heading}:", *lines[:LISTED], *more])


async def _refresh(
    indexes: Indexes, policy: ExportPolicy, projects: list[tuple[str, NormalizedName]]
) -> tuple[list[str], list[tuple[str, NormalizedName]]]:
    """Refresh the pages, which may be older than a yank or a removal.

    Returns warnings, and the private upstreams that answered about each name.
    """
    answered = []
    failures: dict[str, list[str]] = {}
    layers: dict[NormalizedName, list[str]] = {}
    for layer, project in projects:
        layers.setdefault(project, []).append(layer)

    async def ask(layer: str, project: NormalizedName) -> bool:
        """Whether the name may go on to the layers after this one."""
        index = indexes.cached[layer]
        try:
            # Past a few failures the upstream is down, and each try would only cost time.
            if not index.offline and len(failures.get(layer, ())) < REFRESHES:
                await index.refresh(project)
                if index.page_client.is_private:
                    answered.append((layer, project))
                return True
        except WheelgateError as error:
            failures.setdefault(layer, []).append(str(error))
        return not index.page_client.is_private

    async def refresh(project: NormalizedName) -> None:
        """Layer by layer, as a request would: a name goes no further than its owner."""
        passed: dict[str, bool] = {}
        for layer in layers[project]:
            for view in policy.chosen(layer):
                while layer not in passed:
                    found = await policy.look_up(view, project)
                    if found.blocked or layer not in found.asked:
                        break
                    first = next(name for name in found.asked if not passed.get(name))
                    if first in passed:
                        why = f"{first} may own {project}, and could not be asked"
                        if not indexes.cached[layer].offline:
                            unasked.setdefault(layer, [why])
                        break
                    passed[first] = await ask(first, project)

    unasked: dict[str, list[str]] = {}
    await for_each(list(layers), refresh, REFRESHES)
    failures = unasked | failures
    warnings = [f"Some pages of {n} may be out of date: {why[0]}" for n, why in failures.items()]
    return warnings, answered


async def _write(
    plan: _Plan, manifest: bytes, signature: bytes, writer: volumes.Writer, progress: Progress
) -> None:
    size = bundles.tar_size(len(manifest), plan.manifest)

    def write(chunk: bytes) -> None:
        writer.write(chunk)
        progress(writer.position, size)

    def add(name: str, body: bytes) -> None:
        for piece in (bundles.header(name, len(body)), body, bundles.padding(len(body))):
            write(piece)

    add(bundles.COUNTERSIGNATURES, bundles.encode_countersignatures([]))
    add(bundles.MANIFEST, manifest)
    add(bundles.SIGNATURE, signature)
    for member in plan.manifest.members:
        if member.folder != "blobs":
            add(member.name, plan.spool.read(plan.builder.offsets[member.sha256], member.size))
            continue
        write(bundles.header(member.name, member.size))
        if (await copy(plan.contents[member.sha256], write))["sha256"] != member.sha256:
            raise _incomplete([f"{_names(plan.manifest)[member.sha256]} fails its hash"])
        write(bundles.padding(member.size))
    write(bundles.END)


async def _open(store: Store, manifest: Manifest, missing: list[str]) -> dict[str, Content]:
    """Open every file first, so that all missing ones are named before any is written."""
    contents, missing, names = {}, list(missing), _names(manifest)

    async def find(member: Member) -> None:
        if content := await store.blobs.open(member.sha256, member.size):
            contents[member.sha256] = content
        else:
            missing.append(names[member.sha256])

    await for_each([m for m in manifest.members if m.folder == "blobs"], find, REFRESHES)
    if missing:
        raise _incomplete(sorted(missing))
    return contents


def _names(manifest: Manifest) -> dict[str, str]:
    return {
        entry.sha256: f"{entry.filename} in {entry.index}"
        for entry in manifest.changed
        if isinstance(entry, CachedEntry | HostedEntry)
    }


def _incomplete(lines: list[str]) -> NotFound:
    heading = "Nothing was exported, as these are missing or damaged (try wheelgate check --repair)"
    return NotFound(_listing(heading, lines))

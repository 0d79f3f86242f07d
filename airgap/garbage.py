"""Freeing the followed and cached files that no rule or lock file needs."""

from collections import Counter
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from msgspec import Struct
from sqlalchemy import Connection

from wheelgate.airgap.locked_releases import LockedReleases
from wheelgate.auth.principals import Principal
from wheelgate.core.actors import Actor
from wheelgate.core.batches import batches
from wheelgate.core.grants import Action
from wheelgate.hosted import lifecycle
from wheelgate.hosted.replication.follower import Follower
from wheelgate.hosted.replication.releases import CopiedReleases
from wheelgate.overlay.registry import Indexes
from wheelgate.store.blobs import references
from wheelgate.store.db.changes import invalidate
from wheelgate.store.store import Store
from wheelgate.store.tables import cached_files, events, followed, holdings, hosted, pins
from wheelgate.store.tables.cached_files import CachedFile
from wheelgate.store.tables.hosted import HostedFile


class FreedFile(Struct):
    """A file that was freed, or would be."""

    index: str
    project: str
    filename: str
    size: int


class Freed(Struct):
    """What a collection freed, or would free."""

    files: list[FreedFile]
    size: int
    """The bytes that leave the store. Those that another file shares do not."""


async def collect(
    store: Store, indexes: Indexes, principal: Principal, locks: Sequence[Path], dry_run: bool
) -> Freed:
    """Cached files are freed only when there are `locks`. Uploads never are."""
    principal.require(Action.ADMIN, None)
    locked = LockedReleases()
    await locked.add(store, locks)
    copied: list[HostedFile] = []
    cached: list[CachedFile] = []
    async with AsyncExitStack() as stack:
        for name, follower in sorted(indexes.followers.items()):
            if not dry_run:
                await stack.enter_async_context(follower.alone())
            copied += await _unselected(store, follower)
            # A seeded file that a later, clean sync has not taken is not selected.
            synced_at = (await store.db.read(followed.progress, name)).synced_at or 0
            seeded = await store.db.read(holdings.cached_in, name)
            cached += (row for row in seeded if row.used_at < synced_at)
        for name in indexes.cached if locks else ():
            cached += await store.db.read(holdings.cached_in, name)
        copied = [row for row in copied if not locked.needs(row.project, row.filename)]
        cached = [row for row in cached if not locked.needs(row.project, row.filename)]
        rows: list[HostedFile | CachedFile] = [*copied, *cached]
        dropped = Counter(row.sha256 for row in rows)
        used = await store.db.read(holdings.references, dropped)
        sizes = {row.sha256: row.size for row in rows if used[row.sha256] <= dropped[row.sha256]}
        if not dry_run:
            for some in batches(copied):
                await store.db.write(_purge, principal.actor, some)
            for others in batches(cached):
                await store.db.write(_forget, principal.actor, others)
            for digests in batches(dropped):
                await store.db.write(references.release, store.blobs, digests)
    files = [FreedFile(row.index_name, row.project, row.filename, row.size) for row in rows]
    return Freed(files, sum(sizes.values()))


async def _unselected(store: Store, follower: Follower) -> list[HostedFile]:
    """Judged from the copy alone, so the origin need not be there."""
    name, selection, db = follower.name, follower.selection, store.db
    releases, projects = CopiedReleases(name, db), await db.read(hosted.with_bytes, name)
    closure = None
    if selection.has_dependencies:
        closure = await selection.closure(filter(selection.matches, projects), releases)
    unselected: list[HostedFile] = []
    for project in projects:
        needs = closure.needs.get(project, frozenset()) if closure else frozenset()
        kept = set(closure.filenames.get(project, ())) if closure else set()
        if needs or selection.matches(project):
            choice = await selection.choose(project, await releases.files(project), needs)
            kept.update(file.filename for file in choice.files)
            kept.update(choice.waiting)
        rows = await db.read(hosted.files, name, project)
        unselected += (row for row in rows if not row.purged and row.filename not in kept)
    return unselected


def _purge(connection: Connection, actor: Actor, rows: list[HostedFile]) -> None:
    lifecycle.change_hosted(connection, actor, rows, "purge", "gc")
    # What ruled a file out may not last, and the origin's page would not show that.
    for index in {row.index_name for row in rows}:
        followed.make_due(connection, index, {r.project for r in rows if r.index_name == index})


def _forget(connection: Connection, actor: Actor, rows: list[CachedFile]) -> None:
    for index, project in sorted({(row.index_name, row.project) for row in rows}):
        names = [row.filename for row in rows if (row.index_name, row.project) == (index, project)]
        current = list(cached_files.of_project(connection, index, project, *names).values())
        cached_files.forget(connection, current)
        pins.forget_inputs(connection, index, project, names)
        invalidate(connection, index, project)  # Small files are kept in memory too.
        events.record(connection, "purge", actor, project=project, reason="gc", files=len(current))

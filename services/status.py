"""The gateway's status for the operations page, limited to what a principal may see."""

import time
from contextlib import suppress
from itertools import islice
from typing import Literal

from msgspec import Struct
from sqlalchemy import Connection

from wheelgate.core.errors import Invalid, StorageError
from wheelgate.core.grants import Action
from wheelgate.core.names import NormalizedName
from wheelgate.core.times import iso
from wheelgate.overlay.registry import Indexes
from wheelgate.services import traffic
from wheelgate.services.traffic import PERIODS, Counted, Traffic
from wheelgate.services.usage import Usage
from wheelgate.services.visibility import Visibility
from wheelgate.store.db.database import Database
from wheelgate.store.tables import cached_files, followed, hourly_counters, overview
from wheelgate.upstream.health import Fault

LISTED = 10
State = Literal["up", "idle", "failing", "down", "offline"]


class UpstreamStatus(Struct):
    """The health of one cached index's upstream."""

    index: str
    state: State
    since: str | None
    """When it went down or began to fail."""
    reason: str | None
    urls: list[str]
    """Empty unless the principal is an admin of the index."""
    answered: int
    failed: int
    stale_serials: int
    stale_pages: int


class FollowerStatus(Struct):
    """How far one follower is behind its origin."""

    index: str
    cursor: int | None
    lag_seconds: int | None
    """Since the last complete sync began; None before the first."""
    projects_behind: int | None
    """None while it is not known: before the first sync, and when the last one stopped."""
    error: str | None


class Downloaded(Struct):
    """A project's download count."""

    index: str
    project: NormalizedName
    downloads: int


class Removal(Struct):
    """A file that its upstream stopped listing."""

    index: str
    project: NormalizedName
    filename: str
    at: str


class OfflineMiss(Struct):
    """A request that failed because the gateway is offline."""

    index: str
    project: NormalizedName
    version: str
    at: str


class Status(Struct):
    """The gateway's traffic, cache, upstreams and followers over one period."""

    period: str
    total: Traffic
    traffic: list[Traffic]
    cache_bytes: int
    max_cache_bytes: int
    upstreams: list[UpstreamStatus]
    followers: list[FollowerStatus]
    top_downloads: list[Downloaded]
    removals: list[Removal]
    offline_misses: list[OfflineMiss]


async def status(
    db: Database,
    indexes: Indexes,
    max_cache_size: int,
    usage: Usage,
    visibility: Visibility,
    period: str,
) -> Status:
    visibility.require_any()
    if (period := period or "24h") not in PERIODS:
        raise Invalid(f"period is one of {', '.join(PERIODS)}")
    with suppress(StorageError):  # A full disk is when this is most wanted.
        await usage.flush()
        await save_health(db, indexes)
    faults = {
        name: await each.page_client.health.fault(db) for name, each in indexes.cached.items()
    }
    return await db.read(_read, indexes, max_cache_size, visibility, period, faults)


async def save_health(db: Database, indexes: Indexes) -> None:
    """Tell the other processes how the upstreams have answered this one."""
    for index in indexes.cached.values():
        await index.page_client.health.save(db)


def _read(
    connection: Connection,
    indexes: Indexes,
    max_cache_size: int,
    visibility: Visibility,
    period: str,
    faults: dict[str, Fault | None],
) -> Status:
    now = time.time()
    start, scope = PERIODS[period].start(now), visibility.scope()
    rows = [row for row in hourly_counters.since(connection, start) if row[0] >= start]
    ranked = overview.top_downloads(connection, scope, start)
    top = islice((row for row in ranked if visibility.may_see(*row[:2])), LISTED)
    removed = overview.newest_removals(connection, scope, LISTED)
    # A miss is whatever somebody typed, which may be a private name.
    managed = {
        name: None for name in indexes.cached if visibility.principal.may(Action.ADMIN, name)
    }
    missed = overview.newest_misses(connection, managed, LISTED)
    return Status(
        period,
        traffic.summed(start, rows),
        traffic.by_step(PERIODS[period], now, rows),
        cached_files.total_size(connection),
        int(max_cache_size),
        [
            _upstream(indexes, name, rows, faults[name], name in managed)
            for name in indexes.cached
            if visibility.is_admin or visibility.may_see(name)
        ],
        [
            _follower(name, followed.progress(connection, name), visibility, now)
            for name in indexes.followers
            if visibility.is_admin or visibility.may_see(name)
        ],
        [Downloaded(*row) for row in top],
        [Removal(*row[:3], iso(row[3])) for row in removed if visibility.may_see(*row[:2])],
        [OfflineMiss(*row[:3], iso(row.at)) for row in missed],
    )


def _upstream(
    indexes: Indexes, name: str, rows: list[Counted], fault: Fault | None, is_admin: bool
) -> UpstreamStatus:
    def count(metric: str, *labels: str) -> int:
        return int(sum(n for _, series, n in rows if series == (metric, name, *labels)))

    index = indexes.cached[name]
    state: State = "up" if count("upstream_requests", "answered") else "idle"
    since = reason = None
    if index.offline:
        state = "offline"
    elif fault:
        state, since = fault.state, iso(fault.since)
        # The cause names the upstream's host, and may name a file.
        reason = f"Requests for {fault.kind} fail" + (f": {fault.reason}" if is_admin else "")
    return UpstreamStatus(
        name,
        state,
        since,
        reason,
        index.page_client.urls if is_admin else [],
        count("upstream_requests", "answered"),
        count("upstream_requests", "failed"),
        count("stale_serials"),
        count("stale_pages"),
    )


def _follower(
    name: str, progress: followed.SyncState, visibility: Visibility, now: float
) -> FollowerStatus:
    error = progress.error
    if error and not visibility.principal.may(
        Action.ADMIN, name
    ):  # It may quote the origin's address.
        error = "The last sync failed"
    lag = None if progress.synced_at is None else max(0, int(now - progress.synced_at))
    is_known = not error and (lag is not None or progress.setbacks)
    behind = len(progress.setbacks) if is_known else None
    return FollowerStatus(name, progress.cursor, lag, behind, error)

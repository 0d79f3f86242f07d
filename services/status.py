"""The gateway's status for the operations page, limited to what a principal may see."""

import time
from contextlib import suppress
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

LISTED = 10
State = Literal["up", "idle", "failing", "down", "offline"]


class UpstreamStatus(Struct):
    """The health of one cached index's upstream."""

    index: str
    state: State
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
    projects_behind: int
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
    cached = indexes.cached
    down = {name for name, index in cached.items() if await index.page_client.are_down()}
    return await db.read(_read, indexes, max_cache_size, visibility, period, down)


def _read(
    connection: Connection,
    indexes: Indexes,
    max_cache_size: int,
    visibility: Visibility,
    period: str,
    down: set[str],
) -> Status:
    now = time.time()
    start, scope = PERIODS[period].start(now), visibility.scope()
    rows = [row for row in hourly_counters.since(connection, start) if row[0] >= start]
    top = overview.top_downloads(connection, scope, iso(start)[:10], LISTED)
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
            _upstream(indexes, name, rows, name in down, name in managed)
            for name in indexes.cached
            if visibility.is_admin or visibility.may_see(name)
        ],
        [
            _follower(name, followed.progress(connection, name), visibility, now)
            for name in indexes.followers
            if visibility.is_admin or visibility.may_see(name)
        ],
        [Downloaded(*row) for row in top if visibility.may_see(*row[:2])],
        [Removal(*row[:3], iso(row[3])) for row in removed if visibility.may_see(*row[:2])],
        [OfflineMiss(*row[:3], iso(row.at)) for row in missed],
    )


def _upstream(
    indexes: Indexes, name: str, rows: list[Counted], is_down: bool, with_urls: bool
) -> UpstreamStatus:
    def count(metric: str, *labels: str, since: int = 0) -> int:
        series = (metric, name, *labels)
        return int(sum(n for hour, each, n in rows if each == series and hour >= since))

    index = indexes.cached[name]
    # The mark of an outage lasts seconds, so the last hour in which it was asked speaks too.
    last = max((row[0] for row in rows if row[1][:2] == ("upstream_requests", name)), default=0)
    state: State = "up" if last else "idle"
    if index.offline or is_down:
        state = "offline" if index.offline else "down"
    elif count("upstream_requests", "failed", since=last) > count(
        "upstream_requests", "answered", since=last
    ):
        state = "failing"
    return UpstreamStatus(
        name,
        state,
        index.page_client.urls if with_urls else [],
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
    return FollowerStatus(name, progress.cursor, lag, len(progress.setbacks), error)

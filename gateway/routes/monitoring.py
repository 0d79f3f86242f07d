"""Health, readiness and metrics. None of them names a project."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import accumulate
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, get_args

from aiohttp import web

from wheelgate.config.settings import Settings
from wheelgate.core.counters import LATENCY_BUCKETS, METRICS, REQUEST_BUCKETS, Counters
from wheelgate.core.errors import StorageError, Unavailable
from wheelgate.gateway.http import permissions
from wheelgate.gateway.http.context import Kind, RequestContext
from wheelgate.gateway.http.routing import At, Route
from wheelgate.gateway.server.shared_counters import SharedCounters
from wheelgate.overlay.registry import Indexes
from wheelgate.store.db.database import Database
from wheelgate.store.db.migrate import Outdated
from wheelgate.store.tables import cached_files, followed, transfers

if TYPE_CHECKING:
    from prometheus_client.core import Metric

READY_FOR = 3.0
"""How long a process stays ready without confirming that it has every change."""
_UNCACHED = {"Cache-Control": "no-store"}


class MonitoringRoutes:
    """The routes for load balancers and Prometheus."""

    def __init__(
        self, db: Database, indexes: Indexes, counters: SharedCounters, settings: Settings
    ) -> None:
        self._db = db
        self._indexes = indexes
        self._shared_counters = counters
        self._settings = settings
        self.is_draining = False
        self.settings_problem: Callable[[], str | None] = lambda: None

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/-/health", At.ROOT, permissions.anyone, self.health),
            Route("GET", "/-/ready", At.ROOT, permissions.anyone, self.ready),
            Route("GET", "/-/metrics", At.ROOT, permissions.anyone, self.metrics),
        ]

    async def health(self, context: RequestContext) -> web.StreamResponse:
        return web.Response(text="alive\n", headers=_UNCACHED)

    async def ready(self, context: RequestContext) -> web.StreamResponse:
        """A failed upstream does not count: riding that out is what a cache is for."""
        if reason := self._why_not_ready():
            raise Unavailable(reason)
        return web.Response(text="ready\n", headers=_UNCACHED)

    def _why_not_ready(self) -> str:
        if self.is_draining:
            return "This node is about to stop"
        if self._db.is_outdated:
            return str(Outdated())
        if problem := self.settings_problem():
            raise Unavailable(problem)
        if time.time() > self._db.confirmed_at + READY_FOR:
            return "The database has not confirmed that this node is current"
        return str(self._db.write_refusal() or "")

    async def metrics(self, context: RequestContext) -> web.StreamResponse:
        from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

        total = self._shared_counters.total()
        families = [*_counters(total), _durations(total), _latency(total), *await self._gauges()]
        registry: Any = SimpleNamespace(collect=lambda: families)
        headers = {"Content-Type": CONTENT_TYPE_LATEST, **_UNCACHED}
        return web.Response(body=generate_latest(registry), headers=headers)

    async def _gauges(self) -> list["Metric"]:
        from prometheus_client.core import GaugeMetricFamily as Gauge

        up = Gauge("wheelgate_upstream_up", "0 from an outage until an answer", labels=["index"])
        failing = Gauge(
            "wheelgate_upstream_failing", "1 if the last page or file failed", labels=["index"]
        )
        for name, index in self._indexes.cached.items():
            fault = None if index.offline else await index.page_client.health.fault(self._db)
            up.add_metric([name], not (fault and fault.state == "down"))
            failing.add_metric([name], fault is not None)
        cap = self._settings.max_cache_size
        gauges: list[Metric] = [
            up,
            failing,
            Gauge("wheelgate_cache_limit_bytes", "max_cache_size", int(cap)),
            Gauge("wheelgate_ready", "1 if /-/ready succeeds", not self._why_not_ready()),
            Gauge(
                "wheelgate_settings_revision",
                "The applied settings in force; 0 for a file's",
                self._settings.revision,
            ),
        ]
        with suppress(StorageError):
            stored = await self._db.read(cached_files.total_size)
            synced = Gauge(
                "wheelgate_synced_timestamp_seconds",
                "A follower's last clean sync",
                labels=["index"],
            )
            for name in self._indexes.followers:
                synced.add_metric(
                    [name], (await self._db.read(followed.progress, name)).synced_at or 0
                )
            gauges += [Gauge("wheelgate_cache_bytes", "Bytes of cached files", stored), synced]
            if last := await self._db.read(transfers.last_import):
                gauges += [
                    Gauge(
                        "wheelgate_bundle_imported_timestamp_seconds",
                        "When the last bundle was imported",
                        last.imported_at,
                    ),
                    Gauge(
                        "wheelgate_bundle_age_seconds",
                        "Time since the last imported bundle was exported",
                        max(0, time.time() - last.sequence / 1e6),
                    ),
                ]
        return gauges


def _counters(total: Counters) -> Iterator["Metric"]:
    from prometheus_client.core import CounterMetricFamily

    for name, (description, *labels) in METRICS.items():
        family = CounterMetricFamily(f"wheelgate_{name}", description, labels=labels)
        found = {series[1:]: value for series, value in total.items() if series[0] == name}
        for values, value in sorted((found or ({} if labels else {(): 0})).items()):
            family.add_metric(values, value)
        yield family


def _durations(total: Counters) -> "Metric":
    from prometheus_client.core import HistogramMetricFamily

    family = HistogramMetricFamily(
        "wheelgate_request_duration_seconds", "Time to answer a request", labels=["kind"]
    )
    bounds = [str(bound).replace("inf", "+Inf") for bound in REQUEST_BUCKETS]
    for kind in get_args(Kind):
        count = sum(n for series, n in total.items() if series[:2] == ("requests", kind))
        slow = [total.get(("slow_requests", kind, str(bound)), 0) for bound in REQUEST_BUCKETS[1:]]
        buckets = zip(bounds, accumulate([count - sum(slow), *slow]), strict=True)
        family.add_metric([kind], list(buckets), total.get(("request_seconds", kind), 0))
    return family


def _latency(total: Counters) -> "Metric":
    from prometheus_client.core import HistogramMetricFamily

    family = HistogramMetricFamily(
        "wheelgate_upstream_latency_seconds",
        "Time until an upstream's page begins",
        labels=["index"],
    )
    bounds = [str(bound).replace("inf", "+Inf") for bound in LATENCY_BUCKETS]
    for _, index in [series for series in total if series[0] == "upstream_seconds"]:
        counts = accumulate(
            total["upstream_latency", index, str(bound)] for bound in LATENCY_BUCKETS
        )
        family.add_metric(
            [index], list(zip(bounds, counts, strict=True)), total["upstream_seconds", index]
        )
    return family

"""The counters behind the metrics, cheap enough for the warm path."""

from bisect import bisect_left
from collections import defaultdict

Series = tuple[str, ...]
"""A metric's name and then its label values. No label is ever a project name."""

Counters = defaultdict[Series, float]

METRICS = {
    "requests": ("Requests answered", "kind", "status"),
    "sent_bytes": ("Bytes in successful responses", "kind"),
    "cache_misses": ("Pages, files and metadata that were fetched", "kind"),
    "upstream_requests": ("Requests for pages", "index", "outcome"),
    "upstream_bytes": ("Bytes of files fetched", "index"),
    "stale_pages": ("Expired pages served because the upstream failed or was slow", "index"),
    "stale_serials": ("Upstream pages refused for their serial", "index"),
    "upstream_removals": ("Files that an upstream stopped listing", "index"),
    "policy_blocks": ("Requests refused by a rule",),
    "advisory_failures": (
        "Failed readings of advisories, which left the last one standing",
        "index",
    ),
    "advisories_skipped": ("Advisory records that could not be read", "index"),
    "damaged_blobs": ("Stored copies that were found to have the wrong bytes",),
    "damaged_hosted": ("Times that a hosted file was needed, and missing or damaged", "index"),
    "evicted_bytes": ("Bytes evicted to keep to max_cache_size",),
    "read_ahead": ("Things fetched ahead of a client, and those then used", "outcome"),
}
"""Each counter's description and labels."""

LATENCY_BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, float("inf"))
REQUEST_BUCKETS = (0.001, 0.005, 0.025, *LATENCY_BUCKETS[1:-1], 30.0, 120.0, float("inf"))
QUICK = REQUEST_BUCKETS[0]


def new_counters() -> Counters:
    return defaultdict(float)


def count_request(counters: Counters, kind: str, status: int, seconds: float) -> None:
    counters["requests", kind, str(status)] += 1
    counters["request_seconds", kind] += seconds
    if seconds > QUICK:
        count_slow_request(counters, kind, seconds)


def count_slow_request(counters: Counters, kind: str, seconds: float) -> None:
    """For one that took longer than QUICK. The rest of `requests` make up the first bucket."""
    counters[
        "slow_requests", kind, str(REQUEST_BUCKETS[bisect_left(REQUEST_BUCKETS, seconds)])
    ] += 1


def count_latency(counters: Counters, index: str, seconds: float) -> None:
    bound = next(bound for bound in LATENCY_BUCKETS if seconds <= bound)
    counters["upstream_latency", index, str(bound)] += 1
    counters["upstream_seconds", index] += seconds

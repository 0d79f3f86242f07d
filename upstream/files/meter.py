"""Counting a cached index's downloads, whether or not they are then kept."""

from collections.abc import Iterator
from contextlib import contextmanager

from wheelgate.core.counters import Counters
from wheelgate.core.errors import UpstreamError
from wheelgate.upstream.health import Health


class Meter:
    """Reports transfers to the counters and to the upstream's health."""

    def __init__(self, index: str, counters: Counters, health: Health) -> None:
        self._index = index
        self._counters = counters
        self._health = health

    def began(self) -> None:
        self._counters["cache_misses", "file"] += 1

    def received(self, size: int) -> None:
        self._counters["upstream_bytes", self._index] += size

    def succeeded(self) -> None:
        self._health.succeeded("files")

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        try:
            yield
        except UpstreamError as error:
            self._health.failed("files", str(error))
            raise

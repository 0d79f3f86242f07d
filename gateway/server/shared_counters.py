"""Adding up the counters of a server's workers."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from wheelgate.core.counters import Counters, Series, new_counters


class SharedCounters:
    """The sum of the workers' counters, from a file for each. A dead one's stays, so none falls."""

    def __init__(self, counters: Counters, folder: Path | None) -> None:
        self._counters = counters
        self._folder = folder

    async def publish(self) -> None:
        self._write()

    def total(self) -> Counters:
        if self._folder is None:
            return self._counters
        self._write()
        total = new_counters()
        for file in self._folder.glob("*.json"):
            for series, value in msgspec.json.decode(
                file.read_bytes(), type=list[tuple[Series, float]]
            ):
                total[series] += value
        return total

    def _write(self) -> None:
        if self._folder is not None:
            draft = self._folder / str(os.getpid())
            with suppress(OSError):  # On a full disk the last copy stands.
                draft.write_bytes(msgspec.json.encode(list(self._counters.items())))
                draft.replace(draft.with_suffix(".json"))

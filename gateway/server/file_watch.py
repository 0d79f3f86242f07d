"""Noticing that files have changed, with no signal."""

import time
from collections.abc import Iterable
from pathlib import Path

from wheelgate.config.named_files import Stamp, stamp

INTERVAL = 0.5
STILL_FOR = 2.0
"""Half of a file can be valid, and a certificate needs its key, so writing has to have stopped."""


class FileWatch:
    """Make it before reading the files, or a change can fall between."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._read = self._seen = {file: stamp(file) for file in files}
        self._seen_at = 0.0

    def has_settled(self) -> bool:
        """True once for each change, when all the files have been still for a while."""
        now: dict[Path, Stamp] = {file: stamp(file) for file in self._seen}
        if now != self._seen:
            self._seen, self._seen_at = now, time.monotonic()
        if now == self._read or time.monotonic() < self._seen_at + STILL_FOR:
            return False
        self._read = now
        return True

    def mark_read(self) -> None:
        self._read = self._seen = {file: stamp(file) for file in self._seen}

    def is_as_read(self) -> bool:
        return all(stamp(file) == was for file, was in self._read.items())

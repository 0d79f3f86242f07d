"""Verification of blobs against their hashes, once for each state that a file is seen in."""

import asyncio
import errno
import hashlib
import os
import time
from collections.abc import Hashable
from contextlib import suppress

from cachetools import LRUCache, TTLCache

from wheelgate.core.errors import Damaged
from wheelgate.core.model import OnDisk
from wheelgate.core.single_flight import SingleFlight
from wheelgate.core.units import MIB
from wheelgate.store.alerts import Alerts
from wheelgate.store.blobs.temp_files import disk_errors, in_thread_if_large

CHECKED_FIRST = 32 * MIB
"""A file up to this size is checked before it is used, and a larger one while it is."""
STEP = 8 * MIB
CLOCK_TICK = 0.02
"""A file can be written twice within this time, and keep the timestamps of the first."""


class VerificationCache:
    """The results of this process's checks. Each holds for one version of its blob."""

    def __init__(self, alerts: Alerts, where: str) -> None:
        self._alerts = alerts
        self._where = where
        self._sound: LRUCache[str, Hashable] = LRUCache(50_000)
        # For a while only, since the fault may have been in the reading.
        self._damaged: TTLCache[str, Hashable] = TTLCache(10_000, 300)

    def get(self, sha256: str, version: Hashable) -> bool | None:
        if self._sound.get(sha256) == version:
            return True
        return False if self._damaged.get(sha256) == version else None

    def note(self, sha256: str, version: Hashable, is_sound: bool) -> None:
        if is_sound:
            self._damaged.pop(sha256, None)
            self._sound[sha256] = version
            return
        if self.get(sha256, version) is not False:
            self._alerts.damaged_blob(sha256, self._where)
        self._sound.pop(sha256, None)
        self._damaged[sha256] = version


class DiskVerifier:
    """Hashes blobs on disk, and caches the result until the file changes."""

    def __init__(self, verdicts: VerificationCache, uses_ctime: bool) -> None:
        self._verdicts = verdicts
        self._uses_ctime = uses_ctime
        self._checks: SingleFlight[bool] = SingleFlight()

    def _version(self, status: os.stat_result) -> Hashable:
        changed = status.st_ctime_ns if self._uses_ctime else 0
        return status.st_ino, status.st_size, status.st_mtime_ns, changed

    def verdict(self, sha256: str, status: os.stat_result) -> bool | None:
        return self._verdicts.get(sha256, self._version(status))

    def note(self, sha256: str, status: os.stat_result, is_sound: bool) -> None:
        changed = status.st_ctime if self._uses_ctime else status.st_mtime
        if not is_sound or abs(time.time() - changed) > CLOCK_TICK:
            self._verdicts.note(sha256, self._version(status), is_sound)

    def check(self, sha256: str, descriptor: int, status: os.stat_result) -> asyncio.Task[bool]:
        """Shared by all who ask. It has a descriptor of its own, so it may outlive them."""
        key = sha256, self._version(status)
        return self._checks.start(key, lambda: self._hash(sha256, os.dup(descriptor), status))

    async def _hash(self, sha256: str, descriptor: int, status: os.stat_result) -> bool:
        digest, is_unchanged = hashlib.sha256(), False

        def take(start: int) -> None:
            for offset in range(start, min(start + STEP, status.st_size), MIB):
                digest.update(os.pread(descriptor, min(MIB, status.st_size - offset), offset))

        with disk_errors():
            try:
                # In steps, so that large files do not keep every thread.
                for start in range(0, status.st_size, STEP):
                    await in_thread_if_large(status.st_size, take, start)
                is_unchanged = os.fstat(descriptor).st_mtime_ns == status.st_mtime_ns
            except OSError as error:
                if error.errno != errno.EIO:  # A bad sector is damage like any other.
                    raise
            finally:
                os.close(descriptor)
        is_sound = is_unchanged and digest.hexdigest() == sha256
        self.note(sha256, status, is_sound)
        return is_sound


class StoredBlob(OnDisk, frozen=True, kw_only=True):
    """A blob on this machine's disk. Whoever reads it confirms it before using the last byte."""

    blob: str
    verifier: DiskVerifier

    def begin_check(self, descriptor: int) -> asyncio.Task[bool] | None:
        """None, for one fstat, if the open file is known to be sound. Raises Damaged."""
        status = os.fstat(descriptor)
        if status.st_size != self.size:
            self.verifier.note(self.blob, status, False)
        verdict = self.verifier.verdict(self.blob, status)
        if verdict is False:
            raise Damaged(self.blob)
        return None if verdict else self.verifier.check(self.blob, descriptor, status)

    async def confirm(self, descriptor: int) -> None:
        """Raises Damaged unless the open file is sound."""
        if (check := self.begin_check(descriptor)) and not await asyncio.shield(check):
            raise Damaged(self.blob)

    def mark_damaged(self) -> None:
        """Mark it damaged where its timestamps did not change. New ones make every process look."""
        with suppress(OSError):
            if self.verifier.verdict(self.blob, self.path.stat()) is not False:
                with suppress(OSError):
                    os.utime(self.path)
                self.verifier.note(self.blob, self.path.stat(), False)

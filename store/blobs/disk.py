"""The interface of a blob store, and the one on a local disk."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from wheelgate.core.errors import Damaged
from wheelgate.core.model import Content
from wheelgate.store.alerts import Alerts
from wheelgate.store.blobs.temp_files import disk_errors
from wheelgate.store.blobs.verification import (
    CHECKED_FIRST,
    DiskVerifier,
    StoredBlob,
    VerificationCache,
)


class Blobs(Protocol):
    """A store of files by their SHA-256.

    The plain methods block, so they run in a thread. Failures are StorageError.
    """

    async def open(self, sha256: str, size: int) -> Content | None:
        """None when it is missing or damaged. A large one may prove Damaged only as it is read."""

    async def find(self, sha256: str, size: int) -> Content | None:
        """The blob itself, unchecked, never a local copy. None if missing or of another size."""

    def put(self, sources: Mapping[str, Path]) -> None:
        """Files by hash, durable on return. Each stays where it is, and must not change again."""

    def ensure(self, sha256: str, source: Path) -> None:
        """Put it unless it is there."""

    def has(self, sha256: str) -> bool: ...

    def remove(self, digests: Iterable[str]) -> None: ...

    def every(self) -> Iterator[str]: ...

    async def signed_url(self, sha256: str) -> str | None:
        """Where a client can fetch it without us for a while, if there is such a place."""


def write_behind(descriptor: int) -> None:
    """Have the disk start on what was written, so that a later sync has little to wait for."""
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def sync_path(*paths: Path | str) -> None:
    """Flush files or folders to disk. Several are written out together, not one after another."""
    for step in (write_behind, os.fsync) if len(paths) > 1 else (os.fsync,):
        for path in paths:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                step(descriptor)
            finally:
                os.close(descriptor)


class DiskBlobs:
    """A blob store in a directory, sharded by the first two digits of the hash."""

    def __init__(self, folder: Path, alerts: Alerts | None = None, uses_ctime: bool = True) -> None:
        self._folder = folder
        self._verifier = DiskVerifier(
            VerificationCache(alerts or Alerts(), f"in {folder}"), uses_ctime
        )
        folder.mkdir(parents=True, exist_ok=True)

    def _shard(self, sha256: str) -> str:
        return f"{self._folder}/{sha256[:2]}"

    def _name(self, sha256: str) -> str:
        """As text: making a Path costs more than the system call that it is for."""
        return f"{self._shard(sha256)}/{sha256[2:]}"

    def path(self, sha256: str) -> Path:
        return Path(self._name(sha256))

    async def open(self, sha256: str, size: int) -> StoredBlob | None:
        stored = StoredBlob(self.path(sha256), size, blob=sha256, verifier=self._verifier)
        with disk_errors(), suppress(FileNotFoundError, Damaged):
            status = stored.path.stat()
            verdict = self._verifier.verdict(sha256, status)
            if verdict is None and status.st_size != size:
                self._verifier.note(sha256, status, False)
            if verdict is False or status.st_size != size:
                return None
            if verdict is None and size <= CHECKED_FIRST:
                with stored.path.open("rb", buffering=0) as file:
                    await stored.confirm(file.fileno())
                stored.path.stat()  # It may have been evicted meanwhile.
            return stored
        return None

    async def find(self, sha256: str, size: int) -> StoredBlob | None:
        path = self.path(sha256)
        with disk_errors(), suppress(FileNotFoundError):
            if path.stat().st_size == size:
                return StoredBlob(path, size, blob=sha256, verifier=self._verifier)
        return None

    def ensure(self, sha256: str, source: Path) -> None:
        if not self.has(sha256):
            self.put({sha256: source})

    def put(self, sources: Mapping[str, Path]) -> None:
        folders = set(map(self._shard, sources))
        with disk_errors():
            if missing := [folder for folder in folders if not os.access(folder, os.F_OK)]:
                for folder in missing:
                    Path(folder).mkdir(parents=True, exist_ok=True)
                sync_path(self._folder)
            sync_path(*sources.values())
            for sha256, source in sources.items():
                try:
                    os.link(source, self._name(sha256))
                except OSError as error:
                    if error.errno not in (errno.EEXIST, errno.EXDEV, errno.EPERM, errno.ENOTSUP):
                        raise
                    self._replace(source, self.path(sha256))
            for folder in folders:
                sync_path(folder)

    @staticmethod
    def _replace(source: Path, target: Path) -> None:
        """Link over a blob that may have been damaged, or copy across file systems."""
        copy = target.with_name(f".{secrets.token_hex(8)}")
        try:
            try:
                os.link(source, copy)
            except OSError:
                shutil.copyfile(source, copy)
                sync_path(copy)
            copy.replace(target)
        finally:
            copy.unlink(missing_ok=True)

    def require_linkable(self, source: Path) -> None:
        """Raises OSError if `put` would have to copy this file."""
        trial = self._folder / f".{secrets.token_hex(8)}"
        os.link(source, trial)
        trial.unlink()

    def has(self, sha256: str) -> bool:
        return os.access(self._name(sha256), os.F_OK)

    def remove(self, digests: Iterable[str]) -> None:
        with disk_errors():
            for sha256 in digests:
                self.path(sha256).unlink(missing_ok=True)

    def every(self) -> Iterator[str]:
        return (path.parent.name + path.name for path in self._folder.glob(f"??/{'?' * 62}"))

    async def signed_url(self, sha256: str) -> str | None:
        return None

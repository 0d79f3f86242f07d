"""Files by the SHA-256 of their bytes."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from protocol.model import Content, OnDisk
from store.scratch import disk_errors


class Blobs(Protocol):
    """The plain methods block, so they run in a thread. Failures are StorageError."""

    async def open(self, sha256: str, size: int) -> Content | None:
        """None when it is missing or has another size."""

    def put(self, source: Path, sha256: str) -> None:
        """Durable on return. `source` stays where it is, and must not change afterwards."""

    def has(self, sha256: str) -> bool: ...

    def remove(self, digests: Iterable[str]) -> None: ...

    def every(self) -> Iterator[str]: ...

    async def signed_url(self, sha256: str) -> str | None:
        """Where a client can fetch it without us for a while, if there is such a place."""


def sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class DiskBlobs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def path(self, sha256: str) -> Path:
        return self._folder / f"{sha256[:2]}/{sha256[2:]}"

    async def open(self, sha256: str, size: int) -> OnDisk | None:
        path = self.path(sha256)
        with disk_errors(), suppress(FileNotFoundError):
            if path.stat().st_size == size:
                return OnDisk(path, size, sha256)
        return None

    def put(self, source: Path, sha256: str) -> None:
        target = self.path(sha256)
        with disk_errors():
            if not target.parent.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                sync_path(self._folder)
            sync_path(source)
            try:
                os.link(source, target)
            except OSError as error:
                if error.errno not in (errno.EEXIST, errno.EXDEV, errno.EPERM, errno.ENOTSUP):
                    raise
                self._replace(source, target)
            sync_path(target.parent)

    @staticmethod
    def _replace(source: Path, target: Path) -> None:
        """Copy across file systems, or over a blob that may have been damaged."""
        copy = target.with_name(f".{secrets.token_hex(8)}")
        try:
            shutil.copyfile(source, copy)
            sync_path(copy)
            copy.replace(target)
        finally:
            copy.unlink(missing_ok=True)

    def has(self, sha256: str) -> bool:
        return self.path(sha256).exists()

    def remove(self, digests: Iterable[str]) -> None:
        with disk_errors():
            for sha256 in digests:
                self.path(sha256).unlink(missing_ok=True)

    def every(self) -> Iterator[str]:
        return (path.parent.name + path.name for path in self._folder.glob(f"??/{'?' * 62}"))

    async def signed_url(self, sha256: str) -> str | None:
        return None

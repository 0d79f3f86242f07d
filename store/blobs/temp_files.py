"""Temporary files, for bytes on their way into the blob store."""

import asyncio
import errno
import fcntl
import hashlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from wheelgate.core.errors import DiskFull, StorageError, Vanished
from wheelgate.store.db.locks import try_lock

T = TypeVar("T")
INLINE_BYTES = 128 * 1024
"""Hashing or writing less than this costs less than handing it to a thread."""
FOLDER_SUFFIX = ".d"
"""Added to a temporary file's name, it names a folder that lasts as long as the file."""


@contextmanager
def disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise DiskFull("The disk is full") from error
        kind = Vanished if error.errno == errno.ENOENT else StorageError
        raise kind(f"The disk failed: {error.strerror}") from error


async def in_thread_if_large(size: int, work: Callable[..., T], *arguments: object) -> T:
    """Do blocking work on `size` bytes."""
    return await asyncio.to_thread(work, *arguments) if size > INLINE_BYTES else work(*arguments)


class Digests:
    """Running hashes: SHA-256, and whichever others have to be checked."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._hashes = {name: _new_hash(name) for name in {"sha256", *names}}
        self.size = 0

    def update(self, chunk: bytes) -> None:
        for running in self._hashes.values():
            running.update(chunk)
        self.size += len(chunk)

    def __contains__(self, name: str) -> bool:
        return name in self._hashes

    def __getitem__(self, name: str) -> str:
        return str(self._hashes[name].hexdigest())


def _new_hash(name: str) -> Any:
    if name == "blake2_256":
        return hashlib.blake2b(digest_size=32)
    return hashlib.new(name, usedforsecurity=False)


class TempFile:
    """An append-only temporary file. Its writer holds a lock on it, to show it is in use."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with disk_errors():
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        self.file = os.fdopen(descriptor, "r+b", buffering=0)

    def try_lock(self) -> bool:
        return try_lock(self.file.fileno())

    def unlock(self) -> None:
        fcntl.flock(self.file.fileno(), fcntl.LOCK_UN)

    @property
    def size(self) -> int:
        return os.fstat(self.file.fileno()).st_size

    @property
    def modified(self) -> int:
        return os.fstat(self.file.fileno()).st_mtime_ns

    @property
    def is_discarded(self) -> bool:
        try:
            return not os.path.samestat(self.path.stat(), os.fstat(self.file.fileno()))
        except FileNotFoundError:
            return True

    def append(self, chunk: bytes) -> None:
        remaining = memoryview(chunk)
        with disk_errors():
            while remaining:
                remaining = remaining[self.file.write(remaining) :]

    async def write(self, chunk: bytes) -> None:
        await in_thread_if_large(len(chunk), self.append, chunk)

    def read(self, start: int, size: int) -> bytes:
        return os.pread(self.file.fileno(), size, start)

    def digest_into(self, digests: Digests, stop: int) -> None:
        while chunk := self.read(digests.size, min(1 << 20, stop - digests.size)):
            digests.update(chunk)

    def discard(self) -> None:
        """Remove the name. Whoever has the file open can still read it."""
        if not self.is_discarded:
            self.path.unlink(missing_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.discard()
        self.file.close()


class TempDir:
    """The directory of temporary files, and the disk space that is kept free beside them."""

    def __init__(self, folder: Path, reserve: int) -> None:
        self.folder = folder
        self._reserve = reserve
        folder.mkdir(exist_ok=True)

    def new(self) -> TempFile:
        while True:
            temp_file = TempFile(self.folder / secrets.token_hex(16))
            if temp_file.try_lock() and not temp_file.is_discarded:
                return temp_file
            temp_file.file.close()  # Another process swept it before it was locked.

    def shared(self, key: str) -> TempFile:
        """The same file for every process that asks with this key. It is not locked yet."""
        return TempFile(self.folder / hashlib.sha256(key.encode()).hexdigest())

    def shortfall(self, size: int) -> int:
        """How many bytes must be freed before `size` more fit beside the reserve."""
        return max(0, size + self._reserve - shutil.disk_usage(self.folder).free)

    def sweep(self) -> None:
        """Remove what dead processes left."""
        for path in self.folder.iterdir():
            with suppress(FileNotFoundError, IsADirectoryError), path.open("rb") as left:
                if try_lock(left.fileno()):
                    shutil.rmtree(path.with_suffix(FOLDER_SUFFIX), ignore_errors=True)
                    path.unlink()

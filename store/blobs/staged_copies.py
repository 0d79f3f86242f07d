"""Temporary copies of many files, which hold one descriptor between them."""

import asyncio
import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from wheelgate.core.errors import Invalid
from wheelgate.store.blobs.copying import CHUNK, Write, copy_and_hash
from wheelgate.store.blobs.temp_files import FOLDER_SUFFIX, Digests, TempDir, disk_errors

T = TypeVar("T")


def _reading(call: Callable[..., T], *arguments: object) -> T:
    try:
        return call(*arguments)
    except OSError as error:
        raise Invalid(f"it cannot be read: {error.strerror}") from error


def _write(descriptor: int, chunk: bytes) -> None:
    while chunk:
        chunk = chunk[os.write(descriptor, chunk) :]


def _copy(read: Callable[[int], bytes], write: Write, size: int) -> tuple[Digests, bytes | None]:
    digests = Digests()
    if size < CHUNK:
        digests.update(body := read(size + 1))
        write(body)
        if len(body) == size:
            return digests, body
    return copy_and_hash(read, write, digests), None


class Copy(NamedTuple):
    """A temporary copy of a file."""

    path: Path
    digests: Digests
    modified: float
    """When its source was."""
    body: bytes | None
    """The content of a small one."""


class StagedCopies:
    """A folder of copies. It belongs to a temporary file, and is swept with that file."""

    def __init__(self, temp_dir: TempDir) -> None:
        self._owner = temp_dir.new()
        self._folder = self._owner.path.with_suffix(FOLDER_SUFFIX)
        self._count = 0
        with disk_errors():
            self._folder.mkdir()

    def add(self, source: str) -> Copy:
        """Blocks. Raises Invalid if the source cannot be read."""
        self._count += 1
        path = f"{self._folder}/{self._count}"
        # Bare descriptors: a file object makes as many system calls again as a small copy needs.
        descriptor = _reading(os.open, source, os.O_RDONLY)
        try:
            status, read = os.fstat(descriptor), partial(_reading, os.read, descriptor)
            with disk_errors():
                target = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
                try:
                    digests, body = _copy(read, partial(_write, target), status.st_size)
                finally:
                    os.close(target)
        finally:
            os.close(descriptor)
        return Copy(Path(path), digests, status.st_mtime, body)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with self._owner:
            await asyncio.to_thread(shutil.rmtree, self._folder, ignore_errors=True)

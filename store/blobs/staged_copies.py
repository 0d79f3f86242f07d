"""Temporary copies of many files, which hold one descriptor between them."""

import asyncio
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Self

from wheelgate.core.errors import Invalid
from wheelgate.store.blobs.copying import CHUNK, copy_and_hash
from wheelgate.store.blobs.temp_files import FOLDER_SUFFIX, Digests, TempDir, disk_errors


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Invalid(f"it cannot be read: {error.strerror}") from error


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
        path = self._folder / str(self._count)
        with _reading():
            file = open(source, "rb", buffering=0)  # noqa: PTH123, SIM115

        def read(size: int) -> bytes:
            with _reading():
                return file.read(size)

        with file, disk_errors(), open(path, "xb", 8192, opener=_private) as copy:
            status, digests, body = os.fstat(file.fileno()), Digests(), None
            if status.st_size < CHUNK:
                digests.update(body := read(status.st_size + 1))
                copy.write(body)
            if body is None or len(body) != status.st_size:
                copy_and_hash(read, copy.write, digests)
                body = None
            return Copy(path, digests, status.st_mtime, body)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with self._owner:
            await asyncio.to_thread(shutil.rmtree, self._folder, ignore_errors=True)

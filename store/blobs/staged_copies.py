"""Temporary copies of many files, which hold one descriptor between them."""

import asyncio
import os
import shutil
from pathlib import Path
from typing import Self

from wheelgate.core.errors import Invalid
from wheelgate.store.blobs.copying import copy_and_hash
from wheelgate.store.blobs.temp_files import FOLDER_SUFFIX, Digests, TempDir, disk_errors


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class StagedCopies:
    """A folder of copies. It belongs to a temporary file, and is swept with that file."""

    def __init__(self, temp_dir: TempDir) -> None:
        self._owner = temp_dir.new()
        self._folder = self._owner.path.with_suffix(FOLDER_SUFFIX)
        self._count = 0
        with disk_errors():
            self._folder.mkdir()

    def add(self, source: str) -> tuple[Path, Digests, float]:
        """The copy, its hashes, and when the source was modified. Blocks."""
        self._count += 1
        path = self._folder / str(self._count)
        try:
            file = open(source, "rb", buffering=0)  # noqa: PTH123, SIM115
        except OSError as error:
            raise Invalid(f"it cannot be read: {error.strerror}") from error

        def read(size: int) -> bytes:
            try:
                return file.read(size)
            except OSError as error:
                raise Invalid(f"it cannot be read: {error.strerror}") from error

        with file, disk_errors(), open(path, "xb", 8192, opener=_private) as copy:
            return (
                path,
                copy_and_hash(read, copy.write, Digests()),
                os.fstat(file.fileno()).st_mtime,
            )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with self._owner:
            await asyncio.to_thread(shutil.rmtree, self._folder, ignore_errors=True)

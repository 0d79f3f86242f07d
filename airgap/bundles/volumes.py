"""One stream of bytes, kept as a single file or as numbered parts."""

import os
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path
from typing import BinaryIO

from wheelgate.core.errors import Conflict, Invalid
from wheelgate.core.units import MIB
from wheelgate.store.blobs.copying import file_errors
from wheelgate.store.blobs.disk import sync_path, write_behind

MAX_PARTS = 999
WRITE_BEHIND = 32 * MIB


def _part(whole: Path, number: int) -> Path:
    return whole.with_name(f"{whole.name}.{number:03}")


def _unfinished(path: Path) -> Path:
    return path.with_name(f".{path.name}.unfinished")


def start_writeback(file: BinaryIO, written: int) -> None:
    """Keep the disk busy as a large file grows, so that the last sync has little to wait for."""
    if file.tell() % WRITE_BEHIND < written:
        write_behind(file.fileno())


class Writer:
    """Writes a file or its parts. Nothing appears under its final name before `finish`."""

    def __init__(self, whole: Path, size: int, part_size: int | None) -> None:
        self._part_size = part_size or size
        parts = -(-size // self._part_size)
        if parts > MAX_PARTS:
            raise Invalid(f"That would be {parts} parts, and at most {MAX_PARTS} are allowed")
        self.paths = [_part(whole, n + 1) for n in range(parts)] if part_size else [whole]
        for path in (whole, _part(whole, 1), *self.paths):
            if path.exists():
                raise Conflict(f"{path} exists; choose another name")
        self._file: BinaryIO | None = None
        self.position = 0

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            number, offset = divmod(self.position, self._part_size)
            with file_errors("write", self.paths[number]):
                if self._file is None or offset == 0:
                    self._end_part()
                    self._file = _unfinished(self.paths[number]).open("wb")
                written = self._file.write(rest[: self._part_size - offset])
                start_writeback(self._file, written)
            self.position, rest = self.position + written, rest[written:]

    def finish(self) -> None:
        with file_errors("write", self.paths[-1]):
            self._end_part()
            for path in reversed(self.paths):
                _unfinished(path).replace(path)
            sync_path(self.paths[0].parent)

    def close(self) -> None:
        with suppress(OSError):
            if self._file:
                self._file.close()
        for path in self.paths:
            with suppress(OSError):
                _unfinished(path).unlink()

    def _end_part(self) -> None:
        if self._file:
            self._file.flush()
            os.fsync(self._file.fileno())
            self._file.close()


class Reader:
    """Reads a file or its parts, given the first part or the name that they share."""

    def __init__(self, path: Path) -> None:
        whole = path.with_suffix("") if path.suffix == ".001" else path
        self.paths = [path]
        if whole != path or not path.exists():
            numbered = (_part(whole, number) for number in count(1))
            self.paths = list(takewhile(Path.exists, numbered)) or [path]
        self.next_part = _part(whole, len(self.paths) + 1) if self.paths != [whole] else None
        with file_errors("read", path):
            self.size = sum(each.stat().st_size for each in self.paths)
            self._file = self.paths[0].open("rb")
        self._number = self.position = 0

    def read(self, size: int) -> bytes:
        """Short only at the end."""
        with file_errors("read", self.paths[self._number]):
            data = self._file.read(size)
            while len(data) < size and self._number + 1 < len(self.paths):
                self._file.close()
                self._number += 1
                self._file = self.paths[self._number].open("rb")
                data += self._file.read(size - len(data))
        self.position += len(data)
        return data

    def close(self) -> None:
        self._file.close()

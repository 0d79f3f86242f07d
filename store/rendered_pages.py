"""Rendered pages on this node's disk, behind the response cache. Any can be dropped at any time."""

import hashlib
import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from isal.isal_zlib import crc32
from msgspec import Struct

from wheelgate.store.blobs.temp_files import TempDir

_LENGTH = 4


class Label(Struct, frozen=True):
    """What is stored after a page's bytes."""

    version: str
    """Identifies all that the page was made from; empty if nothing can."""
    expires: float | None
    headers: dict[str, str]
    body_size: int
    checksum: int


class PageFile(NamedTuple):
    """Where a page's bytes are. Another worker may have replaced them, so they are checked."""

    path: str
    size: int
    checksum: int

    def read(self) -> bytes | None:
        try:
            descriptor = os.open(self.path, os.O_RDONLY)
            try:
                data = os.read(descriptor, self.size)
            finally:
                os.close(descriptor)
        except OSError:
            return None
        return data if crc32(data) == self.checksum else None


class RenderedPages:
    """One file for each key, within a cap on their total size. Every method blocks."""

    def __init__(self, folder: Path, cap: int, temp_dir: TempDir) -> None:
        self._folder = folder
        self._cap = cap
        self._temp_dir = temp_dir
        self._added = 0
        self._is_measured = False

    def path(self, key: object) -> str:
        name = hashlib.sha256(repr(key).encode()).hexdigest()
        return f"{self._folder}/{name[:1]}/{name[1:32]}"

    def size(self, key: object) -> int:
        """0 if there is no such file."""
        with suppress(OSError):
            return os.stat(self.path(key)).st_size  # noqa: PTH116 (a Path costs more than the call)
        return 0

    def load(self, key: object) -> tuple[bytes, Label, PageFile] | None:
        path = self.path(key)
        with suppress(OSError, ValueError):
            data = Path(path).read_bytes()
            end = len(data) - _LENGTH - int.from_bytes(data[-_LENGTH:])
            label = msgspec.json.decode(data[end:-_LENGTH], type=Label)
            if crc32(wire := data[:end]) == label.checksum:
                return wire, label, PageFile(path, end, label.checksum)
        return None

    def save(self, pages: list[tuple[object, bytes, Label]]) -> list[PageFile | None]:
        """None for one that there is no room for."""
        size = sum(len(wire) for _, wire, _ in pages)
        if size > self._cap // 4 or self._temp_dir.shortfall(size):
            return [None] * len(pages)
        self._added += size
        # Measuring is slow, so each trim leaves room for a good many additions.
        if self._added > self._cap // 4 or not self._is_measured:
            self._trim(self._cap - self._cap // 4)
            self._added, self._is_measured = size, True
        return [self._write(Path(self.path(key)), wire, label) for key, wire, label in pages]

    def _write(self, path: Path, wire: bytes, label: Label) -> PageFile | None:
        draft, tail = path.with_name(secrets.token_hex(8)), msgspec.json.encode(label)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.writelines((wire, tail, len(tail).to_bytes(_LENGTH)))
            draft.replace(path)
        except OSError:
            with suppress(OSError):
                draft.unlink()
            return None
        return PageFile(str(path), len(wire), label.checksum)

    def _trim(self, room: int) -> None:
        """Drops those that were written longest ago."""
        found = []
        for path in self._folder.glob("*/*"):
            with suppress(OSError):
                status = path.stat()
                found.append((status.st_mtime, status.st_size, str(path)))
        for _, size, name in sorted(found, reverse=True):
            if (room := room - size) < 0:
                with suppress(OSError):
                    Path(name).unlink()

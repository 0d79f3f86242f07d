"""Reading a wheel's metadata from as few of its bytes as will do."""

import os
import zipfile
from collections.abc import Generator
from contextlib import ExitStack
from typing import IO, cast

from wheelgate.core.errors import Invalid
from wheelgate.core.units import KIB
from wheelgate.formats.archives import MAX_METADATA, metadata_entry, open_zip, read_zipped

_LOCAL_HEADER = KIB
"""Room for a member's header, whose exact length the zip's directory does not give."""
_MOST_COMPRESSED = MAX_METADATA + 64 * KIB


class _Absent(Exception):
    """A read of bytes that have not been fetched."""

    def __init__(self, span: range) -> None:
        self.span = span


class PartialFile:
    """A seekable file of which only some parts are at hand."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._parts: list[tuple[int, bytes]] = []
        self._position = 0

    def add(self, start: int, data: bytes) -> None:
        self._parts = sorted([*self._parts, (start, data)])

    def lacks(self, start: int, stop: int) -> range:
        """The shortest span that would complete this one."""
        stop = min(stop, self.size)
        for first, data in self._parts:
            if first <= start < first + len(data):
                start = first + len(data)
        for first, data in reversed(self._parts):
            if first < stop <= first + len(data):
                stop = first
        return range(start, stop)

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = (0, self._position, self.size)[whence] + offset
        if position < 0:
            raise OSError("it points before its own start")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        stop = self.size if size < 0 else min(self._position + size, self.size)
        if span := self.lacks(self._position, stop):
            raise _Absent(span)
        pieces = []
        for first, data in self._parts:
            if first <= self._position < stop:
                pieces.append(data[self._position - first : stop - first])
                self._position += len(pieces[-1])
        return b"".join(pieces)


def metadata_steps(file: PartialFile, filename: str) -> Generator[range | bytes, None, None]:
    """Yield each span that must be added to `file`, and at last the metadata.

    Raises Invalid past a limit, and one of `archives.DAMAGE` for what is not a readable zip.
    """
    with ExitStack() as stack:
        zipped: zipfile.ZipFile | None = None
        while zipped is None:
            try:
                zipped = stack.enter_context(open_zip(cast(IO[bytes], file), filename))
            except _Absent as absent:
                yield absent.span
        entry = metadata_entry(zipped, filename)
        if entry.file_size > MAX_METADATA or entry.compress_size > _MOST_COMPRESSED:
            raise Invalid(f"The metadata in {filename} is larger than {MAX_METADATA}")
        start = file.seek(entry.header_offset)
        if span := file.lacks(start, start + _LOCAL_HEADER + entry.compress_size):
            yield span
        while True:
            try:
                yield read_zipped(zipped, entry, filename, MAX_METADATA)
                return
            except _Absent as absent:
                yield absent.span

"""Reading files out of wheels and sdists, within limits."""

import bz2
import lzma
import re
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import IO, Any, NamedTuple, TypeVar, cast

from wheelgate.core.errors import Invalid
from wheelgate.core.names import fold, stem
from wheelgate.core.units import GIB, MIB, Size

T = TypeVar("T")
MAX_METADATA = Size(16 * MIB)
MAX_MEMBERS = 500_000
MAX_ZIP_DIRECTORY = Size(64 * MIB)
MAX_SCANNED = Size(8 * GIB)
"""How much of a tar archive is inflated."""
MAX_TAR_HEADER = MIB
MAX_INFLATION = 200
"""Past a floor of 64 MiB, how many times its own size a tar archive may inflate."""

DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error),
    *(EOFError, OSError, ValueError, RuntimeError, OverflowError),
)


class Member(NamedTuple):
    """A regular file in an archive. In a tar, it can be read only until the next is taken."""

    name: str
    read: Callable[[int], bytes]
    """Its first so many bytes."""


def read_metadata(archive: IO[bytes], filename: str) -> bytes | None:
    """A wheel's METADATA or an sdist's PKG-INFO. Only an sdist may lack one."""
    try:
        with open_members(archive, filename) as members:
            member = _metadata_member(members, filename)
            data = member.read(MAX_METADATA + 1) if member else None
    except DAMAGE as error:
        raise Invalid(f"{filename} is not a readable archive: {error}") from error
    return data and _within_limit(data, filename)


def wheel_metadata(wheel: zipfile.ZipFile, filename: str) -> bytes:
    """As `read_metadata`, of a wheel that is open already."""
    entry = metadata_entry(wheel, filename)
    return _within_limit(read_zipped(wheel, entry, filename, MAX_METADATA + 1), filename)


def _within_limit(metadata: bytes, filename: str) -> bytes:
    if len(metadata) > MAX_METADATA:
        raise Invalid(f"The metadata in {filename} is larger than {MAX_METADATA}")
    return metadata


def _metadata_member(members: Iterator[Member], filename: str) -> Member | None:
    if not filename.endswith(".whl"):
        paths = ((each, each.name.removeprefix("./").split("/")) for each in members)
        return next((each for each, path in paths if path[1:] == ["PKG-INFO"]), None)
    return _only_metadata(((each.name, each) for each in members), filename)


def metadata_entry(wheel: zipfile.ZipFile, filename: str) -> zipfile.ZipInfo:
    return _only_metadata(((each.filename, each) for each in wheel.infolist()), filename)


def _only_metadata(named: Iterator[tuple[str, T]], filename: str) -> T:
    project = fold(filename.partition("-")[0]) + "-"
    found = [
        each
        for name, each in named
        if name.endswith(".dist-info/METADATA")
        and name.count("/") == 1
        and fold(name).startswith(project)
    ]
    if len(found) != 1:
        raise Invalid(f"{filename} must hold exactly one {stem(filename).split('-')[0]}"
                      f"-*.dist-info/METADATA, and holds {len(found)}")  # fmt: skip
    return found[0]


@contextmanager
def open_members(archive: IO[bytes], filename: str) -> Iterator[Iterator[Member]]:
    """Open an archive, and iterate over its regular files.

    Raises Invalid past a limit, and one of DAMAGE for an archive that cannot be read.
    """
    if filename.lower().endswith((".whl", ".zip", ".egg")):
        with open_zip(archive, filename) as zipped:
            yield (
                Member(entry.filename, partial(read_zipped, zipped, entry, filename))
                for entry in zipped.infolist()
                if not entry.filename.endswith("/")
            )
    else:
        budget = min(MAX_SCANNED, 64 * MIB + archive.seek(0, 2) * MAX_INFLATION)
        from tarfile import TarError  # Late: a cache that is asked only for wheels needs none.

        try:
            with _inflated(archive) as stream:
                yield _tar_members(_TarSource(stream), filename, Size(budget))
        except TarError as error:
            raise ValueError(str(error)) from error


@contextmanager
def open_zip(archive: IO[bytes], filename: str) -> Iterator[zipfile.ZipFile]:
    """Open a zip whose listing is within the limits. Read its members with `read_zipped`."""
    source = _ZipSource(archive, filename)
    with zipfile.ZipFile(cast(IO[bytes], source)) as zipped:
        source.is_listing = False
        yield zipped


class _Source:
    """A file whose reads are checked, since zipfile and tarfile read any size a header claims."""

    def __init__(self, file: IO[bytes]) -> None:
        self.is_listing = True
        """False while a member's content is read, which its caller bounds."""
        self._file = file
        self.seek, self.tell = file.seek, file.tell

    def seekable(self) -> bool:
        return True


class _ZipSource(_Source):
    def __init__(self, file: IO[bytes], filename: str) -> None:
        super().__init__(file)
        self._filename = filename

    def read(self, size: int = -1) -> bytes:
        if not self.is_listing:
            return self._file.read(size)
        if size <= MAX_ZIP_DIRECTORY:
            data = self._file.read(size)
            # Counted by their signature, before zipfile builds an object for each.
            if data.count(b"PK\1\2") <= MAX_MEMBERS:
                return data
        raise Invalid(
            f"{self._filename} has more than {MAX_MEMBERS:,} members, or too large a listing"
        )


def read_zipped(zipped: zipfile.ZipFile, entry: zipfile.ZipInfo, filename: str, size: int) -> bytes:
    """Read the first `size` bytes of a member."""
    # zipfile inflates the other methods with no bound.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Invalid(f"{filename} compresses its metadata with a method other than deflate")
    with zipped.open(entry) as stream:
        return stream.read(size)


class _TarSource(_Source):
    header_bytes = 0
    """How many the current TarFile has read, and so may be keeping."""

    def read(self, size: int) -> bytes:
        if self.is_listing:
            self.header_bytes += size
            if not 0 <= size <= MAX_TAR_HEADER or self.header_bytes > 8 * MAX_TAR_HEADER:
                raise ValueError("it has an oversized header")
        return self._file.read(size)


def _inflated(archive: IO[bytes]) -> AbstractContextManager[Any]:
    """Decompress a tar. tarfile could, but then its reads could not be checked."""
    import gzip  # Late, as tarfile is.

    archive.seek(0)
    magic = archive.read(10)
    archive.seek(0)
    if magic.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=archive, mode="rb")
    if re.match(rb"BZh[1-9]1AY&SY", magic):
        return bz2.BZ2File(archive)
    if magic.startswith((b"\xfd7zXZ", b"\x5d\0\0")):
        return lzma.LZMAFile(archive)
    return nullcontext(archive)


def _tar_members(source: _TarSource, filename: str, budget: Size) -> Iterator[Member]:
    import tarfile

    def read(tarred: tarfile.TarFile, entry: tarfile.TarInfo, size: int) -> bytes:
        source.is_listing = False
        stream = tarred.extractfile(entry)
        data = stream.read(size) if stream else b""
        source.is_listing = True
        return data

    tarred = tarfile.TarFile(fileobj=cast(IO[bytes], source))
    for _ in range(MAX_MEMBERS + 1):
        if (entry := tarred.next()) is None:
            return
        if entry.isreg():
            yield Member(entry.name, partial(read, tarred, entry))
        if entry.offset_data + entry.size > budget:
            raise Invalid(f"{filename} inflates to more than {budget}")
        has_no_content = entry.isdir() or entry.issym() or entry.islnk() or entry.isdev()
        is_plain = entry.isreg() and entry.sparse is None and entry.size >= 0
        if source.header_bytes > MAX_TAR_HEADER and (is_plain or has_no_content):
            # A TarFile keeps every header that it has read, so a new one takes over from here.
            size = entry.size if is_plain else 0
            source.seek(entry.offset_data + size + -size % tarfile.BLOCKSIZE)
            source.header_bytes = 0
            tarred = tarfile.TarFile(fileobj=cast(IO[bytes], source))
    raise Invalid(f"{filename} has more than {MAX_MEMBERS:,} members")

"""Reading core metadata out of wheels and sdists, within limits."""

import lzma
import struct
import tarfile
import zipfile
import zlib
from typing import IO

from config.units import GIB, MIB, Size
from protocol.errors import Invalid
from protocol.names import fold, stem

MAX_METADATA = Size(16 * MIB)
MAX_MEMBERS = 500_000
MAX_ZIP_DIRECTORY = Size(64 * MIB)
MAX_SCANNED = Size(8 * GIB)
"""How much of a tar archive is inflated in search of PKG-INFO."""
MAX_INFLATION = 200
"""Past a floor of 64 MiB, how many times its own size a tar archive may inflate."""

DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, struct.error),
    *(EOFError, OSError, ValueError, RuntimeError, OverflowError),
)


def read_metadata(archive: IO[bytes], filename: str) -> bytes | None:
    """A wheel's METADATA or an sdist's PKG-INFO. Only an sdist may lack one."""
    try:
        if filename.lower().endswith((".whl", ".zip", ".egg")):
            return _from_zip(archive, filename)
        return _from_tar(archive, filename)
    except DAMAGE as error:
        raise Invalid(f"{filename} is not a readable archive: {error}") from error


def _from_zip(archive: IO[bytes], filename: str) -> bytes | None:
    # zipfile builds an object for every member before it can be asked how many there are.
    end = zipfile._EndRecData(archive)  # type: ignore[attr-defined]
    if end and (end[4] > MAX_MEMBERS or end[5] > MAX_ZIP_DIRECTORY):
        raise Invalid(f"{filename} has more than {MAX_MEMBERS:,} members, or too large a listing")
    with zipfile.ZipFile(archive) as zipped:
        name = _metadata_member(zipped.namelist(), filename)
        if name is None:
            return None
        member = zipped.getinfo(name)
        # zipfile inflates the other methods with no bound.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Invalid(f"{filename} compresses its metadata with a method other than deflate")
        with zipped.open(member) as stream:
            return _bounded(stream, filename)


def _metadata_member(names: list[str], filename: str) -> str | None:
    top_level = [name for name in names if name.count("/") == 1]
    if not filename.endswith(".whl"):
        return next((name for name in top_level if name.endswith("/PKG-INFO")), None)
    project = fold(filename.partition("-")[0]) + "-"
    found = [
        name
        for name in top_level
        if name.endswith(".dist-info/METADATA") and fold(name).startswith(project)
    ]
    if len(found) != 1:
        raise Invalid(f"{filename} must hold exactly one {stem(filename).split('-')[0]}"
                      f"-*.dist-info/METADATA, and holds {len(found)}")  # fmt: skip
    return found[0]


class BoundedHeader(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        # tarfile reads an extended header into memory whole, whatever size it claims.
        if self.size > MIB and not self.isreg():
            raise tarfile.TarError("it has an oversized header")
        return super()._proc_member(archive)  # type: ignore[misc,no-any-return]


def _from_tar(archive: IO[bytes], filename: str) -> bytes | None:
    budget = min(MAX_SCANNED, 64 * MIB + archive.seek(0, 2) * MAX_INFLATION)
    archive.seek(0)
    with tarfile.open(fileobj=archive, tarinfo=BoundedHeader) as tarred:
        for _ in range(MAX_MEMBERS):
            member = tarred.next()
            if member is None:
                return None
            tarred.members.clear()  # type: ignore[attr-defined]
            path = member.name.removeprefix("./").split("/")
            if path[1:] == ["PKG-INFO"] and member.isreg() and (held := tarred.extractfile(member)):
                return _bounded(held, filename)
            if member.offset_data + member.size > budget:
                raise Invalid(f"{filename} inflates to more than {Size(budget)} before PKG-INFO")
    raise Invalid(f"{filename} has more than {MAX_MEMBERS:,} members")


def _bounded(stream: IO[bytes], filename: str) -> bytes:
    data = stream.read(MAX_METADATA + 1)
    if len(data) > MAX_METADATA:
        raise Invalid(f"The metadata in {filename} is larger than {MAX_METADATA}")
    return data

"""The bundle format: its manifest and its tar layout. docs/air-gap.md describes both."""

import hashlib
import tarfile
from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct, field

from wheelgate.core.errors import Invalid
from wheelgate.core.names import NormalizedName
from wheelgate.core.units import MIB, Size

FORMAT = 1
MANIFEST, SIGNATURE = "manifest.json", "manifest.sig"
SIGNATURE_SIZE = 64
MAX_MANIFEST = Size(256 * MIB)
BLOCK = tarfile.BLOCKSIZE
END = bytes(2 * BLOCK)
_MTIME = 946_684_800

Sha256 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Text = Annotated[str, Meta(pattern=r"\A[^\x00]*\Z")]
Folder = Literal["pages", "metadata", "blobs"]
Key = tuple[str, str, NormalizedName, str]


class _Entry(Struct, frozen=True, tag_field="kind", omit_defaults=True):
    index: Text
    project: NormalizedName

    @property
    def identity(self) -> Key:
        """A key that stays the same when the entry's state changes."""
        return type(self).__name__, self.index, self.project, getattr(self, "filename", "")


class PageEntry(_Entry, frozen=True, tag="page"):
    """A manifest entry for an upstream's page of a project."""

    sha256: Sha256
    serial: Count | None = None
    gone: bool = False


class CachedEntry(_Entry, frozen=True, tag="cached"):
    """A manifest entry for a cached file."""

    filename: Text
    key: Text
    sha256: Sha256
    size: Count
    provenance_sha256: Sha256 | None = None
    """Of a member in `metadata`, which comes along whenever the entry changes."""


class HostedEntry(_Entry, frozen=True, tag="hosted"):
    """A manifest entry for a hosted file and its state."""

    filename: Text
    sha256: Sha256
    size: Count
    upload_time: Text | None = None
    requires_python: Text | None = None
    metadata_sha256: Sha256 | None = None
    yanked: Text | None = None
    state: Literal["listed", "deleted", "purged"] = "listed"
    provenance_sha256: Sha256 | None = None


class NameEntry(_Entry, frozen=True, tag="name"):
    """A manifest entry for a project name that a hosted index owns."""

    summary: Text | None = None
    """None for a name that the index has released."""


class OverrideEntry(_Entry, frozen=True, tag="override"):
    """A manifest entry for a file that one index hides or yanks."""

    filename: Text
    hidden: bool = False
    yanked: Text | None = None


Entry = PageEntry | CachedEntry | HostedEntry | NameEntry | OverrideEntry


class Member(NamedTuple):
    """A file in the bundle's tar, named by its hash."""

    folder: Folder
    sha256: Sha256
    size: Count

    @property
    def name(self) -> str:
        return f"{self.folder}/{self.sha256}"


class Manifest(Struct, kw_only=True):
    """A bundle's signed list of members and entries."""

    format: int = FORMAT
    source: Sha256
    """Names the gateway that exported it."""
    sequence: Count
    """Rises with each export from that gateway: the time, in microseconds."""
    since: Sha256 | None = None
    """The id of the bundle that must have been imported first."""
    members: list[Member] = field(default_factory=list)
    changed: list[Entry] = field(default_factory=list)
    unchanged: list[Entry] = field(default_factory=list)
    """What earlier bundles carried, so that the next export needs only this manifest."""


class _Versioned(Struct):
    format: int


def required_members(entry: Entry) -> Iterator[tuple[Folder, str]]:
    """The content that has to be on the far side for this entry to be served."""
    if isinstance(entry, PageEntry):
        yield "pages", entry.sha256
    elif isinstance(entry, CachedEntry):
        yield "blobs", entry.sha256
    elif isinstance(entry, HostedEntry) and entry.state == "listed":
        yield "blobs", entry.sha256
        if entry.metadata_sha256:
            yield "metadata", entry.metadata_sha256


def bundle_id(manifest: bytes) -> str:
    return hashlib.sha256(manifest).hexdigest()


def encode_manifest(manifest: Manifest) -> bytes:
    data = msgspec.json.encode(manifest)
    if len(data) > MAX_MANIFEST:
        raise Invalid(f"The manifest would be larger than {MAX_MANIFEST}; export fewer indexes")
    return data


def decode_manifest(data: bytes) -> Manifest:
    try:
        if (version := msgspec.json.decode(data, type=_Versioned).format) != FORMAT:
            raise Invalid(f"The bundle is in format {version}; this wheelgate knows only {FORMAT}")
        return msgspec.json.decode(data, type=Manifest)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"The bundle's manifest cannot be read: {error}") from error


def header(name: str, size: int) -> bytes:
    """A member's tar header. The manifest decides it, so a reader compares and never parses it."""
    info = tarfile.TarInfo(name)
    info.size, info.mtime = size, _MTIME
    return info.tobuf(tarfile.GNU_FORMAT)


def padding(size: int) -> bytes:
    return bytes(-size % BLOCK)


def manifest_size(block: bytes) -> int | None:
    """The manifest's size, from a bundle's first block; None if it is not a bundle."""
    try:
        size = tarfile.TarInfo.frombuf(block, "utf-8", "replace").size
    except tarfile.HeaderError:
        return None
    return size if 0 <= size <= MAX_MANIFEST and block == header(MANIFEST, size) else None


def tar_size(manifest_bytes: int, members: list[Member]) -> int:
    sizes = [manifest_bytes, SIGNATURE_SIZE, *(member.size for member in members)]
    return sum(BLOCK + size + -size % BLOCK for size in sizes) + len(END)

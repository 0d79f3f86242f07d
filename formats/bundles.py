"""The bundle format: its manifest and its tar layout. docs/bundles.md describes both."""

import hashlib
import tarfile
from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct, field

from wheelgate.core.errors import Invalid
from wheelgate.core.names import ROOT, VALID_NAME, NormalizedName, fold
from wheelgate.core.times import normalise_time
from wheelgate.core.units import MIB, Size
from wheelgate.formats.osv import EVENT_KINDS, SEVERITIES, Advisory

FORMAT = 2
COUNTERSIGNATURES = "countersignatures"
MANIFEST, SIGNATURE = "manifest.json", "manifest.sig"
SIGNATURE_SIZE, KEY_SIZE = 64, 32
_SLOT = KEY_SIZE + SIGNATURE_SIZE
MAX_MANIFEST = Size(256 * MIB)
BLOCK = tarfile.BLOCKSIZE
END = bytes(2 * BLOCK)
MAX_COUNTERSIGNATURES = BLOCK // _SLOT
_MTIME = 946_684_800
_LATEST = 253_402_300_799 * 10**6
"""The last second of the year 9999, in microseconds."""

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


class WithdrawalEntry(_Entry, frozen=True, tag="withdrawal"):
    """A manifest entry for a file that was exported, and must not be served."""

    filename: Text
    reason: Annotated[str, Meta(pattern=r"\A[^\x00]+\Z")] | None = None
    """None for a withdrawal that has ended."""
    sha256: Sha256 | None = None


class AbsenceEntry(_Entry, frozen=True, tag="absence"):
    """A manifest entry for a name that a private upstream lacks, so that later layers answer."""

    is_absent: bool = False
    """False once it has the name."""


class AdvisoryEntry(_Entry, frozen=True, tag="advisories"):
    """A manifest entry for the advisories about any version of a project."""

    advisories: list[Advisory] | None = None
    """None when the exporter no longer has a source that covers it."""

    def __post_init__(self) -> None:
        for each in self.advisories or ():
            if each.project != self.project or each.severity not in SEVERITIES:
                raise ValueError("an advisory has another project, or an unknown severity")
            if any(kind not in EVENT_KINDS for events in each.ranges for kind, _ in events):
                raise ValueError("an advisory's range has an unknown event")


class BlockEntry(Struct, frozen=True, tag_field="kind", tag="block", omit_defaults=True):
    """A manifest entry for a block, which is about every index."""

    index: ClassVar[str] = ""
    project: ClassVar[NormalizedName] = ROOT
    rule: Text
    hosted: bool = False
    reason: Text | None = None
    """None for a block that has ended."""

    @property
    def identity(self) -> Key:
        return "BlockEntry", "hosted" * self.hosted, ROOT, self.rule


RuleEntry = WithdrawalEntry | AbsenceEntry | AdvisoryEntry | BlockEntry
Entry = PageEntry | CachedEntry | HostedEntry | NameEntry | OverrideEntry | RuleEntry


class FileNote(Struct, frozen=True, omit_defaults=True):
    """What the exporter tells the approver about a file. An import does not use it."""

    index: Text
    project: NormalizedName
    filename: Text
    license: Text | None = None
    is_spdx: bool = False
    inputs: tuple[Text, ...] = ()
    """The lock and requirements files that asked for it."""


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
    sequence: Annotated[int, Meta(ge=0, le=_LATEST)]
    """Rises with each export from that gateway: the time, in microseconds."""
    since: Sha256 | None = None
    """The id of the bundle that must have been imported first."""
    members: list[Member] = field(default_factory=list)
    changed: list[Entry] = field(default_factory=list)
    unchanged: list[Entry] = field(default_factory=list)
    """What earlier bundles carried, so that the next export needs only this manifest."""
    notes: list[FileNote] = field(default_factory=list)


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
        if (version := msgspec.json.decode(data, type=_Versioned).format) not in (1, FORMAT):
            raise Invalid(f"The bundle is in format {version}; this wheelgate knows 1 and {FORMAT}")
        manifest = msgspec.json.decode(data, type=Manifest)
        _check(manifest)
        return manifest
    except (ValueError, RecursionError) as error:
        raise Invalid(f"The bundle's manifest cannot be read: {error}") from error


def _check(manifest: Manifest) -> None:
    """Refuse what would let an import do other than a list of the changes says."""
    entries = manifest.changed + manifest.unchanged
    if len({entry.identity for entry in entries}) < len(entries):
        raise ValueError("it has two entries for one thing")
    for name in {entry.project for entry in entries if not isinstance(entry, BlockEntry)}:
        if not VALID_NAME.fullmatch(name) or name != fold(name):
            raise ValueError(f"{name[:200]!r} is not a normalised project name")
    for entry in entries:
        if isinstance(entry, CachedEntry | HostedEntry):
            _check_file(entry)
    if manifest.unchanged and not manifest.since:
        raise ValueError("it restates entries, but follows no bundle")
    needed = {need for entry in manifest.changed for need in required_members(entry)}
    if any(m.folder != "metadata" and m[:2] not in needed for m in manifest.members):
        raise ValueError("it holds content that none of its changes names")


def _check_file(entry: CachedEntry | HostedEntry) -> None:
    """What no upload or page would let in. A static export makes a path of the name."""
    name = entry.filename
    if name[:1] in ("", ".") or "/" in name or "\\" in name or not name.isprintable():
        raise ValueError(f"{name[:200]!r} is not a filename")
    when = entry.upload_time if isinstance(entry, HostedEntry) else None
    if when and not normalise_time(when):
        raise ValueError(f"the upload time of {name[:200]} is not a time")


def encode_countersignatures(signatures: list[tuple[bytes, bytes]]) -> bytes:
    """Public keys with their signatures, in one block that can be rewritten in place."""
    if len(signatures) > MAX_COUNTERSIGNATURES:
        raise Invalid(f"A bundle holds at most {MAX_COUNTERSIGNATURES} countersignatures")
    return b"".join(key + signature for key, signature in signatures).ljust(BLOCK, b"\0")


def decode_countersignatures(block: bytes) -> list[tuple[bytes, bytes]]:
    slots = (block[n * _SLOT : (n + 1) * _SLOT] for n in range(MAX_COUNTERSIGNATURES))
    found = [(slot[:KEY_SIZE], slot[KEY_SIZE:]) for slot in slots if any(slot[KEY_SIZE:])]
    if encode_countersignatures(found) != block or not all(any(key) for key, _ in found):
        raise Invalid("The bundle's countersignatures are damaged or altered")
    return found


def header(name: str, size: int) -> bytes:
    """A member's tar header. The manifest decides it, so a reader compares and never parses it."""
    info = tarfile.TarInfo(name)
    info.size, info.mtime = size, _MTIME
    return info.tobuf(tarfile.GNU_FORMAT)


def padding(size: int) -> bytes:
    return bytes(-size % BLOCK)


def manifest_size(block: bytes) -> int | None:
    """The manifest's size, from its header; None if the block is anything else."""
    try:
        size = tarfile.TarInfo.frombuf(block, "utf-8", "replace").size
    except tarfile.HeaderError:
        return None
    return size if 0 <= size <= MAX_MANIFEST and block == header(MANIFEST, size) else None


def tar_size(manifest_bytes: int, manifest: Manifest) -> int:
    sizes = [manifest_bytes, SIGNATURE_SIZE, *(member.size for member in manifest.members)]
    if manifest.format > 1:
        sizes.append(BLOCK)
    return sum(BLOCK + size + -size % BLOCK for size in sizes) + len(END)

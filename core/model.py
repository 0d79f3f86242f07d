"""Projects, files and pages, and the interface that every kind of index implements."""

import math
from collections.abc import AsyncGenerator, Callable, Iterable
from enum import IntEnum
from pathlib import Path
from typing import Protocol

from msgspec import Struct, field
from msgspec.structs import replace

from wheelgate.core.invalidation import Dependencies
from wheelgate.core.names import NameSet, NormalizedName

HASH_LENGTHS = {"sha256": 64, "sha512": 128, "sha384": 96, "sha224": 56, "sha1": 40, "md5": 32}
"""The hashes that we can check, in order of preference, and their lengths in hex digits."""

ANY_KEY = "-"
NO_FILE = "-"
"""A query narrowed to this gets the decision about a project, and decodes none of its files."""
LOCAL_DOMAIN = "local"
METADATA = ".metadata"
"""Added to a file's name or URL, it names that file's core metadata."""
PYPI_FOLDER = "[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}"
"""The pattern of the folders that PyPI keeps a file in."""
QUARANTINED = "quarantined"
UPLOADED = "uploaded"
FILES_TOGETHER = 32
"""How many of a project's files a follower may ask for in one request."""


def best_hash(hashes: dict[str, str]) -> str | None:
    return next((name for name in HASH_LENGTHS if name in hashes), None)


class File(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """One distribution. Pages are stored with the fields in this order: only append to it."""

    filename: str
    layer: str
    """The hosted or cached index that holds it."""
    url: str
    """Where the upstream has it; empty for a hosted file."""
    hashes: dict[str, str]
    size: int | None = None
    upload_time: str | None = None
    requires_python: str | None = None
    metadata: dict[str, str] | None = None
    """Hashes of its core metadata (PEP 658): empty if offered without any, None if not offered."""
    yanked: bool | str = False
    provenance: str | None = None
    """Where the upstream has its attestations (PEP 740); UPLOADED for a hosted file with some."""
    first_seen: int = 0
    """Stands in for an upload time that the upstream does not give."""
    removed_at: int = 0
    """When the upstream stopped listing it."""
    learned_sha256: str | None = None
    """Computed here. It is listed, but never changes the key."""
    quarantined: bool = False
    """Its project was quarantined, and the upstream has not listed it as sound since."""
    corrected: bool = False
    """Its size or metadata hash comes from its verified bytes, against what the upstream says."""

    @property
    def key(self) -> str:
        """The part of its URL that ties the URL to these bytes."""
        name = "sha256" if "sha256" in self.hashes else best_hash(self.hashes)
        return self.hashes[name][:16] if name else ANY_KEY

    @property
    def sha256(self) -> str | None:
        return self.hashes.get("sha256", self.learned_sha256)

    @property
    def content_id(self) -> str:
        """Changes when the bytes do. With no hash, a replaced file is first seen anew."""
        name = best_hash(self.hashes)
        return self.hashes[name] if name else str(self.first_seen)

    def is_same(self, other: "File") -> bool:
        """Whether nothing says that the two are different bytes."""
        return self.filename == other.filename and (
            self.has_key(other.key) or other.has_key(self.key)
        )

    def has_key(self, key: str) -> bool:
        # Any hash will do: an upstream may add a better one after a lock file was written.
        digests = (*self.hashes.values(), self.learned_sha256 or "")
        return key == ANY_KEY or any(digest[:16] == key for digest in digests)


class Page(Struct, frozen=True):
    """A project's page in the Simple API: its files, versions and status."""

    name: NormalizedName
    files: list[File]
    versions: list[str] | None = None
    """As the upstream lists them; None when they follow from the files."""
    status: str | None = None
    """PEP 792."""
    status_reason: str | None = None
    serial: int | None = None


class PublicPage(Page, frozen=True):
    """A page as it is served by a gateway that knows its own address."""

    files_url: str = ""
    """The absolute URL of the folder of its files."""


class Exclusion(Struct, frozen=True):
    """A file that exists but is left off the page."""

    file: File
    rule: str
    until: float | None = None
    """When the file will be listed, if nothing else changes."""
    untimed: str = ""
    """For a `rule` that quotes its time: the same without it."""
    also: tuple["Exclusion", ...] = ()
    """By the other rules that apply, none of which lasts longer."""

    @property
    def rules(self) -> list[str]:
        return [self.rule, *(each.untimed or each.rule for each in self.also)]

    def joined(self, *others: "Exclusion") -> "Exclusion":
        """With more exclusions of the same file. The one that lasts longest leads."""
        parts = {p.rule: replace(p, also=()) for e in (self, *others) for p in (e, *e.also)}
        first, *rest = sorted(parts.values(), key=lambda part: -(part.until or math.inf))
        return replace(first, also=tuple(rest))


class LayerScope(IntEnum):
    """Which layers a name may be sent to."""

    HOSTED = 0
    PRIVATE = 1
    PUBLIC = 2


class Query(Struct, frozen=True):
    """A request to an index for one project."""

    project: NormalizedName
    filenames: tuple[str, ...] = ()
    """Narrows the page to these. The decision about each is the same as on the whole page."""
    reach: LayerScope = LayerScope.PUBLIC
    stored_only: bool = False
    """Answer from what is stored, with no call to an upstream."""
    waived: tuple[str, ...] | None = None
    """The rules of the waivers on the index that was asked, which sets this for its layers."""
    inspected: tuple[str, ...] = ()
    """Files of a whole page to judge as if they were being served, whatever that must fetch."""


class Lookup(Struct, frozen=True):
    """An index's answer about one project."""

    dependencies: Dependencies = ()
    page: Page | None = None
    """None moves the search on to the next layer."""
    layers: tuple[str, ...] = ()
    """The hosted and cached indexes that answered."""
    excluded: tuple[Exclusion, ...] = ()
    blocked: str | None = None
    """The rule that refuses the whole project."""
    asked: tuple[str, ...] = ()
    """The cached indexes that the name reached."""
    inputs: tuple[str, ...] | None = None
    """Identifies everything but the settings and the time that the page was made from, so that a
    rendering can be used after a restart. None when a layer cannot say."""
    public_copies: tuple[str, ...] = ()
    """Those of `layers` that are followers, and answered with their copy of a public project."""


class ListQuery(Struct):
    """A request to an index for its list of projects."""

    hosted: tuple[str, ...]
    """Every hosted layer under the index that was asked, so that one snapshot can serve all."""
    reserved: tuple[NameSet, ...] = ()
    """Names that a public layer leaves out."""
    snapshot: "dict[str, ProjectList]" = field(default_factory=dict)
    waived: tuple[Callable[[NormalizedName], bool], Dependencies] | None = None
    """Whether the index that was asked has a waiver for a name, and while that holds."""


class ProjectList(Struct, frozen=True):
    """An index's list of projects."""

    entries: Callable[[], Iterable[tuple[NormalizedName, int | None]]]
    """Names and their serials. Lazy, since PyPI has most of a million."""
    serial: int | None
    dependencies: Dependencies = ()
    owners: "tuple[tuple[LayerScope, ProjectList], ...]" = ()
    """The unfiltered lists of the hosted and private layers."""
    withheld: frozenset[NormalizedName] = frozenset()
    """Names that one of those owns and a rule refuses, which no later layer may supply."""

    def owned(self, scope: "LayerScope") -> "ProjectList":
        return replace(self, owners=((scope, self),))

    def without(self, unwanted: Callable[[NormalizedName], object]) -> "ProjectList":
        def entries() -> Iterable[tuple[NormalizedName, int | None]]:
            return (entry for entry in self.entries() if not unwanted(entry[0]))

        return replace(self, entries=entries)


class Index(Protocol):
    """The interface of every kind of index."""

    name: str
    domain: str | None
    """Whose counter its serials come from; None when its layers' counters differ."""

    async def look_up(self, query: Query) -> Lookup:
        """Raises Unavailable when a layer that had to be asked could not be."""

    async def projects(self, query: ListQuery) -> ProjectList: ...


class OnDisk(Struct, frozen=True):
    """Content that is in a local file."""

    path: Path
    size: int
    blob: str | None = None
    """Its SHA-256, if it comes from the blob store."""


class Streamed(Struct, frozen=True):
    """Content that is read as a stream of chunks."""

    size: int | None
    read: Callable[[int, int | None], AsyncGenerator[bytes, None]]
    """Yields the bytes from a start up to a stop. Raises before the last one if any is wrong."""
    blob: str | None = None


Content = OnDisk | Streamed


class FileSource(Protocol):
    """The bytes behind the files of a hosted or cached index."""

    async def open(self, project: NormalizedName, file: File) -> Content: ...

    async def metadata(self, project: NormalizedName, file: File) -> bytes:
        """The file's core metadata, byte for byte. Raises NotFound when it has none."""

"""Arranging an explanation for the project page. Nothing here decides anything."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from packaging.metadata import RawMetadata

from wheelgate.core.errors import NotFound
from wheelgate.core.model import File, Lookup
from wheelgate.core.names import VALID_NAME, NormalizedName, normalise, same_version, version_order
from wheelgate.formats.json_api import latest
from wheelgate.services.explain import Explanation, FileVerdict
from wheelgate.store.tables.hosted import HostedFile

FILES_PER_PAGE = 100
RELEASES_PER_PAGE = 15
MAX_LISTED = 300
"""Dependencies or links, of which a file can claim any number."""
DELETED = "deleted, and can still be restored"


class Release(NamedTuple):
    """A version and its files."""

    version: str
    files: list[FileVerdict]

    @property
    def listed(self) -> list[FileVerdict]:
        return [file for file in self.files if not file.left_out]

    @property
    def uploaded(self) -> str | None:
        times = (file.upload_time for file in self.listed or self.files)
        return min(filter(None, times), default=None)

    @property
    def state(self) -> str:
        if listed := self.listed:
            return "yanked" if all(file.yanked for file in listed) else ""
        if any(file.left_out == DELETED for file in self.files):
            return "deleted"
        return "cooldown" if all(file.until for file in self.files) else "left out"


class Omission(NamedTuple):
    """The files that one rule leaves out."""

    rule: str
    until: str | None
    files: int
    versions: list[str]


@dataclass(frozen=True)
class ProjectView:
    """Everything that the project page shows of releases and files."""

    releases: list[Release]
    """The highest first."""
    chosen: Release | None
    offered: dict[str, File]
    """The chosen release's files that an installer is offered, by filename."""
    omissions: list[Omission]

    @property
    def place(self) -> int:
        return next((n for n, each in enumerate(self.releases) if each is self.chosen), 0)


def arrange(
    why: Explanation, found: Lookup, deleted: Iterable[HostedFile], asked: str | None
) -> ProjectView:
    by_version: dict[str, list[FileVerdict]] = {}
    for file in (*why.files, *map(_deleted, deleted)):
        by_version.setdefault(file.version, []).append(file)
    versions = sorted(by_version, key=version_order, reverse=True)
    releases = [Release(version, by_version[version]) for version in versions]
    on_page = {file.filename: file for file in found.page.files} if found.page else {}
    offered: dict[str, list[File]] = {}
    for file in why.files:
        if not file.left_out:
            offered.setdefault(file.version, []).append(on_page[file.filename])
    if asked is None:
        asked = latest(offered) if offered else next(iter(versions), None)
    elif asked not in by_version:
        asked = next((version for version in versions if same_version(version, asked)), None)
        if asked is None and releases:
            raise NotFound(f"{why.index} has no such release of {why.project}")
    chosen = next((each for each in releases if each.version == asked), None)
    files = {file.filename: file for file in offered.get(asked or "", ())}
    return ProjectView(releases, chosen, files, _omissions(releases))


def _deleted(row: HostedFile) -> FileVerdict:
    facts = (row.filename, row.version, row.index_name, row.size, row.upload_time)
    return FileVerdict(*facts, yanked=False, held=True, left_out=DELETED, until=None)


def _omissions(releases: list[Release]) -> list[Omission]:
    """Each file has a cooldown of its own, so those are gathered by release."""
    groups: dict[tuple[bool, str], list[FileVerdict]] = {}
    for release in releases:
        for file in release.files:
            if file.left_out:
                key = (True, file.version) if file.until else (False, file.left_out)
                groups.setdefault(key, []).append(file)
    omissions = []
    for files in groups.values():
        last = max(files, key=lambda file: file.until or "")
        versions = list(dict.fromkeys(file.version for file in files))
        omissions.append(Omission(last.left_out or "", last.until, len(files), versions))
    return omissions


def dependencies(metadata: RawMetadata) -> list[tuple[NormalizedName | None, str, str]]:
    """The project that each requirement names, that name as written, and the rest."""
    found: list[tuple[NormalizedName | None, str, str]] = []
    for text in metadata.get("requires_dist", [])[:MAX_LISTED]:
        name = match[0] if (match := VALID_NAME.match(text)) else ""
        found.append((normalise(name) if name else None, name, text[len(name) :]))
    return found


def links(metadata: RawMetadata) -> list[tuple[str, str, bool]]:
    """A label, an address, and whether the address is safe to link to."""
    urls = {"Homepage": metadata.get("home_page", ""), **metadata.get("project_urls", {})}
    return [
        (label, url, url.lower().startswith(("https://", "http://")))
        for label, url in list(urls.items())[:MAX_LISTED]
        if url and url != "UNKNOWN"
    ]

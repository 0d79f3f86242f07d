"""Arranging an explanation for the project page. Nothing here decides anything."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from packaging.metadata import RawMetadata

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
        return "cooldown" if any(file.until for file in self.files) else "left out"


class Omission(NamedTuple):
    """The files that one rule leaves out."""

    rule: str
    until: str | None
    """For a cooldown, when the first of the files is listed."""
    last_until: str | None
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
    """The lasting ones first."""
    is_missing: bool
    """The version that was asked for is not among the releases, so another is `chosen`."""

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
    is_missing = False
    if asked is not None and asked not in by_version:
        asked = next((version for version in versions if same_version(version, asked)), None)
        is_missing = asked is None
    if asked is None:
        asked = latest(offered) if offered else next(iter(versions), None)
    chosen = next((each for each in releases if each.version == asked), None)
    files = {file.filename: file for file in offered.get(asked or "", ())}
    return ProjectView(releases, chosen, files, _omissions(releases), is_missing)


def _deleted(row: HostedFile) -> FileVerdict:
    facts = (row.filename, row.version, row.index_name, row.size, row.upload_time)
    return FileVerdict(
        *facts,
        yanked=False,
        held=True,
        left_out=DELETED,
        until=None,
        rules=[DELETED],
        sha256=row.sha256,
    )


def _omissions(releases: list[Release]) -> list[Omission]:
    """Each file has a cooldown of its own, so those are gathered by release."""
    lasting: dict[str, list[FileVerdict]] = {}
    cooldowns = []
    for release in releases:
        for file in release.files:
            for rule in () if file.until else file.rules:
                lasting.setdefault(rule, []).append(file)
        if waiting := sorted((f for f in release.files if f.until), key=lambda f: f.until or ""):
            first, last = waiting[0], waiting[-1]
            cooldowns.append(
                Omission(first.rules[0], first.until, last.until, len(waiting), [release.version])
            )
    return [
        Omission(rule, None, None, len(files), list(dict.fromkeys(f.version for f in files)))
        for rule, files in lasting.items()
    ] + cooldowns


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

"""The report of what is in use. It is made from the store, with no call to an upstream."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

from msgspec import Struct
from packaging.metadata import RawMetadata
from sqlalchemy import Connection

from wheelgate.auth.principals import Principal
from wheelgate.core.batches import batches
from wheelgate.core.cpu import compute
from wheelgate.core.errors import Invalid, TooLarge, Vanished
from wheelgate.core.model import METADATA
from wheelgate.core.names import printable, version_order
from wheelgate.core.times import iso
from wheelgate.core.units import MIB
from wheelgate.formats.core_metadata import parse_fields
from wheelgate.overlay.registry import Indexes
from wheelgate.services.history.advisories import advisories_of
from wheelgate.services.history.records import DownloadHistory
from wheelgate.services.vulnerabilities import Vulnerability
from wheelgate.store.blobs.content import read_whole
from wheelgate.store.blobs.metadata import metadata_of_content
from wheelgate.store.store import Store
from wheelgate.store.tables import cached_files, download_records
from wheelgate.store.tables.cached_files import CachedFile
from wheelgate.store.tables.download_records import DownloadedFile

DEFAULT_PERIOD = "30d"
MAX_METADATA = 16 * MIB
RELEASES_AT_ONCE = 20
_Release = tuple[str, str]
"""A version and its layer."""
_Source = CachedFile | bytes


class ReportedAdvisory(Struct):
    """An advisory about a release in use."""

    id: str
    aliases: list[str]
    severity: str
    summary: str
    fixed_in: str | None
    """The first later version with the fix."""

    @classmethod
    def of(cls, flaw: Vulnerability) -> "ReportedAdvisory":
        fixed_in = next(iter(flaw.fixed_in), None)
        return cls(flaw.id, flaw.aliases, flaw.severity, flaw.summary, fixed_in)


class ReleaseInUse(Struct):
    """A release that was downloaded."""

    project: str
    version: str
    layer: str
    license: str | None
    is_spdx: bool
    """Whether `license` was declared as an SPDX expression."""
    advisories: list[ReportedAdvisory] | None
    """None when no index that it passed has an advisory source."""
    fixed_in: str | None
    """The version that has the fix of every advisory, if each has one."""
    users: int
    downloads: int
    last: str


class UseReport(Struct):
    """What is in use."""

    index: str | None
    since: str
    releases: list[ReleaseInUse]


async def report(
    store: Store,
    indexes: Indexes,
    history: DownloadHistory,
    principal: Principal,
    index: str | None,
    since: str | None,
) -> UseReport:
    start = history.start(principal, since or DEFAULT_PERIOD)
    index = indexes[index].name if index else None
    releases = []
    for project, files in (await store.db.read(download_records.files, start)).items():
        if not (files := [file for file in files if index in (None, file.through, file.layer)]):
            continue
        advised = await advisories_of(indexes, files)
        rows = await store.db.read(download_records.use, project, start, index)
        by_release: dict[_Release, list[DownloadedFile]] = {row[:2]: [] for row in rows}
        for file in files:
            by_release.get((file.version, file.layer), []).append(file)
        licenses = await _licenses(store, by_release)
        for version, layer, users, count, last in rows:
            own = by_release[version, layer]
            by_id = {each.id: each for file in own for each in advised.get(file, ())}
            advisories = [ReportedAdvisory.of(each) for _, each in sorted(by_id.items())]
            fixes = [each.fixed_in or "" for each in advisories]
            releases.append(
                ReleaseInUse(
                    project,
                    version,
                    layer,
                    *licenses[version, layer],
                    advisories if any(file in advised for file in own) else None,
                    max(fixes, key=version_order) if fixes and all(fixes) else None,
                    users,
                    count,
                    iso(last),
                )
            )
    releases.sort(key=lambda each: (each.project, version_order(each.version), each.layer))
    return UseReport(index, iso(start), releases)


async def _licenses(
    store: Store, releases: dict[_Release, list[DownloadedFile]]
) -> dict[_Release, tuple[str | None, bool]]:
    def read(connection: Connection, batch: Iterable[_Release]) -> dict[_Release, list[_Source]]:
        return {release: list(_sources(connection, releases[release])) for release in batch}

    found = {}
    for batch in batches(releases, RELEASES_AT_ONCE):
        for release, sources in (await store.db.read(read, batch)).items():
            found[release] = await _stored_license(store, sources)
    return found


def _sources(connection: Connection, files: list[DownloadedFile]) -> Iterator[_Source]:
    """Where a release's metadata may be had, the cheapest first."""
    for file in sorted(files, key=lambda file: not file.filename.endswith(".whl")):
        if body := download_records.metadata_if_hosted(connection, file):
            yield body
            return
        names = file.filename + METADATA, file.filename
        rows = cached_files.of_project(connection, file.layer, file.project, *names)
        yield from filter(None, map(rows.get, names))


async def _stored_license(store: Store, sources: list[_Source]) -> tuple[str | None, bool]:
    """No licence when none of a release's files, nor their metadata, is stored any more."""
    for source in sources:
        with suppress(Invalid, TooLarge, Vanished):
            if body := source if isinstance(source, bytes) else await _metadata(store, source):
                return await license_in(body)
    return None, False


async def _metadata(store: Store, row: CachedFile) -> bytes | None:
    if not (content := await store.blobs.open(row.sha256, row.size)):
        return None
    if row.filename.endswith(METADATA):
        return await read_whole(content, MAX_METADATA, row.filename)
    return await metadata_of_content(content, row.filename, store.temp_dir)


async def license_in(metadata: bytes) -> tuple[str | None, bool]:
    return license_of(await compute(len(metadata) / 100, partial(parse_fields, metadata)))


def license_of(fields: RawMetadata) -> tuple[str | None, bool]:
    """The licence in one line, and whether that is an SPDX expression."""
    expression = fields.get("license_expression", "").strip()
    classifiers = (c for c in fields.get("classifiers", ()) if c.startswith("License ::"))
    named = "; ".join(each.rpartition("::")[2].strip() for each in classifiers)
    # The old field often holds the whole text, whose first line is its title.
    text = expression or named or fields.get("license", "").strip().partition("\n")[0][:100]
    return (None if text in ("", "UNKNOWN") else printable(text.strip())), bool(expression)

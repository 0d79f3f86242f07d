"""The report of what is in use. It is made from the store, with no call to an upstream."""

import asyncio
from contextlib import suppress

from msgspec import Struct
from packaging.metadata import RawMetadata

from wheelgate.auth.principals import Principal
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
from wheelgate.store.tables.download_records import DownloadedFile

DEFAULT_PERIOD = "30d"
MAX_METADATA = 16 * MIB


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
        for version, layer, users, count, last in rows:
            own = [file for file in files if (file.version, file.layer) == (version, layer)]
            by_id = {each.id: each for file in own for each in advised.get(file, ())}
            advisories = [ReportedAdvisory.of(each) for _, each in sorted(by_id.items())]
            fixes = [each.fixed_in or "" for each in advisories]
            releases.append(
                ReleaseInUse(
                    project,
                    version,
                    layer,
                    *license_of(await _stored_fields(store, own)),
                    advisories if any(file in advised for file in own) else None,
                    max(fixes, key=version_order) if fixes and all(fixes) else None,
                    users,
                    count,
                    iso(last),
                )
            )
    releases.sort(key=lambda each: (each.project, version_order(each.version), each.layer))
    return UseReport(index, iso(start), releases)


async def _stored_fields(store: Store, files: list[DownloadedFile]) -> RawMetadata:
    """Empty when none of a release's files, nor their metadata, is stored any more."""
    for file in sorted(files, key=lambda file: not file.filename.endswith(".whl")):
        with suppress(Invalid, TooLarge, Vanished):
            if body := await _stored_metadata(store, file):
                return await asyncio.to_thread(parse_fields, body)
    return {}


async def _stored_metadata(store: Store, file: DownloadedFile) -> bytes | None:
    names = file.filename + METADATA, file.filename
    rows = await store.db.read(cached_files.of_project, file.layer, file.project, *names)
    for row in filter(None, map(rows.get, names)):
        if content := await store.blobs.open(row.sha256, row.size):
            if row.filename == file.filename:
                return await metadata_of_content(content, file.filename, store.temp_dir)
            return await read_whole(content, MAX_METADATA, row.filename)
    return await store.db.read(download_records.metadata_if_hosted, file)


def license_of(fields: RawMetadata) -> tuple[str | None, bool]:
    """The licence in one line, and whether that is an SPDX expression."""
    expression = fields.get("license_expression", "").strip()
    classifiers = (c for c in fields.get("classifiers", ()) if c.startswith("License ::"))
    named = "; ".join(each.rpartition("::")[2].strip() for each in classifiers)
    # The old field often holds the whole text, whose first line is its title.
    text = expression or named or fields.get("license", "").strip().partition("\n")[0][:100]
    return (None if text in ("", "UNKNOWN") else printable(text.strip())), bool(expression)

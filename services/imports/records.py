"""Readers of what bandersnatch and devpi recorded about the files that they keep."""

from collections.abc import Iterator
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct, field

from wheelgate.core.errors import Invalid
from wheelgate.core.times import iso, normalise_time
from wheelgate.core.units import GIB, Size
from wheelgate.store.blobs.copying import file_errors

MAX_RECORD = Size(GIB)


class FileRecord(NamedTuple):
    """What another index recorded about one file."""

    upload_time: str | None = None
    yanked: str | None = None
    sha256: str | None = None
    requires_python: str | None = None
    devpi_index: str | None = None
    is_mirrored: bool = False


class _SimpleFile(Struct, rename="kebab"):
    filename: str
    upload_time: str | None = None
    yanked: bool | str | None = None
    hashes: dict[str, str] = {}
    requires_python: str | None = None


class _ApiFile(Struct):
    filename: str
    upload_time_iso_8601: str | None = None
    upload_time: str | None = None
    yanked: bool = False
    yanked_reason: str | None = None
    digests: dict[str, str] = {}
    requires_python: str | None = None


class DevpiEvent(Struct):
    """An entry in devpi's log of one file."""

    what: str = ""
    when: tuple[int, int, int, int, int, int] | None = None


def uploaded_at(log: list[DevpiEvent]) -> str | None:
    moments = (datetime(*e.when, tzinfo=UTC) for e in log if e.when and e.what == "upload")
    return next((iso(moment.timestamp()) for moment in moments), None)


class _DevpiEntry(Struct):
    last_modified: str | None = None
    hash_spec: str | None = None
    hashes: dict[str, str] = {}


class _DevpiFile(Struct):
    relpath: str
    log: list[DevpiEvent] = []
    entrymapping: _DevpiEntry = field(default_factory=_DevpiEntry)

    def recorded(self) -> FileRecord:
        entry = self.entrymapping
        time = uploaded_at(self.log)
        if entry.last_modified and not time:
            time = iso(parsedate_to_datetime(entry.last_modified).timestamp())
        name, _, digest = (entry.hash_spec or "").partition("=")
        return FileRecord(time, sha256=digest if name == "sha256" else entry.hashes.get("sha256"))


class _DevpiConfig(Struct):
    type: str = "stage"


class _DevpiIndex(Struct):
    indexconfig: _DevpiConfig = field(default_factory=_DevpiConfig)
    files: list[_DevpiFile] = []


class _Record(Struct):
    """A page of the Simple API, a project in the JSON API, or devpi's dataindex.json."""

    files: list[_SimpleFile] = []
    releases: dict[str, list[_ApiFile]] = {}
    indexes: dict[str, _DevpiIndex] = {}

    def recorded(self) -> Iterator[tuple[str, FileRecord]]:
        for file in self.files:
            yanked = None if not file.yanked else "" if file.yanked is True else file.yanked
            time = normalise_time(file.upload_time or "")
            yield (
                file.filename,
                FileRecord(time, yanked, file.hashes.get("sha256"), file.requires_python),
            )
        for old in (each for release in self.releases.values() for each in release):
            yanked = old.yanked_reason or "" if old.yanked else None
            time = normalise_time(old.upload_time_iso_8601 or old.upload_time or "")
            yield (
                old.filename,
                FileRecord(time, yanked, old.digests.get("sha256"), old.requires_python),
            )
        for name, index in self.indexes.items():
            is_mirrored = index.indexconfig.type == "mirror"
            for each in index.files:
                yield (
                    each.relpath,
                    each.recorded()._replace(devpi_index=name, is_mirrored=is_mirrored),
                )


def is_record(path: Path) -> bool:
    return path.name in ("dataindex.json", "index.v1_json") or path.parent.name == "json"


def read_record(path: Path) -> dict[str, FileRecord]:
    """By filename, or for devpi by the path below the record's folder."""
    with file_errors("read", path):
        if path.stat().st_size > MAX_RECORD:
            raise Invalid(f"it is larger than {MAX_RECORD}")
        data = path.read_bytes()
    try:
        return dict(msgspec.json.decode(data, type=_Record).recorded())
    except (ValueError, RecursionError, OverflowError) as error:
        raise Invalid(f"its upload times cannot be read: {error}") from error

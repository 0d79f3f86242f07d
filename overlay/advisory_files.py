"""Reading every advisory in a file, a zip or a folder of those."""

import os
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

from wheelgate.core.errors import Unavailable
from wheelgate.core.names import NormalizedName, printable
from wheelgate.core.units import GIB, MIB, Size
from wheelgate.formats.osv import Advisory, UnreadableArray, parse_advisories, with_aliases

MAX_RECORD = Size(256 * MIB)
MAX_INFLATED = Size(4 * GIB)
_YAML = (".yaml", ".yml")


class AdvisorySet(NamedTuple):
    """The advisories that were read from one source."""

    by_project: dict[NormalizedName, list[Advisory]]
    """Of every severity, each joined with its aliases."""
    by_document: dict[str, list[Advisory]]
    skipped: list[str]
    """Where each unreadable record is, and what is wrong with it."""


def _is_record_file(path: PurePath) -> bool:
    """A checkout has YAML of its own, in hidden places such as .github."""
    if path.suffix.lower() in _YAML:
        return not any(part.startswith(".") for part in path.parts)
    return path.suffix.lower() == ".json"


def _files(source: Path) -> list[Path]:
    def fail(error: OSError) -> None:
        raise error

    if not source.is_dir():
        return [source]
    # rglob would pass over a folder that it may not read.
    paths = (Path(at, name) for at, _, names in os.walk(source, onerror=fail) for name in names)
    return sorted(
        path
        for path in paths
        if path.suffix.lower() == ".zip" or _is_record_file(path.relative_to(source))
    )


def fingerprint(source: Path) -> object:
    """A value that differs whenever the source may have changed."""
    try:
        return hash(tuple((p, p.stat().st_mtime_ns, p.stat().st_size) for p in _files(source)))
    except OSError:
        return object()


def _documents(path: Path, name: str) -> Iterator[tuple[str, bytes]]:
    if path.suffix.lower() != ".zip" and not zipfile.is_zipfile(path):
        yield name, path.read_bytes()
        return
    with zipfile.ZipFile(path) as archive:
        members = [m for m in archive.infolist() if _is_record_file(PurePath(m.filename))]
        sizes = [member.file_size for member in members]
        if sum(sizes) > MAX_INFLATED or max(sizes, default=0) > MAX_RECORD:
            raise ValueError(f"it inflates past {MAX_INFLATED}, or {MAX_RECORD} in one file")
        for member in members:
            if not member.filename.startswith("__MACOSX/"):
                yield f"{name}/{member.filename}", archive.read(member)


def _parse(name: str, data: bytes) -> tuple[list[Advisory], list[str]]:
    problems: list[str] = []
    try:
        found = list(parse_advisories(data, name.lower().endswith(_YAML), problems.append))
    except UnreadableArray:
        raise
    except ValueError as error:
        return [], [str(error)]
    return found, problems


def read_source(source: Path, name: str, earlier: AdvisorySet | None) -> AdvisorySet:
    """Read every advisory in a source.

    `name` stands for the source in messages, and its suffix tells YAML from JSON.

    A record that has become unreadable keeps what it said in the `earlier` set.
    """
    loaded, where = AdvisorySet({}, {}, []), name
    before = earlier.by_document if earlier else {}
    readable = 0
    try:
        for path in _files(source):
            where = name if path == source else str(path)
            for document, data in _documents(path, where):
                found, problems = _parse(document, data)
                readable += len(found)
                if problems:
                    loaded.skipped.extend(printable(f"{document}: {p}")[:500] for p in problems)
                    ids = {advisory.id for advisory in found}
                    found += [each for each in before.get(document, ()) if each.id not in ids]
                if found:
                    loaded.by_document.setdefault(document, []).extend(found)
    except (OSError, ValueError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise Unavailable(f"{where}: {error}") from error
    if not readable:
        cause = f" ({loaded.skipped[0]})" if loaded.skipped else ""
        raise Unavailable(f"{name} has no readable OSV record for PyPI{cause}")
    for found in loaded.by_document.values():
        for advisory in found:
            if not advisory.is_withdrawn:
                loaded.by_project.setdefault(advisory.project, []).append(advisory)
    for project, found in loaded.by_project.items():
        loaded.by_project[project] = with_aliases(found)
    return loaded

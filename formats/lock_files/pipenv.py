"""Pipfile.lock."""

from typing import Any

import msgspec
from msgspec import Struct

from wheelgate.core.errors import Invalid
from wheelgate.core.names import normalise
from wheelgate.formats.lock_files.common import (
    LockSelection,
    is_folder,
    not_from_an_index,
)
from wheelgate.formats.requirements import LocalProject, Pin, parse_hashes
from wheelgate.formats.selection import Selection
from wheelgate.formats.targets import Target

_SOURCES = ("git", "hg", "svn", "bzr", "file", "path")
_MARKER_KEYS = (
    *("os_name", "sys_platform", "platform_machine", "platform_system", "python_version"),
    *("python_full_version", "platform_python_implementation", "implementation_name"),
)


class _Meta(Struct, rename="kebab"):
    pipfile_spec: int
    requires: dict[str, str] = {}


class _Package(Struct):
    version: str = ""
    hashes: list[str] = []
    markers: str | None = None
    editable: bool = False


class PipfileLock:
    """A Pipfile.lock file. Its categories count as groups, and `develop` is named `dev`."""

    def __init__(self, text: str) -> None:
        try:
            document = msgspec.json.decode(text, type=dict[str, dict[str, Any]])
            self._meta = msgspec.convert(document.pop("_meta", {}), _Meta)
            self._entries = [
                (category, name, msgspec.convert(entry, _Package), entry)
                for category, entries in document.items()
                for name, entry in entries.items()
            ]
        except (ValueError, RecursionError) as error:
            raise Invalid(f"it is not a valid Pipfile.lock: {error}") from error
        self._categories = {name: "dev" if name == "develop" else name for name in document}
        if self._meta.pipfile_spec != 6:
            raise Invalid(f"it is in version {self._meta.pipfile_spec} of Pipenv's format, not 6")

    def select(self, target: Target, selection: Selection) -> LockSelection:
        locked = LockSelection()
        python = self._meta.requires.get("python_version")
        if python and not target.runs(f"=={python}.*"):
            locked.notes.append(f"it was locked on Python {python}; another may need more")
        wanted = {"default", *selection.groups.among(self._categories.values())}
        for category, name, package, entry in self._entries:
            markers = [package.markers, *(f"{k} {entry[k]}" for k in _MARKER_KEYS if k in entry)]
            if self._categories[category] not in wanted or not all(map(target.meets, markers)):
                continue
            kind = _source(entry)
            if kind is None:
                locked.pins.append(_pin(name, package))
            elif kind in ("file", "path") and is_folder(path := str(entry[kind])):
                locked.folders.append(LocalProject(path, package.editable))
            else:
                locked.unreachable.append(not_from_an_index(name, kind))
        return locked

    def releases(self) -> list[Pin]:
        return [_pin(name, each) for _, name, each, entry in self._entries if not _source(entry)]


def _source(entry: dict[str, Any]) -> str | None:
    return next((kind for kind in _SOURCES if kind in entry), None)


def _pin(name: str, package: _Package) -> Pin:
    if not package.version.startswith("=="):
        raise Invalid(f"{name} has no exact version; run pipenv lock")
    return Pin(normalise(name), package.version.lstrip("="), hashes=parse_hashes(package.hashes))

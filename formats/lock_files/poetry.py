"""poetry.lock."""

from typing import Any

from msgspec import Struct

from wheelgate.core.names import fold, normalise
from wheelgate.formats.lock_files.common import (
    LockedFile,
    LockSelection,
    locked_pin,
    not_from_an_index,
)
from wheelgate.formats.requirements import LocalProject, Pin
from wheelgate.formats.selection import Selection
from wheelgate.formats.targets import Target

_INDEXES = ("legacy", "pypi")


class _PoetryPackage(Struct):
    name: str
    version: str
    files: list[LockedFile] = []
    markers: str | dict[str, str] | None = None
    groups: list[str] | None = None
    develop: bool = False
    source: dict[str, Any] = {}
    dependencies: dict[str, Any] = {}

    @property
    def kind(self) -> str:
        return str(self.source.get("type", "legacy")).lower()

    def is_needed(self, target: Target, selection: Selection) -> bool:
        markers = self.markers
        if not isinstance(markers, dict):
            markers = dict.fromkeys(self.groups or ["main"], markers or "")
        groups = [g for g in self.groups or markers if selection.groups.takes(g) or g == "main"]
        return any(map(target.meets, [selection.narrow(markers.get(g)) for g in groups]))


class _PoetryMetadata(Struct):
    files: dict[str, list[LockedFile]] = {}


class PoetryLock(Struct):
    """A poetry.lock file."""

    metadata: _PoetryMetadata
    package: list[_PoetryPackage] = []

    def select(self, target: Target, selection: Selection) -> LockSelection:
        locked = LockSelection(folders=[LocalProject(".", is_editable=False)])
        old_files = {fold(name): files for name, files in self.metadata.files.items()}
        for package in self.package:
            kind = package.kind
            if not package.is_needed(target, selection):
                continue
            if kind == "directory":
                locked.folders.append(LocalProject(str(package.source.get("url")), package.develop))
            elif kind in _INDEXES:
                files = package.files or old_files.get(fold(package.name), [])
                # Before Poetry 2, a lock did not say where each of its packages is needed.
                is_certain = package.groups is not None or not self._is_conditional(package)
                locked.pins.append(locked_pin(package.name, package.version, files, is_certain))
            else:
                locked.unreachable.append(not_from_an_index(package.name, kind))
        if not selection.is_all and any(package.groups is None for package in self.package):
            locked.notes.append("it is from before Poetry 2, so every extra and group is taken")
        return locked

    def _is_conditional(self, wanted: _PoetryPackage) -> bool:
        return any(
            isinstance(edge, list) or (isinstance(edge, dict) and "markers" in edge)
            for package in self.package
            for name, edge in package.dependencies.items()
            if fold(name) == fold(wanted.name)
        )

    def releases(self) -> list[Pin]:
        return [Pin(normalise(p.name), p.version) for p in self.package if p.kind in _INDEXES]

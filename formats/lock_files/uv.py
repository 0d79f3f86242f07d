"""uv.lock."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from wheelgate.core.errors import Invalid
from wheelgate.core.names import fold
from wheelgate.formats.lock_files.common import (
    LockedFile,
    LockSelection,
    locked_pin,
    not_from_an_index,
    outside_of,
)
from wheelgate.formats.requirements import LocalProject, Pin
from wheelgate.formats.selection import Selection
from wheelgate.formats.targets import Target


class _UvEdge(Struct):
    name: str
    version: str | None = None
    source: dict[str, Any] | None = None
    marker: str | None = None
    extra: list[str] = []
    extras: list[str] = []


class _UvPackage(Struct, rename="kebab"):
    name: str
    source: dict[str, Any]
    version: str = ""
    dependencies: list[_UvEdge] = []
    optional_dependencies: dict[str, list[_UvEdge]] = {}
    dev_dependencies: dict[str, list[_UvEdge]] = {}
    sdist: LockedFile | None = None
    wheels: list[LockedFile] = []


class _UvManifest(Struct, rename="kebab"):
    members: list[str] = []
    requirements: list[_UvEdge] = []
    dependency_groups: dict[str, list[_UvEdge]] = {}


class UvLock(Struct, rename="kebab"):
    """A uv.lock file."""

    version: int
    requires_python: str = ""
    supported_markers: list[str] = []
    manifest: _UvManifest = field(default_factory=_UvManifest)
    package: list[_UvPackage] = []

    def select(self, target: Target, selection: Selection) -> LockSelection:
        if self.version != 1:
            raise Invalid(f"it is in version {self.version} of uv's format, and only 1 is known")
        if outside := outside_of(target, self.requires_python, self.supported_markers):
            return outside
        locked = LockSelection()
        for package in self._reached(target, selection):
            source = package.source
            if "registry" in source:
                locked.pins.append(_pin(package))
            elif path := source.get("editable") or source.get("directory"):
                locked.folders.append(LocalProject(str(path), "editable" in source))
            elif "virtual" not in source:
                locked.unreachable.append(not_from_an_index(package.name, next(iter(source), "")))
        return locked

    def _roots(self, selection: Selection) -> Iterator[_UvEdge]:
        yield from self.manifest.requirements
        for group in selection.groups.among(self.manifest.dependency_groups):
            yield from self.manifest.dependency_groups[group]
        for package in self.package:
            place = package.source.get("editable", package.source.get("virtual"))
            if place == "." or package.name in self.manifest.members:
                extras = selection.extras.among(package.optional_dependencies)
                yield _UvEdge(package.name, source=package.source, extra=extras)
                for group in selection.groups.among(package.dev_dependencies):
                    yield from package.dev_dependencies[group]

    def _reached(self, target: Target, selection: Selection) -> list[_UvPackage]:
        by_name = defaultdict(list)
        for number, package in enumerate(self.package):
            by_name[fold(package.name)].append((number, package))
        seen: set[tuple[int, str]] = set()
        waiting = list(self._roots(selection))
        if not any(self._roots(Selection())):
            waiting = [_UvEdge(package.name) for package in self.package]
        while waiting:
            edge = waiting.pop()
            if fold(edge.name) not in by_name:
                if target.meets(edge.marker):
                    raise Invalid(f"it depends on {edge.name}, but has no entry for it")
                continue
            for number, package in by_name[fold(edge.name)] if target.meets(edge.marker) else ():
                if edge.version not in (None, package.version):
                    continue
                if edge.source not in (None, package.source):
                    continue
                for extra in {"", *edge.extra, *edge.extras}:
                    if (number, extra) not in seen:
                        seen.add((number, extra))
                        optional = package.optional_dependencies.get(extra, [])
                        waiting += optional if extra else package.dependencies
        return [package for number, package in enumerate(self.package) if (number, "") in seen]

    def releases(self) -> list[Pin]:
        return [_pin(package) for package in self.package if "registry" in package.source]


def _pin(package: _UvPackage) -> Pin:
    return locked_pin(package.name, package.version, [*package.wheels, package.sdist])

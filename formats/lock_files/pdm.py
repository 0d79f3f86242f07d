"""pdm.lock."""

from contextlib import suppress

from msgspec import Struct

from wheelgate.core.errors import Invalid
from wheelgate.core.names import fold
from wheelgate.formats.lock_files.common import (
    LockedFile,
    LockSelection,
    is_folder,
    locked_pin,
    not_from_an_index,
)
from wheelgate.formats.requirements import LocalProject, Pin
from wheelgate.formats.selection import Selection
from wheelgate.formats.targets import Platform, Target

_VCS = ("git", "hg", "svn", "bzr")


class _Package(Struct):
    name: str
    version: str = ""
    groups: list[str] | None = None
    marker: str = ""
    files: list[LockedFile] = []
    editable: bool = False
    path: str = ""
    url: str = ""
    git: str = ""
    hg: str = ""
    svn: str = ""
    bzr: str = ""

    @property
    def kind(self) -> str | None:
        """Of its source, unless that is an index."""
        return next((kind for kind in (*_VCS, "url", "path") if getattr(self, kind)), None)


class _LockTarget(Struct):
    requires_python: str = ""
    platform: str = ""

    def covers(self, target: Target) -> bool:
        if self.platform:
            with suppress(Invalid):
                if Platform.parse(self.platform)[:2] != target.platform[:2]:
                    return False
        return target.runs(self.requires_python)


class _Metadata(Struct):
    lock_version: str
    groups: list[str] = []
    targets: list[_LockTarget] = []
    files: dict[str, list[LockedFile]] = {}
    """By name and version, before format 4.3."""


class PdmLock(Struct):
    """A pdm.lock file."""

    metadata: _Metadata
    package: list[_Package] = []
    extras: list[str] = []
    """Those of its groups that are extras, which only pyproject.toml says."""

    def select(self, target: Target, selection: Selection) -> LockSelection:
        metadata = self.metadata
        if metadata.lock_version.partition(".")[0] not in ("3", "4"):
            raise Invalid(f"it is in version {metadata.lock_version} of PDM's format, not 3 or 4")
        if metadata.targets and not any(each.covers(target) for each in metadata.targets):
            covered = (f"{t.requires_python} {t.platform}".strip() for t in metadata.targets)
            return LockSelection(unreachable=[f"the lock is for Python {' or '.join(covered)}"])
        extras = set(map(fold, self.extras))
        wanted = {"default"} | {
            group
            for group in {*metadata.groups, *(g for p in self.package for g in p.groups or ())}
            if (selection.extras if fold(group) in extras else selection.groups).takes(group)
        }
        locked = LockSelection(folders=[LocalProject(".", is_editable=True)])
        for package in self.package:
            if wanted.isdisjoint(package.groups or wanted) or not target.meets(package.marker):
                continue
            if package.kind is None:
                locked.pins.append(self._pin(package))
            elif package.kind == "path" and is_folder(package.path):
                path = package.path.removeprefix("${PROJECT_ROOT}/")
                locked.folders.append(LocalProject(path, package.editable))
            else:
                locked.unreachable.append(not_from_an_index(package.name, package.kind))
        if not selection.is_all and any(package.groups is None for package in self.package):
            locked.notes.append("it lacks inherit_metadata, so every extra and group is taken")
        return locked

    def releases(self) -> list[Pin]:
        return [self._pin(package) for package in self.package if package.kind is None]

    def _pin(self, package: _Package) -> Pin:
        files = package.files or self.metadata.files.get(f"{package.name} {package.version}", [])
        # Without inherit_metadata, a lock does not say where each of its packages is needed.
        return locked_pin(package.name, package.version, files, package.groups is not None)

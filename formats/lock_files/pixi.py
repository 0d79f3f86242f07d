"""pixi.lock, of which only the PyPI packages come from a Python index."""

from msgspec import Struct

from wheelgate.core.errors import Invalid
from wheelgate.formats.conda import left_out
from wheelgate.formats.lock_files.common import (
    LockedFile,
    LockSelection,
    is_folder,
    locked_pin,
    not_from_an_index,
)
from wheelgate.formats.requirements import LocalProject, Pin
from wheelgate.formats.selection import Selection
from wheelgate.formats.targets import Target

_VERSIONS = ("4", "5", "6", "7")
_SUBDIRS = {
    ("linux", "x86_64"): "linux-64",
    ("linux", "i686"): "linux-32",
    ("macos", "x86_64"): "osx-64",
    ("macos", "aarch64"): "osx-arm64",
    ("windows", "x86_64"): "win-64",
    ("windows", "aarch64"): "win-arm64",
    ("windows", "x86"): "win-32",
}
"""conda's names, where they are not the system and the processor."""


class _Package(Struct):
    pypi: str = ""
    conda: str = ""
    kind: str = ""
    """Before version 6, with `url` or `path`."""
    url: str = ""
    path: str = ""
    name: str = ""
    version: str | None = None
    sha256: str | None = None

    @property
    def location(self) -> str:
        return self.pypi or (self.url or self.path if self.kind == "pypi" else "")

    @property
    def is_from_an_index(self) -> bool:
        return self.location.startswith(("https://", "http://"))

    def pin(self) -> Pin:
        file = LockedFile(url=self.location, hash=f"sha256:{self.sha256}" if self.sha256 else "")
        return locked_pin(self.name, self.version or "", [file])


class _Environment(Struct):
    packages: dict[str, list[_Package]] = {}


class _Platform(Struct):
    name: str
    subdir: str = ""


class PixiLock(Struct):
    """A pixi.lock file. Its environments count as groups."""

    version: str
    environments: dict[str, _Environment] = {}
    platforms: list[_Platform] = []
    packages: list[_Package] = []

    def select(self, target: Target, selection: Selection) -> LockSelection:
        if self.version not in _VERSIONS:
            raise Invalid(f"it is in version {self.version} of pixi's format, not 4 to 7")
        system, machine, _ = target.platform
        subdir = _SUBDIRS.get((system, machine), f"{system}-{machine}")
        subdirs = {each.name: each.subdir or each.name for each in self.platforms}
        wanted = {"default", *selection.groups.among(self.environments)}
        locked, is_covered, others = LockSelection(), False, []
        conda: set[str] = set()
        locations: set[str] = set()
        for name, environment in self.environments.items():
            for platform, entries in environment.packages.items():
                if name not in wanted or subdirs.get(platform, platform) != subdir:
                    continue
                versions = dict(_conda_release(each.conda) for each in entries if each.conda)
                python = ".".join(versions.get("python", "").split(".")[:2])
                if python not in ("", f"3.{target.minor}"):
                    others.append(f"its environment {name} is for Python {python}")
                    continue
                is_covered = True
                conda |= versions.keys()
                locations |= {each.pypi for each in entries if each.pypi}
        if not is_covered:
            return LockSelection(unreachable=others or ["the lock does not cover this platform"])
        locked.notes = [*(f"{why}, so {target} leaves it out" for why in others), *left_out(conda)]
        packages = {package.location: package for package in self.packages}
        for location in sorted(locations):
            if (package := packages.get(location)) is None:
                raise Invalid("an environment lists a PyPI package that has no entry")
            if package.is_from_an_index:
                locked.pins.append(package.pin())
            elif is_folder(location):  # Newer locks do not say which are editable.
                locked.folders.append(LocalProject(location, is_editable=True))
            else:
                kind = "git" if location.startswith("git+") else "url"
                locked.unreachable.append(not_from_an_index(package.name, kind))
        return locked

    def releases(self) -> list[Pin]:
        return [package.pin() for package in self.packages if package.is_from_an_index]


def _conda_release(url: str) -> tuple[str, str]:
    """The name and version in `.../name-version-build.conda`."""
    name, _, version = url.rpartition("/")[2].rpartition("-")[0].rpartition("-")
    return name or "a local package", version

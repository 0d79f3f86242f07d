"""uv.lock, poetry.lock and pylock.toml: what each says that a target needs.

Every extra and dependency group is taken, since the far side may ask for any.
"""

import posixpath
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar
from urllib.parse import unquote

import msgspec
from msgspec import Struct, field
from packaging import pylock

from wheelgate.core.errors import Invalid
from wheelgate.core.model import HASH_LENGTHS
from wheelgate.core.names import fold, normalise
from wheelgate.formats.requirements import Hashes, LocalProject, Pin, parse_hashes
from wheelgate.formats.targets import Target

T = TypeVar("T")


class LockSelection(Struct):
    """What a lock file requires for one target."""

    pins: list[Pin] = field(default_factory=list)
    folders: list[LocalProject] = field(default_factory=list)
    """Projects that are built on the spot, and so need their build requirements."""
    unreachable: list[str] = field(default_factory=list)


def parse_toml(text: str, kind: type[T], what: str) -> T:
    try:
        return msgspec.convert(tomllib.loads(text), kind)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"it is not a valid {what}: {error}") from error


class _File(Struct):
    """A distribution, in any of the three formats."""

    name: str = ""
    file: str = ""
    filename: str = ""
    url: str = ""
    path: str = ""
    hash: str = ""
    hashes: dict[str, str] = {}


def _pin(name: str, version: str, files: Iterable[_File | None], is_certain: bool = True) -> Pin:
    listed: dict[str, Hashes] = {}
    for file in filter(None, files):
        location = unquote(file.url.partition("#")[0].partition("?")[0]) or file.path.replace(
            "\\", "/"
        )
        filename = file.name or file.file or file.filename or location.rpartition("/")[2]
        texts = [f"{k}:{v}" for k, v in file.hashes.items() if k.lower() in HASH_LENGTHS]
        if file.hashes and not texts:
            raise Invalid(f"{filename} has no hash of a kind that can be checked")
        listed[filename] = parse_hashes([file.hash] if file.hash else texts)
    return Pin(normalise(name), version, listed or None, is_certain=is_certain)


def _not_from_an_index(name: str, kind: str) -> str:
    return f"{name} comes from a {kind} source, not from an index"


def _outside(target: Target, requires_python: str, markers: list[str]) -> LockSelection | None:
    if not target.runs(requires_python):
        return LockSelection(unreachable=[f"the lock is for Python {requires_python}"])
    if markers and not any(map(target.meets, markers)):
        return LockSelection(unreachable=["the lock does not cover this platform"])
    return None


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
    sdist: _File | None = None
    wheels: list[_File] = []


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

    def select(self, target: Target) -> LockSelection:
        if self.version != 1:
            raise Invalid(f"it is in version {self.version} of uv's format, and only 1 is known")
        if outside := _outside(target, self.requires_python, self.supported_markers):
            return outside
        locked = LockSelection()
        for package in self._reached(target):
            source = package.source
            if "registry" in source:
                files = [*package.wheels, package.sdist]
                locked.pins.append(_pin(package.name, package.version, files))
            elif path := source.get("editable") or source.get("directory"):
                locked.folders.append(LocalProject(str(path), "editable" in source))
            elif "virtual" not in source:
                locked.unreachable.append(_not_from_an_index(package.name, next(iter(source), "")))
        return locked

    def _roots(self) -> Iterator[_UvEdge]:
        for edges in (self.manifest.requirements, *self.manifest.dependency_groups.values()):
            yield from edges
        for package in self.package:
            place = package.source.get("editable", package.source.get("virtual"))
            if place == "." or package.name in self.manifest.members:
                extras = list(package.optional_dependencies)
                yield _UvEdge(package.name, source=package.source, extra=extras)
                for edges in package.dev_dependencies.values():
                    yield from edges

    def _reached(self, target: Target) -> list[_UvPackage]:
        by_name = defaultdict(list)
        for number, package in enumerate(self.package):
            by_name[fold(package.name)].append((number, package))
        seen: set[tuple[int, str]] = set()
        waiting = list(self._roots()) or [_UvEdge(package.name) for package in self.package]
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


class _PoetryPackage(Struct):
    name: str
    version: str
    files: list[_File] = []
    markers: str | dict[str, str] | None = None
    groups: list[str] | None = None
    develop: bool = False
    source: dict[str, Any] = {}
    dependencies: dict[str, Any] = {}

    def is_needed(self, target: Target) -> bool:
        if isinstance(self.markers, dict):
            return any(target.meets(self.markers.get(g)) for g in self.groups or self.markers)
        return target.meets(self.markers)


class _PoetryMetadata(Struct):
    files: dict[str, list[_File]] = {}


class PoetryLock(Struct):
    """A poetry.lock file."""

    metadata: _PoetryMetadata
    package: list[_PoetryPackage] = []

    def select(self, target: Target) -> LockSelection:
        locked = LockSelection(folders=[LocalProject(".", is_editable=False)])
        old_files = {fold(name): files for name, files in self.metadata.files.items()}
        for package in self.package:
            kind = str(package.source.get("type", "legacy")).lower()
            if not package.is_needed(target):
                continue
            if kind == "directory":
                locked.folders.append(LocalProject(str(package.source.get("url")), package.develop))
            elif kind in ("legacy", "pypi"):
                files = package.files or old_files.get(fold(package.name), [])
                # Before Poetry 2, a lock did not say where each of its packages is needed.
                is_certain = package.groups is not None or not self._is_conditional(package)
                locked.pins.append(_pin(package.name, package.version, files, is_certain))
            else:
                locked.unreachable.append(_not_from_an_index(package.name, kind))
        return locked

    def _is_conditional(self, wanted: _PoetryPackage) -> bool:
        return any(
            isinstance(edge, list) or (isinstance(edge, dict) and "markers" in edge)
            for package in self.package
            for name, edge in package.dependencies.items()
            if fold(name) == fold(wanted.name)
        )


class _Distributions(Struct):
    sdist: _File | None = None
    wheels: list[_File] = []


class Pylock:
    """pylock.toml, validated by packaging, except for each package's wheels and sdist.

    packaging refuses a whole lock for one file with an old-style name or no hash. Such files are on
    real indexes, so they are read as those of the other locks are.
    """

    def __init__(self, text: str) -> None:
        document = parse_toml(text, dict[str, Any], "pylock.toml")
        try:
            packages = msgspec.convert(document.get("packages", []), list[dict[str, Any]])
            self._files = msgspec.convert(packages, list[_Distributions])
            rest = {"packages": list(map(_without_files, packages))}
            self._lock = pylock.Pylock.from_dict({"created-by": ""} | document | rest)
        except (ValueError, RecursionError, pylock.PylockValidationError) as error:
            raise Invalid(f"it is not a valid pylock.toml: {error}") from error

    def select(self, target: Target) -> LockSelection:
        lock, locked = self._lock, LockSelection()
        environments = list(map(str, lock.environments or ()))
        if outside := _outside(target, str(lock.requires_python or ""), environments):
            return outside
        for package, files in zip(lock.packages, self._files, strict=True):
            if not target.meets(str(package.marker or "")):
                continue
            if files.wheels or files.sdist:
                version = str(package.version or "")
                locked.pins.append(_pin(package.name, version, [*files.wheels, files.sdist]))
            elif folder := package.directory:
                path = posixpath.join(folder.path, folder.subdirectory or "").rstrip("/")
                locked.folders.append(LocalProject(path, bool(folder.editable)))
            else:
                kind = "git" if package.vcs else "url"
                locked.unreachable.append(_not_from_an_index(package.name, kind))
        return locked


def _without_files(package: dict[str, Any]) -> dict[str, Any]:
    rest = {key: value for key, value in package.items() if key not in ("sdist", "wheels")}
    if package.get("sdist") or package.get("wheels"):
        rest["directory"] = {"path": "."}  # packaging wants every package to have a source.
    if isinstance(name := rest.get("name"), str):
        rest["name"] = fold(name)
    return rest


Lock = UvLock | PoetryLock | Pylock


def is_lock(filename: str) -> bool:
    name = filename.lower()
    if name.endswith(".toml"):
        return "pylock" in name
    return name.endswith(".lock") and ("poetry" in name or not name.startswith("requirements"))


def parse_lock(filename: str, text: str) -> Lock:
    """Parse a lock file of the kind that its name says."""
    name = filename.lower()
    if name.endswith(".toml"):
        return Pylock(text)
    if "poetry" in name:
        return parse_toml(text, PoetryLock, "poetry.lock")
    return parse_toml(text, UvLock, "uv.lock")

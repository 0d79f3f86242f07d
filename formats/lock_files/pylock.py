"""pylock.toml (PEP 751)."""

import posixpath
from typing import Any

import msgspec
from msgspec import Struct
from packaging import pylock

from wheelgate.core.errors import Invalid
from wheelgate.core.names import fold
from wheelgate.formats.lock_files.common import (
    LockedFile,
    LockSelection,
    locked_pin,
    not_from_an_index,
    outside_of,
    parse_toml,
)
from wheelgate.formats.requirements import LocalProject, Pin
from wheelgate.formats.selection import Selection
from wheelgate.formats.targets import Target


class _Distributions(Struct):
    sdist: LockedFile | None = None
    wheels: list[LockedFile] = []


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
        self.requires_python = str(self._lock.requires_python or "")

    def select(self, target: Target, selection: Selection) -> LockSelection:
        lock, locked = self._lock, LockSelection()
        environments = list(map(str, lock.environments or ()))
        if outside := outside_of(target, self.requires_python, environments):
            return outside
        selection.extras.among(lock.extras or ())
        selection.groups.among(lock.dependency_groups or ())
        # A default group that cannot be asked for by name holds the project's own dependencies.
        implied = set(lock.default_groups or ()) - (set(lock.dependency_groups or ()) - {"default"})
        for package, files in zip(lock.packages, self._files, strict=True):
            if not target.meets(selection.narrow(str(package.marker or ""), implied)):
                continue
            if files.wheels or files.sdist:
                version = str(package.version or "")
                locked.pins.append(locked_pin(package.name, version, [*files.wheels, files.sdist]))
            elif folder := package.directory:
                path = posixpath.join(folder.path, folder.subdirectory or "").rstrip("/")
                locked.folders.append(LocalProject(path, bool(folder.editable)))
            else:
                kind = "git" if package.vcs else "url"
                locked.unreachable.append(not_from_an_index(package.name, kind))
        return locked

    def releases(self) -> list[Pin]:
        return [
            locked_pin(package.name, str(package.version or ""), [*files.wheels, files.sdist])
            for package, files in zip(self._lock.packages, self._files, strict=True)
            if files.wheels or files.sdist
        ]


def _without_files(package: dict[str, Any]) -> dict[str, Any]:
    rest = {key: value for key, value in package.items() if key not in ("sdist", "wheels")}
    if package.get("sdist") or package.get("wheels"):
        rest["directory"] = {"path": "."}  # packaging wants every package to have a source.
    if isinstance(name := rest.get("name"), str):
        rest["name"] = fold(name)
    return rest

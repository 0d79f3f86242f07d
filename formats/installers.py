"""What an installer says about itself in its User-Agent, and which wheel it would choose."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache

import msgspec
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from wheelgate.core.model import File
from wheelgate.formats.targets import Platform, Target

MAX_REQUIREMENTS = 500
_UV_INSTALLS = ("pip install", "pip sync", "sync", "add", "remove", "run", "tool", "build", "venv")
_SYSTEMS = {"Linux": "linux", "Darwin": "macos", "Windows": "windows"}
_CPUS = {"amd64": "x86_64", "arm64": "aarch64"}
_USUAL_RELEASES = {"linux": (2, 39), "macos": (15, 0)}
"""Assumed where the installer does not say."""


@lru_cache(maxsize=256)
def machine_of(user_agent: str) -> Target | None:
    """The target that pip or uv describes, as JSON after its name in the User-Agent."""
    try:
        told = msgspec.json.decode(user_agent.partition(" ")[2])
        python = re.match(r"3\.([0-9]{1,2})(?:\.([0-9]{1,3}))?", told["python"])
        name = str((told.get("system") or {}).get("name"))
        system, cpu = _SYSTEMS.get(name, name), str(told.get("cpu"))[:32].lower()
        release = _USUAL_RELEASES.get(system)
        libc = (told.get("distro") or {}).get("libc") or {}
        version = re.match(r"([0-9])\.([0-9]{1,2})", libc.get("version") or "")
        if version and system == "linux":
            system = "musl" if libc.get("lib") == "musl" else system
            release = int(version[1]), int(version[2])
        return python and Target(
            int(python[1]),
            int(python[2] or 0),
            Platform(system, _CPUS.get(cpu, cpu), release),
            str((told.get("implementation") or {}).get("name") or "CPython"),
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


@lru_cache(maxsize=256)
def will_install(user_agent: str) -> bool | None:
    """Whether the client will want the wheels that it resolves. None for a uv too old to say.

    uv names its subcommand. pip never does, and nearly always installs.
    """
    if not user_agent.startswith("uv/"):
        return True
    try:
        command = " ".join(
            msgspec.json.decode(user_agent.partition(" ")[2])["installer"]["subcommand"]
        )
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    return command.startswith(_UV_INSTALLS)


def likely_wheel(files: list[File], target: Target, wanted: SpecifierSet) -> File | None:
    """The best wheel of the newest stable version that has one for this machine."""
    by_version: defaultdict[str, list[File]] = defaultdict(list)
    for file in files:
        if file.filename.endswith(".whl") and not file.yanked:
            by_version[file.filename.partition("-")[2].partition("-")[0]].append(file)
    versions = []
    for text in by_version:
        # Not through parse_version, whose cache would keep a large page's memory from being freed.
        with suppress(ValueError):
            versions.append((Version(text), text))
    for version, text in sorted(versions, reverse=True):
        if not version.is_prerelease and wanted.contains(version):
            fitting = [
                (rank, file.filename, file)
                for file in by_version[text]
                if target.runs(file.requires_python) and (rank := target.rank(file.filename))
            ]
            if fitting:
                return min(fitting, key=lambda fit: fit[:2])[2]
    return None


def needed(requires: list[str], target: Target, extras: Iterable[str]) -> Iterator[Requirement]:
    """Those of a wheel's requirements that apply on this machine."""
    environment = target.environment(target.versions[0])
    asked = [environment | {"extra": extra} for extra in ("", *extras)]
    for text in requires[:MAX_REQUIREMENTS]:
        if len(text) > 1000 or (len(asked) == 1 and "extra ==" in text and " or " not in text):
            continue
        with suppress(ValueError, LookupError, RecursionError):
            requirement = Requirement(text)
            marker = requirement.marker
            if not requirement.url and (not marker or any(map(marker.evaluate, asked))):
                yield requirement

"""What an installer says about itself in its User-Agent, and which wheel it would choose."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import msgspec
from packaging import tags
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from protocol.model import File
from protocol.names import wheel_tags

MAX_REQUIREMENTS = 500
_OLD_MANYLINUX = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}
_SYSTEMS = {"Linux": "linux", "Darwin": "darwin", "Windows": "win32"}


class Machine(NamedTuple):
    python: str
    implementation: str
    system: str
    cpu: str
    libc: str
    """Such as `glibc 36`, by its minor version; empty where it is not known."""


@lru_cache(maxsize=256)
def machine_of(user_agent: str) -> Machine | None:
    """pip and uv follow their name with JSON that describes where they will install."""
    try:
        told = msgspec.json.decode(user_agent.partition(" ")[2])
        python = re.match(r"3\.[0-9]{1,2}(\.[0-9]{1,3})?", told["python"])
        libc = (told.get("distro") or {}).get("libc") or {}
        minor = re.match(r"[0-9]\.([0-9]{1,2})", libc.get("version") or "")
        return python and Machine(
            python[0],
            str((told.get("implementation") or {}).get("name") or "CPython"),
            str((told.get("system") or {}).get("name")),
            str(told.get("cpu"))[:32],
            f"{libc.get('lib')} {minor[1]}" if minor else "",
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _platforms(machine: Machine) -> Iterator[str]:
    cpu = machine.cpu.lower()
    family, _, minor = (machine.libc or "glibc 39").rpartition(" ")
    if machine.system == "Darwin":
        yield from tags.mac_platforms((15, 0), cpu)
    elif machine.system == "Windows":
        yield "win32" if cpu == "x86" else f"win_{cpu.replace('x86_64', 'amd64')}"
    elif family == "musl":
        yield from (f"musllinux_1_{each}_{cpu}" for each in range(int(minor), -1, -1))
    else:
        for each in range(int(minor), 4, -1):
            yield f"manylinux_2_{each}_{cpu}"
            if each in _OLD_MANYLINUX:
                yield f"{_OLD_MANYLINUX[each]}_{cpu}"


@lru_cache(maxsize=16)
def _tag_ranks(machine: Machine) -> dict[str, int]:
    version = (3, int(machine.python.split(".")[1]))
    platforms, interpreter = [*_platforms(machine), "any"], f"cp3{version[1]}"
    native = tags.cpython_tags(version, [interpreter], platforms)
    ordered = [*native] if machine.implementation == "CPython" else []
    ordered += tags.compatible_tags(version, interpreter, platforms)
    return {str(tag): rank for rank, tag in reversed(list(enumerate(ordered)))}


@lru_cache(maxsize=1024)
def _runs_on(requires_python: str | None, python: str) -> bool:
    try:
        return SpecifierSet(requires_python or "").contains(python)
    except InvalidSpecifier:
        return True


def likely_wheel(files: list[File], machine: Machine, wanted: SpecifierSet) -> File | None:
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
    ranks = _tag_ranks(machine)
    for version, text in sorted(versions, reverse=True):
        if not version.is_prerelease and wanted.contains(version):
            fitting = [
                (ranks[tag], file.filename, file)
                for file in by_version[text]
                if _runs_on(file.requires_python, machine.python)
                for tag in wheel_tags(file.filename)
                if tag in ranks
            ]
            if fitting:
                return min(fitting, key=lambda fit: fit[:2])[2]
    return None


def needed(requires: list[str], machine: Machine, extras: Iterable[str]) -> Iterator[Requirement]:
    """Those of a wheel's requirements that apply on this machine."""
    environment = {
        "python_version": ".".join(machine.python.split(".")[:2]),
        "python_full_version": machine.python,
        "platform_python_implementation": machine.implementation,
        "implementation_name": machine.implementation.lower(),
        "platform_system": machine.system,
        "sys_platform": _SYSTEMS.get(machine.system, ""),
        "os_name": "nt" if machine.system == "Windows" else "posix",
        "platform_machine": machine.cpu,
    }
    asked = [environment | {"extra": extra} for extra in ("", *extras)]
    for text in requires[:MAX_REQUIREMENTS]:
        if len(text) > 1000 or (len(asked) == 1 and "extra ==" in text and " or " not in text):
            continue
        with suppress(ValueError, LookupError, RecursionError):
            requirement = Requirement(text)
            marker = requirement.marker
            if not requirement.url and (not marker or any(map(marker.evaluate, asked))):
                yield requirement

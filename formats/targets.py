"""A Python version on a platform: which markers hold there, and which files fit."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from packaging.markers import InvalidMarker, Marker
from packaging.specifiers import SpecifierSet
from packaging.tags import Tag, compatible_tags, cpython_tags, generic_tags, mac_platforms

from wheelgate.core.errors import Invalid
from wheelgate.core.names import file_type, wheel_tags

_PYTHON = re.compile(r"(pypy)?3\.(\d{1,2})(?:\.(\d{1,2}))?(t)?")
_SYSTEMS = {"musl": "musl", "linux": "linux", "macos": "macos|darwin", "windows": "(?<!dar)win"}
_MACHINES = {
    "x86_64": "x86[_-]64|amd64",
    "aarch64": "aarch64|arm64",
    "i686": "i[36]86|x86(?![_-]64)",
    "armv7l": "armv7l?",
    "ppc64le": "ppc64le|powerpc64le",
    "s390x": "s390x",
    "riscv64": "riscv64(?:gc)?",
}
_MACHINES_OF = {"macos": ("x86_64", "aarch64"), "windows": ("x86_64", "aarch64", "i686")}
"""Linux runs on all of them."""
_OTHER_WORDS = (
    r"manylinux|musllinux|linux|musl|macosx?|darwin|windows|win|unknown|gnu|eabihf|apple|pc|msvc"
)
_OLD_MANYLINUX = {"manylinux1": "2_5", "manylinux2010": "2_12", "manylinux2014": "2_17"}
_OLDEST_RELEASES = {"linux": (2, 17), "musl": (1, 1), "macos": (10, 9)}
"""Of glibc, musl and macOS, for a platform that names none."""
_PATCHES = 100
_TRIPLES = {
    "linux": "unknown-linux-gnu",
    "musl": "unknown-linux-musl",
    "macos": "apple-darwin",
    "windows": "pc-windows-msvc",
}
_TAG_PREFIXES = {"linux": "manylinux", "musl": "musllinux", "macos": "macosx"}
_MARKER_NAMES = {
    "linux": ("linux", "Linux"),
    "musl": ("linux", "Linux"),
    "macos": ("darwin", "Darwin"),
    "windows": ("win32", "Windows"),
}
_CHOICE = re.compile(
    r"""\bextra\s*[=!]=\s*(['"]).*?\1|(['"])[^'"]*\2\s+(?:not\s+)?in\s+(?:extras|dependency_groups)"""
)
_UNKNOWN_TO_UV = "platform_machine|platform_python_implementation|implementation_name"
_COMPARISON = re.compile(
    rf"""(?:{_UNKNOWN_TO_UV}) (?:not in|\S+) "[^"]*"|"[^"]*" (?:not in|\S+) (?:{_UNKNOWN_TO_UV})"""
)
ALWAYS, NEVER = 'python_version >= "0"', 'python_version < "0"'
"""Markers with a fixed value."""


def _modern(platform: str) -> str:
    return re.sub(
        r"manylinux(1|2010|2014)", lambda old: f"manylinux_{_OLD_MANYLINUX[old[0]]}", platform
    )


class Platform(NamedTuple):
    """An operating system and a processor, and optionally the system's release."""

    system: str
    machine: str
    release: tuple[int, int] | None = None
    """Of glibc, musl or macOS. None takes the wheels for every release."""

    @classmethod
    def parse(cls, text: str) -> "Platform":
        """From our own spelling, one of uv's, or a wheel's platform tag."""
        rest = _modern(text.lower())
        systems = [name for name, words in _SYSTEMS.items() if re.search(words, rest)]
        machines = [name for name, words in _MACHINES.items() if re.search(words, rest)]
        system = systems[0] if len(systems) == 1 or systems == ["musl", "linux"] else None
        rest = re.sub("|".join([*_MACHINES.values(), _OTHER_WORDS]), "", rest).strip("-_")
        release = re.fullmatch(r"(\d{1,2})[._](\d{1,2})", rest)
        if system is None or len(machines) > 1 or (rest and (not release or system == "windows")):
            raise Invalid(
                f"{text!r} is not a known platform; write linux, musl, macos or windows, with "
                f"one of -{', -'.join(_MACHINES)}, or a wheel tag such as manylinux_2_28_x86_64"
            )
        machine = machines[0] if machines else "aarch64" if system == "macos" else "x86_64"
        if machine not in _MACHINES_OF.get(system, _MACHINES):
            known = ", ".join(_MACHINES_OF[system])
            raise Invalid(f"{text!r} is not a known platform; {system} runs on {known}")
        if (system, machine) == ("windows", "i686"):
            machine = "x86"
        return cls(system, machine, (int(release[1]), int(release[2])) if release else None)

    def __str__(self) -> str:
        release = "-{}.{}".format(*self.release) if self.release else ""
        return f"{self.system}{release}-{self.machine}"

    @property
    def triple(self) -> str:
        """The platform's name in uv, with x86_64 standing in for the rarer processors."""
        return f"{'aarch64' if self.machine == 'aarch64' else 'x86_64'}-{_TRIPLES[self.system]}"

    @property
    def own_machine(self) -> str:
        """The processor's name on that system."""
        if self.system == "windows":
            return {"x86_64": "AMD64", "aarch64": "ARM64"}.get(self.machine, self.machine)
        return "arm64" if (self.system, self.machine) == ("macos", "aarch64") else self.machine

    def common_tags(self) -> list[str]:
        """The platform tags that pip accepts on every machine that it stands for."""
        if self.system == "windows":
            return ["win32" if self.machine == "x86" else f"win_{self.own_machine.lower()}"]
        major, minor = self.release or _OLDEST_RELEASES[self.system]
        if self.system == "macos":
            first = (11, 0) if self.machine == "aarch64" else (0, 0)
            return list(mac_platforms(max((major, minor), first), self.own_machine))
        lowest = 0 if self.system == "musl" else 5 if self.machine in ("x86_64", "i686") else 17
        prefix = _TAG_PREFIXES[self.system]
        names = [f"{prefix}_{major}_{each}" for each in range(lowest, minor + 1)]
        names += [old for old in _OLD_MANYLINUX if _modern(old) in names]
        return [f"{name}_{self.machine}" for name in (*names, "linux")]

    def rank(self, tag: str) -> tuple[int, ...] | None:
        """How an installer here orders a wheel's platform tag, lowest first; None if unfit."""
        if tag == "any":
            return (2,)
        if self.system == "windows":
            return (0,) if tag in self.common_tags() else None
        machines = [self.own_machine]
        if self.system == "macos":
            machines += ["universal2"]
            machines += ["intel", "universal", "fat64", "fat3"] if self.machine == "x86_64" else []
        elif tag == f"linux_{self.machine}":
            return (1,)
        prefix = _TAG_PREFIXES.get(self.system, "manylinux")
        match = re.fullmatch(rf"{prefix}_(\d{{1,4}})_(\d{{1,4}})_(\w+)", _modern(tag))
        if match is None or match[3] not in machines:
            return None
        major, minor = int(match[1]), int(match[2])
        if self.release and (major, minor) > self.release:
            return None
        return 0, -major, -minor, machines.index(match[3])


def _tags(minor: int, implementation: str, free_threaded: bool, platforms: list[str]) -> list[Tag]:
    """The tags that an interpreter takes, best first."""
    if implementation == "PyPy":
        own = generic_tags(f"pp3{minor}", [f"pypy3{minor}_pp73"], platforms)
        return [*own, *compatible_tags((3, minor), "pp3", platforms)]
    abi = f"cp3{minor}{'t' if free_threaded else 'm' if minor < 8 else ''}"
    native = cpython_tags((3, minor), [abi], platforms) if implementation == "CPython" else ()
    return [*native, *compatible_tags((3, minor), f"cp3{minor}", platforms)]


@lru_cache(maxsize=16)
def _common_tags(target: "Target") -> frozenset[str]:
    # Given no platform, packaging takes this machine's.
    platforms = target.platform.common_tags() or ["any"]
    tags = _tags(target.minor, target.implementation, target.free_threaded, platforms)
    return frozenset(map(str, tags))


@lru_cache(maxsize=256)
def _interpreters(
    minor: int, implementation: str, free_threaded: bool
) -> dict[tuple[str, str], int]:
    """The rank of each pair of interpreter and ABI tags."""
    tags = _tags(minor, implementation, free_threaded, ["any"])
    pairs = dict.fromkeys((tag.interpreter, tag.abi) for tag in tags)
    return {pair: rank for rank, pair in enumerate(pairs)}


@lru_cache(maxsize=256)
def _patches(requires_python: str, minor: int, patch: int | None) -> frozenset[int]:
    every = range(_PATCHES) if patch is None else range(patch, patch + 1)
    try:
        specifiers = SpecifierSet(requires_python)
        for each in specifiers:
            each.contains("3")  # Only this finds a number too long to be an integer.
    except ValueError:
        return frozenset(every)  # As installers take it.
    # The answer can change only at a number that is written there, or just after it.
    written = {int(number) for number in re.findall(r"[0-9]{1,2}(?![0-9])", requires_python)}
    changes = {n + step for n in (0, *written) for step in (0, 1) if n + step in every}
    edges = sorted({every.start, every.stop, *changes})
    spans = (range(*span) for span in pairwise(edges))
    return frozenset().union(*(s for s in spans if specifiers.contains(f"3.{minor}.{s.start}")))


class Target(NamedTuple):
    """A Python version and platform to install on. With no patch number, any patch release."""

    minor: int
    patch: int | None
    platform: Platform
    implementation: str = "CPython"
    free_threaded: bool = False

    @classmethod
    def parse(cls, python: str, platform: str | None = None) -> "Target":
        """From `3.12`, `3.13t` or `pypy3.11` and `linux`, or from the one string `3.12-linux`."""
        if platform is None:
            text = python
            python, _, platform = text.partition("-")
            if not platform:
                raise Invalid(f"{text!r} is not a target such as 3.12-linux")
        match = _PYTHON.fullmatch(python.lower())
        if match is None:
            raise Invalid(
                f"{python!r} is not a Python version such as 3.12, 3.12.4, 3.13t or pypy3.11"
            )
        pypy, minor, patch, free_threaded = match.groups()
        if free_threaded and (pypy or int(minor) < 13):
            raise Invalid(f"{python!r} does not exist: free threading began with CPython 3.13")
        return cls(
            int(minor),
            int(patch) if patch else None,
            Platform.parse(platform),
            "PyPy" if pypy else "CPython",
            bool(free_threaded),
        )

    def __str__(self) -> str:
        prefix = "pypy" if self.implementation == "PyPy" else ""
        patch = "" if self.patch is None else f".{self.patch}"
        return f"{prefix}3.{self.minor}{patch}{'t' if self.free_threaded else ''} {self.platform}"

    @property
    def versions(self) -> list[str]:
        """The oldest and the newest that it stands for."""
        return [f"3.{self.minor}.{n}" for n in ((0, 99) if self.patch is None else (self.patch,))]

    def patches(self, requires_python: str | None) -> frozenset[int]:
        """Those of its patch releases that a Requires-Python allows."""
        return _patches(requires_python or "", self.minor, self.patch)

    def runs(self, requires_python: str | None) -> bool:
        return bool(self.patches(requires_python))

    def meets(self, marker: str | None) -> bool:
        """Whether a marker is true here, with every extra and dependency group allowed."""
        if not marker:
            return True
        try:
            parsed = Marker(_CHOICE.sub('os_name != ""', marker))
            return any(parsed.evaluate(self.environment(each)) for each in self.versions)
        except (InvalidMarker, ValueError, KeyError, RecursionError) as error:
            raise Invalid(f"The marker {marker[:200]!r} cannot be evaluated") from error

    def for_uv(self, requirement: str) -> str:
        """A requirement with those of its markers decided that `Platform.triple` cannot convey."""
        if self.implementation == "CPython" and self.platform.machine in ("x86_64", "aarch64"):
            return requirement
        subject, _, marker = requirement.partition(";")
        try:
            marker = str(Marker(marker))
        except (InvalidMarker, RecursionError):
            return requirement  # It has none, or one for uv to judge.
        decided = _COMPARISON.sub(lambda each: ALWAYS if self.meets(each[0]) else NEVER, marker)
        return f"{subject} ; {decided}"

    def rank(self, filename: str) -> tuple[int, ...] | None:
        """How an installer orders a release's wheels, lowest first. None if it does not fit."""
        interpreters = _interpreters(self.minor, self.implementation, self.free_threaded)
        ranks = [
            (interpreters[python, abi], *rank)
            for python, abi, platform in (tag.split("-") for tag in wheel_tags(filename))
            if (python, abi) in interpreters and (rank := self.platform.rank(platform))
        ]
        return min(ranks, default=None)

    def fits(self, filename: str) -> bool:
        return self.rank(filename) is not None

    def always_fits(self, filename: str) -> bool:
        """Whether pip takes the wheel on every machine here, the oldest included."""
        return not _common_tags(self).isdisjoint(wheel_tags(filename))

    def choices(self, filenames: Iterable[str]) -> list[list[str]]:
        """What an installer may pick from one release: the wheels that fit, or else an sdist.

        Every wheel that fits is wanted, since which is best depends on the machine.
        """
        names = list(filenames)
        sdists = [name for name in names if file_type(name) == "sdist"]
        return [tier for tier in (list(filter(self.fits, names)), sdists) if tier]

    def environment(self, version: str) -> dict[str, str]:
        """The values of markers, for one of its `versions`."""
        sys_platform, system = _MARKER_NAMES.get(self.platform.system, ("", self.platform.system))
        return {
            "implementation_name": self.implementation.lower(),
            "implementation_version": version,
            "os_name": "nt" if sys_platform == "win32" else "posix",
            "platform_machine": self.platform.own_machine,
            "platform_python_implementation": self.implementation,
            "platform_release": "0",
            "platform_system": system,
            "platform_version": "",
            "python_full_version": version,
            "python_version": f"3.{self.minor}",
            "sys_platform": sys_platform,
        }

"""A Python version on a platform: which markers hold there, and which files fit."""

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from packaging.markers import InvalidMarker, Marker
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import compatible_tags, cpython_tags

from protocol.errors import Invalid
from protocol.names import file_type, wheel_tags

_PYTHON = re.compile(r"3\.(\d{1,2})(?:\.(\d{1,2}))?")
_SYSTEMS = {"musl": "musl", "linux": "linux", "macos": "macos|darwin", "windows": "win"}
_MACHINES = {"x86_64": "x86_64|amd64", "aarch64": "aarch64|arm64"}
_OTHER_WORDS = (
    r"manylinux|musllinux|linux|musl|macosx?|darwin|windows|win|unknown|gnu|apple|pc|msvc"
)
_OLD_MANYLINUX = {"manylinux1": "2_5", "manylinux2010": "2_12", "manylinux2014": "2_17"}
_TRIPLES = {
    "linux": "unknown-linux-gnu",
    "musl": "unknown-linux-musl",
    "macos": "apple-darwin",
    "windows": "pc-windows-msvc",
}
_TAG_PREFIXES = {"linux": "manylinux", "musl": "musllinux", "macos": "macosx"}
_CHOICE = re.compile(
    r"""\bextra\s*[=!]=\s*(['"]).*?\1|(['"])[^'"]*\2\s+(?:not\s+)?in\s+(?:extras|dependency_groups)"""
)


def _modern(platform: str) -> str:
    return re.sub(
        r"manylinux(1|2010|2014)", lambda old: f"manylinux_{_OLD_MANYLINUX[old[0]]}", platform
    )


class Platform(NamedTuple):
    system: str
    machine: str
    release: tuple[int, int] | None = None
    """Of glibc, musl or macOS. None takes the wheels for every release."""

    @classmethod
    def parse(cls, text: str) -> "Platform":
        """From our own spelling, one of uv's, or a wheel's platform tag."""
        rest = _modern(text.lower())
        system = next((name for name, words in _SYSTEMS.items() if re.search(words, rest)), None)
        machine = next((name for name, words in _MACHINES.items() if re.search(words, rest)), None)
        rest = re.sub("|".join([*_MACHINES.values(), _OTHER_WORDS]), "", rest).strip("-_")
        release = re.fullmatch(r"(\d{1,2})[._](\d{1,2})", rest)
        if system is None or (rest and (not release or system == "windows")):
            raise Invalid(
                f"{text!r} is not a known platform; write linux, musl, macos or windows, with "
                "-x86_64 or -aarch64, or a wheel tag such as manylinux_2_28_x86_64"
            )
        machine = machine or ("aarch64" if system == "macos" else "x86_64")
        return cls(system, machine, (int(release[1]), int(release[2])) if release else None)

    def __str__(self) -> str:
        release = "-{}.{}".format(*self.release) if self.release else ""
        return f"{self.system}{release}-{self.machine}"

    @property
    def triple(self) -> str:
        """As uv spells it."""
        return f"{self.machine}-{_TRIPLES[self.system]}"

    @property
    def own_machine(self) -> str:
        """As the system itself spells it."""
        if self.system == "windows":
            return "AMD64" if self.machine == "x86_64" else "ARM64"
        return "arm64" if (self.system, self.machine) == ("macos", "aarch64") else self.machine

    def takes(self, tag: str) -> bool:
        if self.system == "windows":
            return tag == f"win_{self.own_machine.lower()}"
        machines = [self.own_machine]
        if self.system == "macos":
            machines += ["universal2"]
            machines += ["intel", "universal", "fat64", "fat3"] if self.machine == "x86_64" else []
        elif tag == f"linux_{self.machine}":
            return True
        match = re.fullmatch(rf"{_TAG_PREFIXES[self.system]}_(\d+)_(\d+)_(\w+)", _modern(tag))
        if match is None or match[3] not in machines:
            return False
        return self.release is None or (int(match[1]), int(match[2])) <= self.release


@cache
def _interpreters(minor: int) -> frozenset[tuple[str, str]]:
    abi = f"cp3{minor}{'m' if minor < 8 else ''}"
    tags = (
        *cpython_tags((3, minor), [abi], ["any"]),
        *compatible_tags((3, minor), f"cp3{minor}", ["any"]),
    )
    return frozenset((tag.interpreter, tag.abi) for tag in tags)


class Target(NamedTuple):
    """CPython. With no patch number, it stands for every patch release."""

    minor: int
    patch: int | None
    platform: Platform

    @classmethod
    def parse(cls, python: str, platform: str) -> "Target":
        match = _PYTHON.fullmatch(python)
        if match is None:
            raise Invalid(f"{python!r} is not a Python version such as 3.12 or 3.12.4")
        return cls(int(match[1]), int(match[2]) if match[2] else None, Platform.parse(platform))

    def __str__(self) -> str:
        return f"3.{self.minor}{'' if self.patch is None else f'.{self.patch}'} {self.platform}"

    @property
    def versions(self) -> list[str]:
        """The oldest and the newest that it stands for."""
        return [f"3.{self.minor}.{n}" for n in ((0, 99) if self.patch is None else (self.patch,))]

    def runs(self, requires_python: str | None) -> bool:
        try:
            return any(map(SpecifierSet(requires_python or "").contains, self.versions))
        except InvalidSpecifier:
            return True  # As installers take it.

    def meets(self, marker: str | None) -> bool:
        """With every extra and dependency group allowed."""
        if not marker:
            return True
        try:
            parsed = Marker(_CHOICE.sub('os_name != ""', marker))
            return any(parsed.evaluate(self._environment(each)) for each in self.versions)
        except (InvalidMarker, ValueError, KeyError) as error:
            raise Invalid(f"The marker {marker[:200]!r} cannot be evaluated") from error

    def fits(self, filename: str) -> bool:
        tags = (tag.split("-") for tag in wheel_tags(filename))
        return any(
            (python, abi) in _interpreters(self.minor)
            and (platform == "any" or self.platform.takes(platform))
            for python, abi, platform in tags
        )

    def choices(self, filenames: Iterable[str]) -> list[list[str]]:
        """What an installer may pick from one release: the wheels that fit, or else an sdist.

        Every wheel that fits is wanted, since which is best depends on the machine.
        """
        names = list(filenames)
        sdists = [name for name in names if file_type(name) == "sdist"]
        return [tier for tier in (list(filter(self.fits, names)), sdists) if tier]

    def _environment(self, version: str) -> dict[str, str]:
        sys_platform, system = {"windows": ("win32", "Windows"), "macos": ("darwin", "Darwin")}.get(
            self.platform.system, ("linux", "Linux")
        )
        return {
            "implementation_name": "cpython",
            "implementation_version": version,
            "os_name": "nt" if sys_platform == "win32" else "posix",
            "platform_machine": self.platform.own_machine,
            "platform_python_implementation": "CPython",
            "platform_release": "0",
            "platform_system": system,
            "platform_version": "",
            "python_full_version": version,
            "python_version": f"3.{self.minor}",
            "sys_platform": sys_platform,
        }

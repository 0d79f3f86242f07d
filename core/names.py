"""Project names, and what a filename says about its file."""

import fnmatch
import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from typing import NewType

from packaging.version import InvalidVersion, Version

from wheelgate.core.errors import Invalid

NormalizedName = NewType("NormalizedName", str)
"""A project name, normalised as PEP 503 says."""

ROOT = NormalizedName("")
"""Stands for an index's list of projects, wherever a project would."""

MAX_NAME = 200
VALID_NAME = re.compile(rf"[A-Za-z0-9](?:[A-Za-z0-9._-]{{0,{MAX_NAME - 2}}}[A-Za-z0-9])?")
SDIST_SUFFIXES = (".tar.gz", ".zip", ".tar.bz2", ".tar.xz", ".tgz", ".tbz", ".tar")
_BUILT_SUFFIXES = (".whl", ".egg")
SUFFIXES = (*_BUILT_SUFFIXES, *SDIST_SUFFIXES, ".exe", ".msi", ".rpm", ".dmg", ".deb")
_SEPARATORS = re.compile(r"[-_.]+")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_PLATFORM_TAIL = re.compile(r"\.(?:win|linux|macosx|cygwin|src|noarch)\b.*|\.win32.*|-py\d.*")


def fold(text: str) -> str:
    """Normalise a name or a glob over names, without checking it."""
    folded = text.lower().replace("_", "-").replace(".", "-")
    return _SEPARATORS.sub("-", folded) if "--" in folded else folded


def normalise(text: str) -> NormalizedName:
    if not VALID_NAME.fullmatch(text):
        raise Invalid(f"{text[:MAX_NAME]!r} is not a valid project name")
    return NormalizedName(fold(text))


def printable(text: str) -> str:
    """The text without the characters that XML, SQL or a terminal cannot carry."""
    return _CONTROL.sub("", text)


class NameSet:
    """A set of project names and globs over them, in any spelling."""

    def __init__(self, patterns: Iterable[str]) -> None:
        folded = {fold(pattern) for pattern in patterns}
        globs = {pattern for pattern in folded if "*" in pattern or "?" in pattern}
        self._is_empty = not folded
        self._exact = folded - globs
        self._globs = re.compile("|".join(map(fnmatch.translate, sorted(globs))) or "(?!)")

    def __bool__(self) -> bool:
        return not self._is_empty

    def __contains__(self, name: str) -> bool:
        return name in self._exact or self._globs.match(name) is not None


@lru_cache(maxsize=8192)
def parse_version(text: str) -> Version | None:
    """None for the versions from before PEP 440 that old files still carry."""
    try:
        return Version(text)
    except (InvalidVersion, ValueError):
        return None


def version_order(text: str) -> tuple[bool, Version | str]:
    version = parse_version(text)
    return version is not None, version or text


def same_version(left: str, right: str) -> bool:
    return version_order(left) == version_order(right)


def stem(filename: str) -> str:
    lower = filename.lower()
    suffix = next((suffix for suffix in SUFFIXES if lower.endswith(suffix)), "")
    return filename[: len(filename) - len(suffix)]


def _name_end(filename: str, project: NormalizedName) -> int | None:
    """Where the version starts, if the filename starts with this project's name."""
    if fold(filename[: len(project)]) == project and filename.startswith(("-", "_"), len(project)):
        return len(project) + 1
    found = re.match("[-_.]+".join(project.split("-")) + "[-_]", filename, re.IGNORECASE)
    return found.end() if found else None


def version_of(filename: str, project: NormalizedName) -> str:
    """The version in one of this project's filenames, normalised where it is valid, or ""."""
    start = _name_end(filename, project)
    if start is None:
        return ""
    rest = filename[start:]
    text = rest.partition("-")[0] if rest.endswith(_BUILT_SUFFIXES) else stem(rest)
    return _tidy_version(text)


@lru_cache(maxsize=8192)
def _tidy_version(text: str) -> str:
    # Old wheels wrote "-" as "_"; old installers and binary archives append a platform.
    for spelling in (text, text.replace("_", "-"), _PLATFORM_TAIL.sub("", text)):
        if version := parse_version(spelling):
            return str(version)
    return text


def possible_projects(filename: str) -> list[NormalizedName]:
    """The projects that a filename could belong to, longest first. Old sdists are ambiguous."""
    if filename.endswith(_BUILT_SUFFIXES):
        names = [filename.partition("-")[0]]
    else:
        cuts = islice(re.finditer(r"-(?=v?\d)", filename), 4)
        names = [filename[: cut.start()] for cut in cuts]
    return [normalise(name) for name in reversed(names) if VALID_NAME.fullmatch(name)]


def wheel_tags(filename: str) -> list[str]:
    """Each `python-abi-platform` that a wheel is for; none for any other file."""
    parts = filename.removesuffix(".whl").split("-")
    if not filename.endswith(".whl") or len(parts) < 5:
        return []
    pythons, abis, platforms = (part.lower().split(".") for part in parts[-3:])
    return [f"{py}-{abi}-{platform}" for py in pythons for abi in abis for platform in platforms]


def file_type(filename: str) -> str:
    """`wheel`, `sdist`, `egg` or `other`."""
    lower = filename.lower()
    if lower.endswith(SDIST_SUFFIXES):
        return "sdist"
    return {".whl": "wheel", ".egg": "egg"}.get(lower[-4:], "other")

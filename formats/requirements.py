"""The requirements, pins and notes that every kind of prefetch input is parsed into."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec import Struct, field
from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version

from wheelgate.core.errors import Invalid
from wheelgate.core.model import HASH_LENGTHS
from wheelgate.core.names import SUFFIXES, NormalizedName, normalise, parse_version

SEPARATELY = "# wheelgate: these need not install together"
Hashes = frozenset[tuple[str, str]]
"""Algorithms and digests, of which a file must match one. Empty when any file will do."""

_LOCATION = re.compile(r"[./\\~]|[\w+]+:|[\w.-]+[/\\]")
_LONG_NUMBER = re.compile(r"(?<!\d)\d{4001}")
_GIVEN_NAME = re.compile(r"^([\w.-]+)(?:\[[^]]*\])? ?@ ?[\w+]+:/|[#&]egg=([\w.-]+)")


class Pin(NamedTuple):
    """One exact release to fetch."""

    project: NormalizedName
    version: str
    files: dict[str, Hashes] | None = None
    """Those that a lock file lists."""
    hashes: Hashes = frozenset()
    is_certain: bool = True
    """False when the lock file does not say whether this target needs it."""

    def __str__(self) -> str:
        return f"{self.project}=={self.version}"


class LocalProject(NamedTuple):
    """A project on the user's own disk, relative to the file that names it."""

    path: str
    is_editable: bool


class RequirementSet(Struct):
    """Requirements that are resolved together, and what else their file said."""

    requirements: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    hashes: dict[tuple[NormalizedName, str], Hashes] = field(default_factory=dict)
    """By project and version, as the file spells it."""
    alternatives: list[list[str]] = field(default_factory=list)
    """Subsets that are enough, each by itself, when the whole cannot be resolved."""
    prereleases: bool = False
    unreachable: list[str] = field(default_factory=list)
    """Why something cannot come through an index."""
    notes: list[str] = field(default_factory=list)


def parse_hashes(texts: Iterable[str]) -> Hashes:
    """Parse hashes written as `algorithm:digest`."""
    found = set()
    for text in texts:
        name, _, digest = text.lower().partition(":")
        if not re.fullmatch(f"[0-9a-f]{{{HASH_LENGTHS.get(name, 0)}}}", digest) or not digest:
            raise Invalid(f"{text[:150]!r} is not a hash such as sha256:<64 hex digits>")
        found.add((name, digest))
    return frozenset(found)


def parse_requirement(text: str) -> Requirement:
    if _LONG_NUMBER.search(text):  # It would parse, and then fail each comparison.
        raise Invalid("a requirement has a number of over 4,000 digits")
    try:
        return Requirement(text.strip())
    except RecursionError:
        raise Invalid("a requirement's marker is nested too deeply") from None
    except InvalidRequirement as error:
        reason = str(error).partition("\n")[0]
        shown = re.sub(r"://.*", "://...", text.strip()[:200])  # A URL may hold a password.
        raise Invalid(f"{shown!r} is not a requirement: {reason}") from error


def add_requirement(
    requirement_set: RequirementSet, text: str, hashes: Hashes = frozenset()
) -> None:
    requirement = parse_requirement(text)
    if requirement.url:
        requirement_set.unreachable.append(
            f"{requirement.name} comes from a URL, not from an index"
        )
        return
    requirement.name = normalise(requirement.name)
    requirement_set.requirements.append(str(requirement))
    if hashes:
        exact = [s.version for s in requirement.specifier if s.operator in ("==", "===")]
        if not exact or "*" in exact[0]:
            raise Invalid(f"{requirement.name} has hashes, so it must be pinned with ==")
        key = NormalizedName(requirement.name), exact[0]
        requirement_set.hashes[key] = requirement_set.hashes.get(key, frozenset()) | hashes


def allow_several_versions(requirement_set: RequirementSet) -> None:
    """Let each version of a project that is pinned to several be resolved by itself."""
    pinned: dict[tuple[str, str], dict[str, Version]] = defaultdict(dict)
    for text in requirement_set.requirements:
        requirement = parse_requirement(text)
        for each in requirement.specifier:
            if each.operator in ("==", "===") and (version := parse_version(each.version)):
                pinned[requirement.name, str(requirement.marker or "")][text] = version
    several = {key: pins for key, pins in pinned.items() if len(set(pins.values())) > 1}
    if not several or requirement_set.alternatives:
        return
    apart = {text for pins in several.values() for text in pins}
    rest = [text for text in requirement_set.requirements if text not in apart]
    for (name, marker), pins in several.items():
        span = f"{name}>={min(pins.values()).public},<={max(pins.values()).public}"
        rest.append(f"{span}; {marker}" if marker else span)
        requirement_set.notes.append(f"it pins several versions of {name}, and each is fetched")
    requirement_set.alternatives = [rest, *([text] for text in sorted(apart))]


def is_location(text: str) -> bool:
    """Whether it is a bare path or URL, which pip takes in place of a requirement."""
    return bool(_LOCATION.match(text)) or (text.lower().endswith(SUFFIXES) and "@" not in text)


def unreachable_reason(location: str) -> str:
    """Why a path or URL cannot be fetched. It gives only a name: a URL may hold a password."""
    if given := _GIVEN_NAME.search(location):
        name = given[1] or given[2]
    else:
        path = re.sub(r"[?#].*| ;.*", "", location.replace("\\", "/"))
        if "://" in path:
            # After the host, an @ begins a revision, which may itself have slashes.
            path = path.partition("://")[2].partition("/")[2].partition("@")[0]
        name = path.rstrip("/").rpartition("/")[2].partition("[")[0].removesuffix(".git")
    return f"{name or 'a requirement'} comes from a URL or a file, not from an index"


def redact_variables(text: str, variables: Mapping[str, str]) -> str:
    """Put `${NAME}` in place of each value, also where it was normalised as a name or path."""
    for name, value in sorted(variables.items(), key=lambda each: -len(each[1])):
        if words := re.findall(r"[^\W_]+", value):
            spelling = r"[\W_]+".join(words)
            # A short value, such as a version, would otherwise match inside other words.
            pattern = spelling if len(value) >= 8 else rf"(?<![^\W_]){spelling}(?![^\W_])"
            text = re.sub(pattern, f"${{{name}}}", text, flags=re.IGNORECASE)
    return text

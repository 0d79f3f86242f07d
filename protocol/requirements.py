"""Requirements files, as pip reads them, and what any input to a prefetch comes down to."""

import re
import shlex
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct, field
from packaging.requirements import InvalidRequirement, Requirement

from protocol.errors import Invalid
from protocol.model import HASH_LENGTHS
from protocol.names import SUFFIXES, Name, normalise

SEPARATELY = "# wheelgate: these need not install together"
Hashes = frozenset[tuple[str, str]]
"""Algorithms and digests, of which a file must match one. Empty when any file will do."""

_COMMENT = re.compile(r"(^|\s)#.*")
_OPTION = re.compile(r"(--[A-Za-z-]+|-[A-Za-z])[\s=]*(.*)")
_LOCATION = re.compile(r"[./\\~]|[\w+]+:|[\w.-]+[/\\]")
_OTHER_INDEXES = {"-i", "--index-url", "--extra-index-url", "-f", "--find-links", "--no-index"}
_HARMLESS = {"--trusted-host", "--require-hashes", "--prefer-binary", "--use-feature"}
_NOT_APPLIED = {*_OTHER_INDEXES, "--no-binary", "--only-binary"}


class Pin(NamedTuple):
    """One release that is wanted."""

    project: Name
    version: str
    files: dict[str, Hashes] | None = None
    """Those that a lock file lists."""
    hashes: Hashes = frozenset()
    is_certain: bool = True
    """False when the lock file does not say whether this target needs it."""

    def __str__(self) -> str:
        return f"{self.project}=={self.version}"


class Folder(NamedTuple):
    """A project on the user's own disk, relative to the file that names it."""

    path: str
    is_editable: bool


class Wants(Struct):
    """Requirements that are resolved together, and what else their file said."""

    requirements: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    hashes: dict[tuple[Name, str], Hashes] = field(default_factory=dict)
    """By project and version, as the file spells it."""
    alternatives: list[list[str]] = field(default_factory=list)
    """Subsets that are enough, each by itself, when the whole cannot be resolved."""
    prereleases: bool = False
    unreachable: list[str] = field(default_factory=list)
    """Why something cannot come through an index."""
    notes: list[str] = field(default_factory=list)


class RequirementsFile(Struct):
    wants: Wants = field(default_factory=Wants)
    included: list[tuple[str, bool]] = field(default_factory=list)
    """Other files, and whether each holds constraints."""
    folders: list[Folder] = field(default_factory=list)


def parse_hashes(texts: Iterable[str]) -> Hashes:
    """From `algorithm:digest`."""
    found = set()
    for text in texts:
        name, _, digest = text.lower().partition(":")
        if not re.fullmatch(f"[0-9a-f]{{{HASH_LENGTHS.get(name, 0)}}}", digest) or not digest:
            raise Invalid(f"{text[:150]!r} is not a hash such as sha256:<64 hex digits>")
        found.add((name, digest))
    return frozenset(found)


def parse_requirement(text: str) -> Requirement:
    try:
        return Requirement(text.strip())
    except InvalidRequirement as error:
        reason = str(error).partition("\n")[0]
        raise Invalid(f"{text.strip()[:200]!r} is not a requirement: {reason}") from error


def add_requirement(wants: Wants, text: str, hashes: Hashes = frozenset()) -> None:
    requirement = parse_requirement(text)
    if requirement.url:
        wants.unreachable.append(f"{requirement.name} comes from a URL, not from an index")
        return
    requirement.name = normalise(requirement.name)
    wants.requirements.append(str(requirement))
    if hashes:
        exact = [s.version for s in requirement.specifier if s.operator in ("==", "===")]
        if not exact or "*" in exact[0]:
            raise Invalid(f"{requirement.name} has hashes, so it must be pinned with ==")
        key = Name(requirement.name), exact[0]
        wants.hashes[key] = wants.hashes.get(key, frozenset()) | hashes


def parse_requirements(text: str) -> RequirementsFile:
    parsed = RequirementsFile()
    for number, line in _logical_lines(text):
        try:
            _read_line(parsed, line)
        except (Invalid, ValueError) as error:
            raise Invalid(f"line {number}: {error}") from error
    if SEPARATELY in text:
        parsed.wants.alternatives = [[each] for each in parsed.wants.requirements]
    return parsed


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    joined, first = "", 0
    for number, physical in enumerate([*text.split("\n"), ""], 1):
        line, first = _COMMENT.sub("", physical).strip(), first or number
        if line.endswith("\\"):
            joined += f"{line[:-1]} "
            continue
        if whole := (joined + line).strip():
            yield first, whole
        joined, first = "", 0


def _read_line(parsed: RequirementsFile, line: str) -> None:
    if option := _OPTION.fullmatch(line):
        _read_option(parsed, option[1].lower(), option[2].strip("\"'"))
    elif _LOCATION.match(line) or (line.lower().endswith(SUFFIXES) and "@" not in line):
        _read_location(parsed, line, is_editable=False)
    else:
        requirement, *options = re.split(r"\s+(?=--[A-Za-z])", line)
        words = [shlex.split(option.replace("=", " ", 1)) for option in options]
        hashes = ("".join(rest) for name, *rest in words if name.lower() == "--hash")
        for name, *_ in words:
            if name.lower() not in ("--hash", "--config-settings", "--global-option"):
                raise Invalid(f"{name} is not an option of a requirement")
        add_requirement(parsed.wants, requirement, parse_hashes(hashes))


def _read_option(parsed: RequirementsFile, name: str, value: str) -> None:
    if name in ("-r", "--requirement", "-c", "--constraint"):
        if not value or "://" in value:
            raise Invalid(f"{name} must name a file on this machine")
        parsed.included.append((value.replace("\\", "/"), name in ("-c", "--constraint")))
    elif name in ("-e", "--editable"):
        _read_location(parsed, value, is_editable=True)
    elif name == "--pre":
        parsed.wants.prereleases = True
    elif name in _NOT_APPLIED:
        parsed.wants.notes.append(f"{name} is not applied")
    elif name not in _HARMLESS:
        raise Invalid(f"{name} is not an option that can stand on a line of its own")


def _read_location(parsed: RequirementsFile, text: str, is_editable: bool) -> None:
    path = re.sub(r"\[.*|\s+;.*|\s+--.*", "", text).replace("\\", "/")
    if ":" in path or path.lower().endswith(SUFFIXES):
        # Only the last part, since a URL may hold a password.
        name = re.sub(r"[?#].*", "", path).rstrip("/").rpartition("/")[2].rpartition("@")[2]
        parsed.wants.unreachable.append(f"{name} comes from a URL or a file, not from an index")
    else:
        parsed.folders.append(Folder(path, is_editable))

"""OSV advisory records, reduced to which versions of which PyPI project they name."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from packaging.version import Version

from wheelgate.core.names import NormalizedName, fold, parse_version, printable, version_order
from wheelgate.core.units import MIB, Size

SEVERITIES = ("any", "low", "medium", "high", "critical", "malware")
"""In rising order. A record with no rating is at the first."""
EVENT_KINDS = ("introduced", "fixed", "last_affected", "limit")
MAX_SUMMARY = 300
MAX_YAML = Size(16 * MIB)

_MALWARE_CWES = re.compile(r"CWE-(50[6-9]|51[0-2]|912)\b")
"""Embedded malicious code, its kinds, and hidden functionality."""
# PyPA's records have no field for malware, and GitHub's often leave theirs empty. These phrases
# report what was published; "malicious" alone is in most accounts of what an attacker could do.
_MALWARE_SUMMARY = re.compile(r"(malware|(embedded )?malicious code) in ")
_MALWARE_TEXT = re.compile(
    r"on pypi was taken over\b.{0,200}\bmalicious (release|project|version)"
    r"|backdoor,? inserted by a third.party"
)
_ONLY_RELEASE = {
    "PYSEC-2022-250": "0.1.6",
    "GHSA-cv6j-9835-p7fh": "0.1.6",
    "PYSEC-2022-252": "1.8.5",
}
"""Errata: each is about one release, but a feed that fills in `versions` from its endless range
lists the sound ones after it too."""

Events = tuple[tuple[str, str], ...]


class _Package(Struct):
    ecosystem: str = ""
    name: str = ""


class _Score(Struct):
    type: str = ""
    score: str = ""


class _Range(Struct):
    type: str = ""
    events: list[dict[str, str | None]] | None = None


class _Affected(Struct):
    package: _Package | None = None
    ranges: list[_Range] | None = None
    versions: list[str] | None = None
    severity: list[_Score] | None = None


class _Record(Struct):
    id: str
    modified: Any = None
    withdrawn: str | None = None
    summary: str | None = None
    details: str | None = None
    aliases: list[str] | None = None
    severity: list[_Score] | None = None
    affected: list[_Affected] | None = None
    database_specific: dict[str, Any] | None = None


_decode_record = msgspec.json.Decoder(_Record).decode
_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


class UnreadableArray(ValueError):
    """A file of several records that cannot be read, so the number lost is unknown."""


class Advisory(NamedTuple):
    """One OSV record's affected versions of one project."""

    id: str
    aliases: tuple[str, ...]
    project: NormalizedName
    severity: str
    versions: str
    """Separated by newlines, which takes a tenth of the memory of a set."""
    ranges: tuple[Events, ...]
    is_withdrawn: bool = False
    is_declared_malware: bool = False
    """By a MAL id or CWE-506, whose ranges mean what they say."""
    summary: str = ""
    """One line: the record's own, or else the start of its details."""
    modified: str = ""

    @property
    def other_names(self) -> list[str]:
        return [alias for alias in self.aliases if alias != self.id]

    @property
    def names(self) -> set[str]:
        return {name.upper() for name in (self.id, *self.aliases)}

    @property
    def rating(self) -> str:
        return "unrated" if self.severity == "any" else self.severity

    def fixes_after(self, version: str) -> list[str]:
        return [
            value
            for events in self.ranges
            for kind, value in events
            if kind == "fixed"
            and parse_version(value)
            and version_order(value) > version_order(version)
        ]

    def affected(self, versions: set[str]) -> set[str]:
        listed = set(map(version_order, filter(None, self.versions.split("\n"))))
        ranges = self.ranges
        if listed and self.severity == "malware" and not self.is_declared_malware:
            # A hijacked release is removed, not fixed, so its range is often given no end.
            ranges = tuple(events for events in ranges if not _is_open_ended(events))
        return {
            version
            for version in versions
            if version_order(version) in listed
            or version_order(version.partition("+")[0]) in listed
            or any(_within(version, events, not listed) for events in ranges)
        }


def _is_open_ended(events: Events) -> bool:
    """Whether a range starts at a release and has no end. One from "0" is the whole project."""
    return all(kind == "introduced" and value != "0" for kind, value in events)


def _within(text: str, events: Events, if_unreadable: bool) -> bool:
    """The evaluation in OSV's schema: walk the events in the order of their versions."""
    version = parse_version(text.partition("+")[0])
    starts = [value for kind, value in events if kind == "introduced"]
    # With no list of versions to go by, a start that cannot be placed must not clear them all.
    is_affected = "0" in starts or (if_unreadable and not all(map(parse_version, starts)))
    if version is None:
        return is_affected
    # "*" is no limit, and neither is one that cannot be placed.
    limits = [parse_version(value) for kind, value in events if kind == "limit"]
    if limits and all(limit and version >= limit for limit in limits):
        return False
    bounds: list[tuple[Version, int, str]] = [
        (bound, ("fixed", "introduced", "last_affected").index(kind), kind)
        for kind, value in events
        if kind != "limit"
        and (kind, value) != ("introduced", "0")
        and (bound := parse_version(value))
    ]
    for bound, _, kind in sorted(bounds):
        if version > bound or (version == bound and kind != "last_affected"):
            is_affected = kind == "introduced"
    return is_affected


def _cwes(record: _Record) -> list[str]:
    return _MALWARE_CWES.findall(str((record.database_specific or {}).get("cwe_ids")))


def _is_declared_malware(record: _Record) -> bool:
    names = (record.id, *(record.aliases or ()))
    return any(name.upper().startswith("MAL-") for name in names) or "506" in _cwes(record)


def _describes_malware(record: _Record) -> bool:
    text = " ".join(f"{record.summary or ''} . {record.details or ''}".lower().split())
    return bool(_MALWARE_SUMMARY.match(text) or _MALWARE_TEXT.search(text))


def _rating(record: _Record, affected: _Affected) -> str:
    extra = record.database_specific or {}
    ratings = [str(extra.get("severity")).lower().replace("moderate", "medium")]
    if ratings[0] not in SEVERITIES:
        ratings = list(map(_rate, affected.severity or record.severity or ()))
    return max((r for r in ratings if r in SEVERITIES), key=SEVERITIES.index, default="any")


def _rate(score: _Score) -> str:
    import cvss  # Late: only records with a CVSS vector need it.

    scale = {"CVSS_V2": cvss.CVSS2, "CVSS_V3": cvss.CVSS3, "CVSS_V4": cvss.CVSS4}.get(score.type)
    with suppress(cvss.CVSSError):
        return str(scale(score.score).severities()[0]).lower() if scale else ""
    return ""


def _events(each: _Range) -> Events:
    return tuple(
        (kind, value)
        for event in each.events or ()
        for kind, value in event.items()
        if value and kind in EVENT_KINDS
    )


def _summary(record: _Record) -> str:
    text = printable(" ".join((record.summary or record.details or "")[: 4 * MAX_SUMMARY].split()))
    return text if len(text) <= MAX_SUMMARY else f"{text[: MAX_SUMMARY - 1]}…"


def _advisories(record: _Record) -> Iterator[Advisory]:
    is_declared = _is_declared_malware(record)
    is_malware = is_declared or _cwes(record) or _describes_malware(record)
    for affected in record.affected or ():
        if affected.package and affected.package.ecosystem.strip().lower() == "pypi":
            if not (name := affected.package.name.strip()):
                raise ValueError("it names no package")
            versions = "\n".join(affected.versions or ())
            ranges = tuple(
                _events(each)
                for each in affected.ranges or ()
                if each.type.strip().upper() in ("ECOSYSTEM", "SEMVER")
            )
            only = _ONLY_RELEASE.get(record.id)
            if only and ranges == ((("introduced", only),),):
                versions, ranges = only, ()
            yield Advisory(
                printable(record.id)[:100],
                tuple(record.aliases or ()),
                NormalizedName(fold(name)),
                "malware" if is_malware else _rating(record, affected),
                versions,
                ranges,
                bool(record.withdrawn),
                is_declared,
                _summary(record),
                str(record.modified or "")[:40],
            )


def _entries(data: bytes, is_yaml: bool) -> Iterable[object]:
    if is_yaml:
        if len(data) > MAX_YAML:
            raise UnreadableArray(f"it is YAML, and larger than {MAX_YAML}")
        # Imported late: only YAML records need the YAML library.
        from wheelgate.formats.plain_yaml import load_documents

        documents = load_documents(data)
        if not documents:
            raise ValueError("it is empty")
        return [e for each in documents for e in (each if isinstance(each, list) else [each])]
    text = data.decode("utf-8-sig")
    if not re.match(r"\s*\[", text):
        return [_decode_record(text)]
    try:
        return _decode_array(text)
    except (ValueError, RecursionError) as error:
        raise UnreadableArray(str(error)) from error


def _record(entry: object) -> _Record:
    if isinstance(entry, msgspec.Raw):
        return _decode_record(entry)
    return entry if isinstance(entry, _Record) else msgspec.convert(entry, _Record)


def parse_advisories(
    data: bytes, is_yaml: bool = False, skip: Callable[[str], None] | None = None
) -> Iterator[Advisory]:
    """From one record or an array of them, withdrawn or not. Raises ValueError.

    If `skip` is given, it is told of each record that cannot be read, and the rest go on.
    """
    try:
        entries = _entries(data, is_yaml)
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error
    for number, entry in enumerate(entries, 1):
        try:
            yield from list(_advisories(_record(entry)))
        except (ValueError, RecursionError) as error:
            if skip is None:
                raise ValueError(f"record {number}: {error}") from error
            skip(f"record {number}: {error}")


def with_aliases(advisories: list[Advisory]) -> list[Advisory]:
    """One project's advisories, each with the names and the highest severity of its group.

    Records are in one group when they share an id or an alias, directly or through others.
    """
    if len(advisories) == 1:
        return advisories
    unvisited: dict[str, list[int]] = {}
    for number, advisory in enumerate(advisories):
        for name in advisory.names:
            unvisited.setdefault(name, []).append(number)
    joined = list(advisories)
    while unvisited:
        waiting, members = unvisited.popitem()[1], set[int]()
        while waiting:
            if (number := waiting.pop()) not in members:
                members.add(number)
                for name in advisories[number].names:
                    waiting += unvisited.pop(name, ())
        severity = max((advisories[n].severity for n in members), key=SEVERITIES.index)
        aliases = tuple({a: None for n in sorted(members) for a in _spelled(advisories[n])})
        for number in members:
            joined[number] = advisories[number]._replace(severity=severity, aliases=aliases)
    return joined


def _spelled(advisory: Advisory) -> tuple[str, ...]:
    return advisory.id, *advisory.aliases

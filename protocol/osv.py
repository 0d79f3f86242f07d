"""OSV advisory records, reduced to which versions of which PyPI project they name."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from packaging.version import Version

from protocol.names import Name, fold, parse_version, printable, version_order

SEVERITIES = ("any", "low", "medium", "high", "critical", "malware")
"""In rising order. A record with no rating is at the first."""


class _Package(Struct):
    ecosystem: str = ""
    name: str = ""


class _Score(Struct):
    type: str = ""
    score: str = ""


class _Range(Struct):
    type: str = ""
    events: list[dict[str, str]] | None = None


class _Affected(Struct):
    package: _Package | None = None
    ranges: list[_Range] | None = None
    versions: list[str] | None = None
    severity: list[_Score] | None = None


class _Record(Struct):
    id: str
    withdrawn: str | None = None
    aliases: list[str] | None = None
    severity: list[_Score] | None = None
    affected: list[_Affected] | None = None
    database_specific: dict[str, Any] | None = None


_decode = msgspec.json.Decoder(_Record | list[_Record]).decode


class Advisory(NamedTuple):
    id: str
    aliases: tuple[str, ...]
    project: Name
    severity: str
    versions: str
    """Separated by newlines, which takes a tenth of the memory of a set."""
    ranges: tuple[tuple[tuple[str, str], ...], ...]

    def affected(self, versions: set[str]) -> set[str]:
        listed = set(map(version_order, filter(None, self.versions.split("\n"))))
        return {
            version
            for version in versions
            if version_order(version) in listed
            or version_order(version.partition("+")[0]) in listed
            or any(_within(version, events, not listed) for events in self.ranges)
        }


def _within(text: str, events: tuple[tuple[str, str], ...], if_unreadable: bool) -> bool:
    """The evaluation in OSV's schema: walk the events in the order of their versions."""
    version = parse_version(text.partition("+")[0])
    starts = [value for kind, value in events if kind == "introduced"]
    # With no list of versions to go by, a start that cannot be placed must not clear them all.
    is_affected = "0" in starts or (if_unreadable and not all(map(parse_version, starts)))
    if version is None:
        return is_affected
    bounds: list[tuple[Version, int, str]] = [
        (bound, ("fixed", "introduced", "last_affected").index(kind), kind)
        for kind, value in events
        if (kind, value) != ("introduced", "0") and (bound := parse_version(value))
    ]
    for bound, _, kind in sorted(bounds):
        if version > bound or (version == bound and kind != "last_affected"):
            is_affected = kind == "introduced"
    return is_affected


def _severity(record: _Record, affected: _Affected) -> str:
    extra = record.database_specific or {}
    names = (record.id, *(record.aliases or ()))
    if any(name.startswith("MAL-") for name in names) or "CWE-506" in str(extra.get("cwe_ids")):
        return "malware"
    ratings = [str(extra.get("severity")).lower().replace("moderate", "medium")]
    if ratings[0] not in SEVERITIES:
        ratings = list(map(_rate, affected.severity or record.severity or ()))
    return max((r for r in ratings if r in SEVERITIES), key=SEVERITIES.index, default="any")


def _rate(score: _Score) -> str:
    import cvss

    scale = {"CVSS_V2": cvss.CVSS2, "CVSS_V3": cvss.CVSS3, "CVSS_V4": cvss.CVSS4}.get(score.type)
    with suppress(cvss.CVSSError):
        return str(scale(score.score).severities()[0]).lower() if scale else ""
    return ""


def parse_advisories(data: bytes) -> Iterator[Advisory]:
    """From one record or an array of them. Raises ValueError."""
    try:
        decoded = _decode(data.decode("utf-8-sig"))
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error
    for record in decoded if isinstance(decoded, list) else [decoded]:
        for affected in () if record.withdrawn else record.affected or ():
            if affected.package and affected.package.ecosystem.lower() == "pypi":
                ranges = tuple(
                    tuple(
                        pair
                        for event in each.events or ()
                        for pair in event.items()
                        if pair[0] in ("introduced", "fixed", "last_affected")
                    )
                    for each in affected.ranges or ()
                    if each.type in ("ECOSYSTEM", "SEMVER")
                )
                yield Advisory(
                    printable(record.id)[:100],
                    tuple(record.aliases or ()),
                    Name(fold(affected.package.name)),
                    _severity(record, affected),
                    "\n".join(affected.versions or ()),
                    ranges,
                )

"""The report of what is in use as a table, as CSV and as CycloneDX."""

import time
import uuid
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from wheelgate.core import VERSION
from wheelgate.core.errors import Invalid
from wheelgate.core.times import iso
from wheelgate.formats.spreadsheet import csv_text
from wheelgate.services.history.report import ReleaseInUse, ReportedAdvisory, UseReport

HEADINGS = (
    "Project",
    "Version",
    "Layer",
    "Licence",
    "Advisories",
    "Fixed in",
    "Users",
    "Downloads",
)
_SEVERITIES = {"unrated": "unknown", "malware": "critical"}


class Component(NamedTuple):
    """A release or a file in a CycloneDX document."""

    ref: str
    project: str
    version: str
    license: str | None
    is_spdx: bool
    advisories: list[ReportedAdvisory] | None
    facts: Sequence[tuple[str, object]]
    sha256: str = ""
    is_excluded: bool = False


def advisories_cell(advisories: list[ReportedAdvisory] | None) -> str:
    if advisories is None:
        return "not checked"
    return " ".join(each.id for each in advisories) or "none"


def cells(release: ReleaseInUse) -> list[str]:
    advisories = advisories_cell(release.advisories)
    about = release.project, release.version, release.layer, release.license or "unknown"
    return [*about, advisories, release.fixed_in or "", str(release.users), str(release.downloads)]


def encode(report: UseReport, form: str) -> tuple[bytes, str]:
    """The document and its media type."""
    match form:
        case "json":
            return msgspec.json.encode(report), "application/json"
        case "csv":
            return csv_text(
                [HEADINGS, *map(cells, report.releases)]
            ).encode(), "text/csv; charset=utf-8"
        case "cyclonedx":
            document = cyclonedx(map(_in_use, report.releases))
            return msgspec.json.encode(document), "application/vnd.cyclonedx+json"
    raise Invalid(f"format: {form!r} is not json, csv or cyclonedx")


def _in_use(release: ReleaseInUse) -> Component:
    return Component(
        f"{release.layer}/{release.project}@{release.version}",
        release.project,
        release.version,
        release.license,
        release.is_spdx,
        release.advisories,
        [("layer", release.layer), ("users", release.users), ("downloads", release.downloads)],
    )


def cyclonedx(
    releases: Iterable[Component], facts: Sequence[tuple[str, object]] = ()
) -> dict[str, object]:
    """`facts` are about the whole document."""
    components, vulnerabilities = [], []
    for release in releases:
        components.append(_component(release))
        for each in release.advisories or ():
            vulnerability = {
                "id": each.id,
                "description": each.summary,
                "ratings": [{"severity": _SEVERITIES.get(each.severity, each.severity)}],
                "affects": [{"ref": release.ref}],
            }
            if each.fixed_in:
                vulnerability["recommendation"] = f"Upgrade to {each.fixed_in}"
            vulnerabilities.append(vulnerability)
    tool = {"type": "application", "name": "wheelgate", "version": VERSION}
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": uuid.uuid4().urn,
        "version": 1,
        "metadata": {
            "timestamp": iso(time.time()),
            "tools": {"components": [tool]},
            **({"properties": _properties(facts)} if facts else {}),
        },
        "components": components,
        **({"vulnerabilities": vulnerabilities} if vulnerabilities else {}),
    }


def _properties(facts: Iterable[tuple[str, object]]) -> list[dict[str, str]]:
    return [{"name": f"wheelgate:{name}", "value": str(value)} for name, value in facts]


def _component(release: Component) -> dict[str, object]:
    count = "not checked" if release.advisories is None else len(release.advisories)
    component: dict[str, object] = {
        "type": "library",
        "bom-ref": release.ref,
        "name": release.project,
        "version": release.version,
        "purl": f"pkg:pypi/{release.project}@{quote(release.version, safe='')}",
        "properties": _properties([*release.facts, ("advisories", count)]),
    }
    if release.sha256:
        component["hashes"] = [{"alg": "SHA-256", "content": release.sha256}]
    if release.is_excluded:
        component["scope"] = "excluded"
    if text := release.license:
        component["licenses"] = [
            {"expression": text} if release.is_spdx else {"license": {"name": text}}
        ]
    return component

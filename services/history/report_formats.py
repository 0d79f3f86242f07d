"""The report of what is in use as a table, as CSV and as CycloneDX."""

import time
import uuid
from urllib.parse import quote

import msgspec

from wheelgate.core import VERSION
from wheelgate.core.errors import Invalid
from wheelgate.core.times import iso
from wheelgate.formats.spreadsheet import csv_text
from wheelgate.services.history.report import ReleaseInUse, UseReport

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


def cells(release: ReleaseInUse) -> list[str]:
    advisories = "not checked"
    if release.advisories is not None:
        advisories = " ".join(each.id for each in release.advisories) or "none"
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
            return msgspec.json.encode(_cyclonedx(report)), "application/vnd.cyclonedx+json"
    raise Invalid(f"format: {form!r} is not json, csv or cyclonedx")


def _cyclonedx(report: UseReport) -> dict[str, object]:
    components, vulnerabilities = [], []
    for release in report.releases:
        ref = f"{release.layer}/{release.project}@{release.version}"
        components.append(_component(release, ref))
        for each in release.advisories or ():
            vulnerability = {
                "id": each.id,
                "description": each.summary,
                "ratings": [{"severity": _SEVERITIES.get(each.severity, each.severity)}],
                "affects": [{"ref": ref}],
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
        "metadata": {"timestamp": iso(time.time()), "tools": {"components": [tool]}},
        "components": components,
        **({"vulnerabilities": vulnerabilities} if vulnerabilities else {}),
    }


def _component(release: ReleaseInUse, ref: str) -> dict[str, object]:
    facts = {
        "layer": release.layer,
        "users": release.users,
        "downloads": release.downloads,
        "advisories": "not checked" if release.advisories is None else len(release.advisories),
    }
    component: dict[str, object] = {
        "type": "library",
        "bom-ref": ref,
        "name": release.project,
        "version": release.version,
        "purl": f"pkg:pypi/{release.project}@{quote(release.version, safe='')}",
        "properties": [{"name": f"wheelgate:{k}", "value": str(v)} for k, v in facts.items()],
    }
    if text := release.license:
        component["licenses"] = [
            {"expression": text} if release.is_spdx else {"license": {"name": text}}
        ]
    return component

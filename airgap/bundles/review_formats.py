"""A bundle's changes as a table, as CSV and as CycloneDX."""

import msgspec

from wheelgate.airgap.bundles.review import Change, Review
from wheelgate.formats.spreadsheet import csv_text
from wheelgate.services.history.report_formats import Component, advisories_cell, cyclonedx

HEADINGS = (
    *("Action", "Index", "Project", "Version", "File", "Type", "SHA-256", "Licence"),
    *("Advisories", "Provenance", "Asked for by", "Detail"),
)


def cells(change: Change) -> list[str]:
    action = f"{change.action} (restated)" if change.is_restated else change.action
    facts = ["", "", ""]
    if change.filename:
        facts[:2] = change.license or "unknown", advisories_cell(change.advisories)
    if change.action == "add":
        facts[2] = "yes" if change.has_provenance else "no"
    return [
        *(action, change.index, change.project, change.version, change.filename, change.kind),
        *(change.sha256, *facts, ", ".join(change.inputs), change.detail),
    ]


def signatures(review: Review) -> str:
    """Whether the signatures were checked, and against what."""
    if not review.checked_against:
        return "not checked"
    signers, trusted = ", ".join(review.bundle.signers), ", ".join(review.checked_against)
    return f"valid from {signers}; checked against {trusted}"


def as_csv(review: Review) -> str:
    return csv_text([HEADINGS, *map(cells, review.changes)])


def as_cyclonedx(review: Review) -> bytes:
    """Each file is a component. Changes to anything else are properties of the document."""
    facts = [("bundle", review.bundle.id), ("signatures", signatures(review))]
    components = []
    for change in review.changes:
        action = cells(change)[0]
        if not change.filename:
            place = f"{change.index}/{change.project}" if change.project else ""
            facts.append((action, " ".join(filter(None, (place, change.sha256, change.detail)))))
            continue
        own = {"action": action, "layer": change.index, "filename": change.filename}
        own |= {"type": change.kind, "detail": change.detail}
        components.append(
            Component(
                f"{action}:{change.index}/{change.filename}",
                change.project,
                change.version,
                change.license,
                change.is_spdx,
                change.advisories,
                [*((k, v) for k, v in own.items() if v), *(("input", i) for i in change.inputs)],
                change.sha256,
                is_excluded=change.action in ("withdraw", "delete", "purge", "hide"),
            )
        )
    return msgspec.json.encode(cyclonedx(components, facts))

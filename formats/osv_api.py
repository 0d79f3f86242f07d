"""The requests and responses of OSV's query API."""

from collections.abc import Iterable
from typing import Annotated, Any
from urllib.parse import unquote

import msgspec
from msgspec import Meta, Struct

from wheelgate.core.errors import Invalid
from wheelgate.core.names import NormalizedName, normalise, parse_version
from wheelgate.core.times import iso, normalise_time
from wheelgate.formats.osv import Advisory

MAX_QUERIES = 1000
_Text = Annotated[str, Meta(max_length=500)]
_PURL = "pkg:pypi/"


class _Package(Struct):
    name: _Text = ""
    ecosystem: _Text = ""
    purl: _Text = ""


class _Query(Struct):
    package: _Package
    version: _Text = ""


class _Batch(Struct):
    queries: Annotated[list[_Query], Meta(max_length=MAX_QUERIES)]


def parse_queries(body: bytes, is_batch: bool) -> list[tuple[NormalizedName, str]]:
    """The project and version that each query names. Raises Invalid."""
    try:
        if is_batch:
            return list(map(_release, msgspec.json.decode(body, type=_Batch).queries))
        return [_release(msgspec.json.decode(body, type=_Query))]
    except (ValueError, RecursionError) as error:
        raise Invalid(f"The body is not an OSV query: {error}") from error


def _release(query: _Query) -> tuple[NormalizedName, str]:
    package, version = query.package, query.version
    if package.purl.lower().startswith(_PURL):
        path = package.purl[len(_PURL) :].partition("#")[0].partition("?")[0]
        name, _, in_purl = map(unquote, path.partition("@"))
        if version and in_purl:
            raise Invalid("A query has a version in its purl or beside it, not both")
        version = version or in_purl
    elif package.ecosystem.lower() == "pypi" and not package.purl:
        name = package.name
    else:
        raise Invalid("Only packages of the PyPI ecosystem can be looked up here")
    if not version.strip():
        raise Invalid("A query needs a version")
    return normalise(name), version.strip()


def records(advisories: Iterable[Advisory], is_brief: bool = False) -> list[dict[str, Any]]:
    """One for each id, with what is kept of it. A brief one is as a batch's answer lists it."""
    by_id: dict[str, list[Advisory]] = {}
    for advisory in advisories:
        by_id.setdefault(advisory.id, []).append(advisory)
    return [
        {"id": name, "modified": _modified(parts[0])} | ({} if is_brief else _details(parts))
        for name, parts in sorted(by_id.items())
    ]


def _modified(advisory: Advisory) -> str:
    """Clients insist on a time, so a record that has none gets the start of 1970."""
    return normalise_time(advisory.modified) or iso(0)


def _details(parts: list[Advisory]) -> dict[str, Any]:
    first = parts[0]
    return {
        "aliases": first.other_names,
        "summary": first.summary,
        "affected": list(map(_affected, dict.fromkeys(parts))),
        "database_specific": {"severity": first.rating.upper()},
    }


def _affected(advisory: Advisory) -> dict[str, Any]:
    # pip-audit stops at a fixed version that it cannot parse.
    ranges = (
        [{kind: value} for kind, value in events if kind != "fixed" or parse_version(value)]
        for events in advisory.ranges
    )
    return {
        "package": {"name": advisory.project, "ecosystem": "PyPI"},
        "ranges": [{"type": "ECOSYSTEM", "events": events} for events in ranges],
        "versions": advisory.versions.split(),
    }

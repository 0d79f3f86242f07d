"""The projects, files and advisories that a history draws on."""

from dataclasses import dataclass
from functools import cache

from tests.support.dists import Dist, sdist, wheel

PROJECTS = ("acme", "tool", "lib", "util")
VERSIONS = ("1.0", "2.0", "3.0")
SHAPES = ("attested", "wheel", "sdist", "windows")
"""Each source can have these four files of a project. `windows` is under the AGPL."""
UPSTREAM_YEARS = {"attested": 2020, "wheel": 2022, "sdist": 2020, "windows": None}
ADVISORIES = (
    ("MAL-1", "util", "2.0"),
    ("MAL-2", "acme", "1.0"),
    ("GHSA-1", "lib", "1.0"),
    ("GHSA-2", "tool", "2.0"),
)


@dataclass(frozen=True)
class File:
    """One file as one index holds it. A `year` of None means that it was uploaded just now."""

    dist: Dist
    shape: str
    layer: str
    year: int | None = None
    yanked: bool = False
    deleted: bool = False
    removed: bool = False
    """The upstream has stopped listing it."""


@cache
def dist_of(source, project, shape):
    """Sources use the same filenames for different bytes, so a namesake always shows."""
    fields = f"Summary: From {source}"
    if shape == "sdist":
        return sdist(project, "2.0", fields=fields)
    if shape == "windows":
        fields += "\nLicense: AGPL-3.0-only"
        return wheel(project, "3.0", tag="py3-none-win_amd64", fields=fields)
    return wheel(project, "1.0" if shape == "attested" else "2.0", fields=fields)


def osv_records():
    return [
        {
            "id": name,
            "modified": "2024-01-01T00:00:00Z",
            "database_specific": {"severity": "HIGH"},
            "affected": [
                {"package": {"ecosystem": "PyPI", "name": project}, "versions": [version]}
            ],
        }
        for name, project, version in ADVISORIES
    ]

"""The real projects: their pages and wheels, downloaded from PyPI once."""

import asyncio
import hashlib
import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urljoin

import aiohttp
from packaging.tags import sys_tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from benchmarks.catalog import Catalog, Entry
from benchmarks.errors import require
from benchmarks.paths import BIN, WORK
from benchmarks.processes import run
from wheelgate.config.loading import pypi_url

SETS = {
    "tuning": "black boto3 fastapi flask pandas requests sphinx sqlalchemy uvicorn",
    "unseen": "aiohttp django gevent ipython mypy pylint pymongo twisted",
}
"""Top-level requirements. A set is these and all that they depend on."""

CUTOFF = "2027-01-01T00:00:00Z"
"""Later files are left out, so that a set stays the same as PyPI grows."""

_TAGS = frozenset(sys_tags())


@dataclass(frozen=True)
class ProjectSet:
    requirements: list[str]
    pins: dict[str, str]
    catalog: Catalog


async def project_set(name: str) -> ProjectSet:
    key = hashlib.sha256(f"{SETS[name]} {CUTOFF}".encode()).hexdigest()[:8]
    catalog = Catalog(WORK / "sets" / f"{name}-{sys.implementation.cache_tag}-{key}")
    requirements, saved = SETS[name].split(), catalog.folder / "pins.json"
    if not saved.exists():
        print(f"Downloading the {name} set", file=sys.stderr)
        shutil.rmtree(catalog.folder, ignore_errors=True)
        pins = await _resolve(requirements, catalog.create().folder)
        # A resolver may try a project's newest release before it learns of a limit.
        newest = await _resolve(list(pins), catalog.folder, "--no-deps")
        connector = aiohttp.TCPConnector(limit=6)
        async with aiohttp.ClientSession(
            connector=connector, raise_for_status=True, trust_env=True
        ) as session:
            await asyncio.gather(
                *(_download(session, catalog, p, {pins[p], newest[p]}) for p in pins)
            )
        saved.write_text(json.dumps(pins))
    return ProjectSet(requirements, json.loads(saved.read_text()), catalog)


async def _resolve(requirements: list[str], folder: Path, *options: str) -> dict[str, str]:
    listed = folder / "requirements.in"
    listed.write_text("\n".join(requirements))
    output = await run(
        *(BIN / "uv", "pip", "compile", listed, "--no-config", "--no-header", "--no-annotate"),
        *("--python", sys.executable, "--only-binary", ":all:", *options),
        *("--exclude-newer", CUTOFF, "--default-index", pypi_url()),
    )
    return dict(line.split("==") for line in output.split())


def _is_candidate(entry: Entry, versions: set[str]) -> bool:
    """pip and uv may prefer different wheels of a release, so all that fit are held."""
    try:
        _, version, _, tags = parse_wheel_filename(entry["filename"])
    except InvalidWheelFilename:
        return False
    return version in map(Version, versions) and not _TAGS.isdisjoint(tags)


async def _download(
    session: aiohttp.ClientSession, catalog: Catalog, project: str, versions: set[str]
) -> None:
    url = f"{pypi_url()}{project}/"
    async with session.get(url, headers={"Accept": "application/vnd.pypi.simple.v1+json"}) as got:
        page = json.loads(await got.read())
    entries = [entry for entry in page["files"] if (entry.get("upload-time") or "") < CUTOFF]
    # Oldest first, which is near PyPI's order, whatever a mirror in between made of it.
    entries.sort(key=lambda entry: entry.get("upload-time") or "")
    for entry in (entry for entry in entries if _is_candidate(entry, versions)):
        async with session.get(urljoin(url, entry["url"])) as got:
            wheel = await got.read()
        is_intact = hashlib.sha256(wheel).hexdigest() == entry["hashes"]["sha256"]
        require(is_intact, f"{entry['filename']} arrived damaged")
        (catalog.files / entry["filename"]).write_bytes(wheel)
    catalog.add_page(project, entries, page["versions"])

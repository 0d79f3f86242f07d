"""What `every-route-and-command` works on, all in proportion to its number of files."""

import json
import time
from pathlib import Path

import msgspec
from sqlalchemy import Connection

from benchmarks.synthetic import wheel_bytes, wheel_name
from wheelgate.store.tables import download_records, exposures, hosted, people, provenance, rules

WHEEL = wheel_name("wide", "1.0")
CLIENTS = 5


def releases(files: int) -> list[tuple[str, str]]:
    """Half of the files are one project's, and the rest are ten to a project."""
    wide = [("wide", f"1.{n}") for n in range(files // 2)]
    return wide + [(f"narrow-{n // 10}", f"1.{n % 10}") for n in range(files // 2)]


def wheelhouse(folder: Path, wanted: list[tuple[str, str]]) -> Path:
    folder.mkdir()
    for release in wanted:
        (folder / wheel_name(*release)).write_bytes(wheel_bytes(*release, 4096))
    return folder


def write_advisories(path: Path, files: int) -> Path:
    """One in a hundred is about the public project."""
    ranges = [{"type": "ECOSYSTEM", "events": [{"introduced": "0"}, {"fixed": "9000"}]}]
    names = (f"bad-{number}" if number % 100 else "public" for number in range(files))
    affected = ({"package": {"ecosystem": "PyPI", "name": n}, "ranges": ranges} for n in names)
    records = [{"id": f"PYSEC-{n}", "affected": [each]} for n, each in enumerate(affected)]
    path.write_text(json.dumps(records))
    return path


def indexes_document(upstream: str, count: int) -> str:
    """Teams, each with a hosted index, an overlay and a role."""
    teams = (
        f'[index.own-{n}]\nhosted = true\n[index.team-{n}]\nlayers = ["own-{n}", "pypi"]\n'
        f'[role.team-{n}]\ngrants = ["write:team-{n}:*"]\n'
        for n in range(count // 2)
    )
    return f'[index.pypi]\nupstream = "{upstream}"\n{"".join(teams)}'


def _provenance(sha256: str) -> bytes:
    """It names the file, and is not signed."""
    statement = {"subject": [{"name": WHEEL, "digest": {"sha256": sha256}}]}
    attestation = {
        "version": 1,
        "verification_material": {"certificate": b"", "transparency_entries": [{}]},
        "envelope": {"statement": msgspec.json.encode(statement), "signature": b""},
    }
    bundles = [{"publisher": {}, "attestations": [attestation]}]
    return msgspec.json.encode({"version": 1, "attestation_bundles": bundles})


def seed(connection: Connection, files: int) -> None:
    """Downloads of every file; for every ten files a person, block, waiver and exposure."""
    now = time.time()
    records = [
        download_records.Record(
            *(project, version, wheel_name(project, version), "local", "main"),
            *(f"client-{client}", f"token {client}", f"10.0.0.{client}", now - 60, now - 1, 3),
        )
        for project, version in releases(files)
        for client in range(CLIENTS)
    ]
    download_records.add(connection, records)
    for n in range(files // 10):
        name, about = f"person-{n}", ("Seeded", "bench", now)
        people.save(connection, people.Person(name, name, "sso", name, "", now, now))
        rules.save(connection, rules.Block(f"evil-{n}<2", False, *about))
        rules.save(connection, rules.Waiver("main", f"urgent-{n}==2", *about, now + 3600))
        hit = "wide", f"1.{n}", "local", "seeded", "Seeded", CLIENTS, now
        exposures.add(connection, exposures.Exposure(exposures.next_id(connection), *hit))
    row = next(row for row in hosted.listed(connection, "local") if row.filename == WHEEL)
    origin = provenance.upload_origin(row.sha256, row.upload_time)
    provenance.save(connection, "wide", WHEEL, origin, _provenance(row.sha256))

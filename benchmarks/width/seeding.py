"""Filling a hosted index through the store, which is far quicker than uploading."""

import hashlib
from contextlib import closing

from sqlalchemy import Connection

from benchmarks.servers import Wheelgate
from benchmarks.synthetic import wheel_name
from wheelgate.config.loading import load
from wheelgate.core.actors import Actor
from wheelgate.core.names import NormalizedName
from wheelgate.hosted.distributions import identity_of
from wheelgate.store.store import open_store
from wheelgate.store.tables import hosted, journal

FILES_PER_PROJECT = 100


def _row(project: NormalizedName, version: str) -> hosted.HostedFile:
    filename = wheel_name(project, version)
    sha256 = hashlib.sha256(filename.encode()).hexdigest()
    return hosted.HostedFile(
        project=project,
        index_name="local",
        filename=filename,
        version=version,
        identity=identity_of(filename, version),
        sha256=sha256,
        size=50_000,
        upload_time="2024-01-01T00:00:00.000000Z",
        requires_python=">=3.9",
        metadata_sha256=sha256,
    )


def _write(connection: Connection, projects: list[NormalizedName]) -> None:
    for project in projects:
        rows = [_row(project, f"1.{number}") for number in range(FILES_PER_PROJECT)]
        hosted.own(connection, "local", project, "A seeded project")
        hosted.save(connection, *rows)
        journal.append(connection, Actor("bench"), (row.entry("add file") for row in rows))


async def seed_hosted(server: Wheelgate, files: int) -> list[NormalizedName]:
    """Rows only: the files are listed and journalled, and cannot be downloaded."""
    projects = [NormalizedName(f"seeded-{number}") for number in range(files // FILES_PER_PROJECT)]
    with closing(open_store(load(server.config, environ={}))) as store:
        await store.db.write(_write, projects)
    return projects

"""Download history: `who` among many downloads, and what recording costs a warm file."""

import time
from contextlib import closing

from sqlalchemy import Connection

from benchmarks import synthetic
from benchmarks.client import FILE
from benchmarks.errors import require
from benchmarks.width.lab import Figure, Figures, Lab, scenario
from benchmarks.width.meters import compared
from wheelgate.auth.principals import OPERATOR
from wheelgate.config.loading import load
from wheelgate.services.history.records import DownloadHistory
from wheelgate.store.store import open_store
from wheelgate.store.tables import download_records

PER_RECORD = 200
"""A client's downloads of one file, which are one row."""
CLIENTS = 2500
VERSIONS = 10


def _seed(connection: Connection, project: str) -> None:
    now = time.time()
    records = [
        download_records.Record(
            *(project, f"1.{version}", f"{project}-1.{version}.tar.gz", "pypi", "main"),
            *(f"client-{client}", f"token {client}", f"10.0.{client // 250}.{client % 250}"),
            *(now - 1000, now - client / 10, PER_RECORD),
        )
        for version in range(VERSIONS)
        for client in range(CLIENTS)
    ]
    download_records.add(connection, records)


@scenario(5_000_000, f"downloads, {PER_RECORD} to a record")
async def history(lab: Lab, downloads: int) -> Figures:
    catalog = lab.catalog()
    wheel = synthetic.add_project(catalog, "small")
    upstream = await lab.upstream(catalog)
    server = await lab.serve(upstream)
    settings = load(server.config, environ={})
    with closing(open_store(settings)) as store:
        for number in range(max(1, downloads // (PER_RECORD * CLIENTS * VERSIONS))):
            await store.db.write_nondurable(_seed, f"seeded{number}")
        records = DownloadHistory(store.db, settings.download_history)
        for label, version, count in (("a release", "1.0", 1), ("a project", None, VERSIONS)):
            started = time.perf_counter()
            found = await records.who(OPERATOR, "seeded0", version, None)
            seconds = time.perf_counter() - started
            require(len(found.who) == count * CLIENTS, f"who found {len(found.who)}")
            yield Figure(f"who, for {label}: {len(found.who):,} rows", seconds * 1000, "ms")
    servers = {"off": await lab.serve(upstream, 'download_history = "0s"'), "on": server}
    files = {}
    for label, each in servers.items():
        url = (await lab.get(each.page("small"))).file_url(wheel.name)
        files[f"warm file with history {label}"] = await lab.get(url, FILE), FILE
    async for figure in compared(files):
        yield figure

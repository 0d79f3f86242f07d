"""Helpers that unpack a released version's fixtures and check what they serve."""

import hashlib
import json
import tarfile
from contextlib import asynccontextmanager

import pytest
from sqlalchemy import create_engine, inspect

from tests.airgap.commands import wheelgate
from tests.released.make import HERE
from tests.support.dists import wheel
from tests.support.gateway import Gateway

each_fixture = pytest.mark.parametrize("fixture", sorted(HERE.glob("[0-9]*")), ids=lambda p: p.name)


def unpack(path, folder):
    with tarfile.open(path) as archive:
        archive.extractall(folder, filter="data")


def new_gateway(fixture, folder, database):
    top = f'database = "{database}"\n' if database else ""
    return Gateway(folder / "gate", top + (fixture / "settings.toml").read_text())


def old_gateway(fixture, folder, database):
    """A gateway, not yet started, on the store that the released version left."""
    gate = new_gateway(fixture, folder, database)
    unpack(fixture / ("postgres-data.tar.xz" if database else "data.tar.xz"), gate.folder)
    if database:
        query(gate, database, (fixture / "postgres.sql").read_text())
    return gate


def old_backup(fixture, folder):
    unpack(fixture / "backup.tar.xz", folder)
    return folder / "backup"


def query(gate, database, sql):
    engine = create_engine(database or f"sqlite:///{gate.data}/wheelgate.db")
    with engine.begin() as connection:
        result = connection.exec_driver_sql(sql, execution_options={"no_parameters": True})
        rows = list(map(tuple, result)) if result.returns_rows else None
    engine.dispose()
    return rows


def rows_by_table(gate, database):
    engine = create_engine(database or f"sqlite:///{gate.data}/wheelgate.db")
    with engine.connect() as connection:
        found = {
            table: list(map(dict, connection.exec_driver_sql(f"SELECT * FROM {table}").mappings()))
            for table in inspect(connection).get_table_names()
        }
    engine.dispose()
    return found


@asynccontextmanager
async def running(gate):
    try:
        yield await gate.start()
    finally:
        await gate.stop()


async def assert_token_works(gate, fixture, name):
    secret = json.loads((fixture / "tokens.json").read_text())[name]
    assert (await gate.upload(wheel("private", "4.0"), token=secret)).status == 200
    assert (await gate.upload(wheel("other"), token=secret)).status == 403


async def assert_served(gate):
    files = await gate.files("public") | await gate.files("private")
    assert {name: file["yanked"] for name, file in files.items()} == {
        "public-1.0-py3-none-any.whl": False,
        "private-1.0-py3-none-any.whl": False,
        "private-2.0-py3-none-any.whl": "broken",
    }
    for name, file in files.items():
        path = f"/packages/main/{name.partition('-')[0]}/-/{name}"
        for suffix, hashes in (("", file["hashes"]), (".metadata", file["core-metadata"])):
            body = (await gate.get(path + suffix)).body
            assert hashlib.sha256(body).hexdigest() == hashes["sha256"]
    assert (await gate.simple("public", "pypi")).headers["X-PyPI-Last-Serial"] == "7"
    await wheelgate(gate, "check")

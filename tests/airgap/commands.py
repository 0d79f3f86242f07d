"""Running commands, and looking at what a store holds."""

import asyncio
import json
from contextlib import chdir

from click.testing import CliRunner

from tests.support.programs import Ran
from wheelgate.core.errors import WheelgateError
from wheelgate.gateway.cli import cli
from wheelgate.store.db import dump, schema


async def wheelgate(gate, *arguments, code=0):
    """The command line in this process, which saves starting an interpreter for each call."""

    def invoke():
        with chdir(gate.folder):
            return CliRunner().invoke(cli, list(map(str, arguments)))

    result = await asyncio.to_thread(invoke)
    err = result.stderr
    if isinstance(result.exception, WheelgateError):
        err += str(result.exception)
    elif result.exception and not isinstance(result.exception, SystemExit):
        raise result.exception
    assert result.exit_code == code, result.stdout + err
    return Ran(code, result.stdout, err)


async def report(gate, *arguments, code=0):
    return json.loads((await wheelgate(gate, *arguments, "--json", code=code)).out)


async def contents(gate):
    """The rows that say what is served, and the blobs."""
    passing = (schema.changes, schema.counters, schema.downloads, schema.misses)

    def rows(connection):
        tables = (table for table in schema.tables.sorted_tables if table not in passing)
        return {table.name: list(dump.rows_of(connection, table)) for table in tables}

    store = gate.running.app.store
    return await store.db.read(rows), sorted(store.blobs.every())


def blob_of(gate, dist):
    return gate.data / "blobs" / dist.sha256[:2] / dist.sha256[2:]


def damage(path):
    path.write_bytes(bytes(path.stat().st_size))

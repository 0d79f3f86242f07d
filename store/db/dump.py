"""Every table as lines of JSON, the same whichever database holds it.

A line with an object begins a table, and each line with an array is one of its rows.
"""

from base64 import b64decode
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any

import msgspec
from sqlalchemy import Connection, LargeBinary, MetaData, Row, Table, select, tuple_

from wheelgate.core.batches import batches
from wheelgate.store.db import schema
from wheelgate.store.db.changes import EVERYTHING, invalidate

ROWS_AT_ONCE = 1000
BODIES_AT_ONCE = 20
Record = tuple[Table, dict[str, Any]]


def _binary(table: Table) -> list[str]:
    return [column.name for column in table.c if isinstance(column.type, LargeBinary)]


def _at_once(table: Table) -> int:
    return BODIES_AT_ONCE if _binary(table) else ROWS_AT_ONCE


def rows_of(connection: Connection, table: Table) -> Iterator[Row[Any]]:
    """In slices by key, since not every driver streams a result."""
    key = list(table.primary_key)
    first = query = select(table).order_by(*key).limit(_at_once(table))
    while rows := connection.execute(query).all():
        yield from rows
        query = first.where(tuple_(*key) > tuple(rows[-1]._mapping[column] for column in key))


def write(connection: Connection, out: Callable[[bytes], object]) -> int:
    """Returns the number of rows."""
    encode, count = msgspec.json.Encoder().encode_lines, 0
    for table in schema.tables.sorted_tables:
        out(encode([{"table": str(table.name), "columns": [str(c.name) for c in table.c]}]))
        for batch in batches(rows_of(connection, table), _at_once(table)):
            out(encode(map(tuple, batch)))
            count += len(batch)
    return count


def read(lines: Iterable[bytes], tables: MetaData) -> Iterator[Record]:
    """The rows, for the tables of the revision that wrote them.

    Raises ValueError or LookupError for what `write` did not write.
    """
    table, columns, binary = schema.state, [], []
    for value in map(msgspec.json.decode, lines):
        if isinstance(value, dict):
            table, columns = tables.tables[value["table"]], value["columns"]
            if set(columns) != set(table.c.keys()):
                raise ValueError(f"{table.name} has the wrong columns")
            binary = _binary(table)
            continue
        row = dict(zip(columns, value, strict=True))
        yield table, row | {name: b64decode(row[name]) for name in binary if row[name] is not None}


def occupied(connection: Connection) -> list[str]:
    """The tables that have rows, leaving out those that a new store may have them in."""
    return [
        table.name
        for table in schema.tables.sorted_tables
        if table.name not in (schema.changes.name, schema.state.name, schema.counters.name)
        and connection.execute(select(*table.primary_key).limit(1)).first()
    ]


def insert(connection: Connection, records: Iterable[Record]) -> int:
    """Returns the number of rows."""
    count = 0
    for table, group in groupby(records, key=lambda record: record[0]):
        for batch in batches((row for _, row in group), _at_once(table)):
            # This store's running processes have their own places in its feed of changes.
            if table.name != schema.changes.name:
                connection.execute(table.insert(), batch)
            count += len(batch)
    return count


def load(connection: Connection, records: Iterable[Record]) -> int:
    """Fill a store that is not `occupied`. Returns the number of rows."""
    for table in (schema.state, schema.counters):
        connection.execute(table.delete())
    invalidate(connection, EVERYTHING)
    return insert(connection, records)

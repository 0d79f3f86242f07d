"""Statement shapes that the store's modules share."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    CursorResult,
    Insert,
    Select,
    Table,
    and_,
    bindparam,
    func,
    select,
)


def matching(table: Table, *columns: str) -> ColumnElement[bool]:
    """Each column equals the parameter of its name."""
    return and_(*(table.c[name] == bindparam(name) for name in columns))


class ProjectFiles:
    """Queries on a table that has a row for each file of each project of each index."""

    def __init__(self, table: Table) -> None:
        self.every = select(table).where(matching(table, "index_name", "project"))
        self._one = self.every.where(matching(table, "filename"))
        self._some = self.every.where(table.c.filename.in_(bindparam("filenames", expanding=True)))

    def among(
        self, connection: Connection, index: str, project: str, filenames: Sequence[str]
    ) -> CursorResult[Any]:
        """With no filenames, every row of the project."""
        where = {"index_name": index, "project": project}
        if len(filenames) == 1:  # A list is compiled again each time.
            return connection.execute(self._one, {**where, "filename": filenames[0]})
        statement = self._some if filenames else self.every
        return connection.execute(statement, {**where, "filenames": filenames})


@cache
def _upsert(dialect: str, table: Table, replaced: frozenset[str], added: tuple[str, ...]) -> Insert:
    insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    keys = [column.name for column in table.primary_key]
    updates = {name: insert.excluded[name] for name in replaced.difference(keys)}
    updates |= {name: table.c[name] + insert.excluded[name] for name in added}
    statement: Insert = (
        insert.on_conflict_do_update(index_elements=keys, set_=updates)
        if updates
        else insert.on_conflict_do_nothing()
    )
    return statement


def upsert(
    connection: Connection,
    table: Table,
    *rows: Mapping[str, Any],
    replace: Iterable[str] | None = None,
    add: tuple[str, ...] = (),
) -> None:
    """Insert rows. Where one exists, `replace` those columns (by default all); `add` to these."""
    if rows:
        replaced = frozenset(rows[0] if replace is None else replace)
        statement = _upsert(connection.dialect.name, table, replaced, add)
        connection.execute(statement, rows[0] if len(rows) == 1 else list(rows))


@cache
def _highest(table: Table) -> Select[Any]:
    return select(func.max(*table.primary_key))


def last_id(connection: Connection, table: Table) -> int:
    """The highest id. There is one writer at a time, so the next is one more, with no gaps."""
    return connection.scalar(_highest(table)) or 0

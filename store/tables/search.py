"""The search of hosted and cached projects by name and summary."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, and_, func, or_, select

from wheelgate.core.names import ROOT, NormalizedName, fold
from wheelgate.store.db.schema import hosted_projects, page_heads
from wheelgate.store.tables.scope import Globs, Scope, named


class Candidate(NamedTuple):
    """A project that matches a search."""

    layer: str
    project: NormalizedName
    summary: str


class _SearchedLayer(NamedTuple):
    """The part of one layer that is searched."""

    layer: str
    table: Table
    globs: Globs

    def names(
        self, connection: Connection, test: ColumnElement[bool], limit: int, shortest: bool = False
    ) -> list[NormalizedName]:
        """For a test of the name alone, which the key can answer."""
        c = self.table.c
        order = [func.length(c.project)] if shortest else []
        return self._select(connection, (c.index_name == self.layer) & test, order, limit)

    def scan(
        self, connection: Connection, test: ColumnElement[bool], limit: int
    ) -> list[NormalizedName]:
        # Appending nothing keeps the planner off the key: by it, rows are read in no order on
        # disk, which takes ten times as long as reading the table through.
        in_layer = self.table.c.index_name + "" == self.layer
        return self._select(connection, test & in_layer, [], limit)

    def _select(
        self,
        connection: Connection,
        test: ColumnElement[bool],
        order: Sequence[ColumnElement[int]],
        limit: int,
    ) -> list[NormalizedName]:
        project = self.table.c.project
        query = select(project).where(test, named(self.table, self.globs), project != ROOT)
        return list(connection.scalars(query.order_by(*order, project).limit(limit)))


def _contains(connection: Connection, column: ColumnElement[str], word: str) -> ColumnElement[bool]:
    if not word.isascii():  # Neither database can be counted on to know these letters' cases.
        cases = ("|".join(map(re.escape, sorted({c, c.lower(), c.upper()}))) for c in word)
        return column.regexp_match("".join(f"({each})" for each in cases))
    # SQLite's LIKE ignores case as it is, and lowering every row first would double the scan.
    like = column.like if connection.dialect.name == "sqlite" else column.ilike
    escaped = word.replace("/", "//").replace("%", "/%").replace("_", "/_")
    return like(f"%{escaped}%", escape="/")


def find(
    connection: Connection,
    scope: Scope,
    cached: Collection[str],
    words: Sequence[str],
    start: int,
    stop: int,
) -> list[Candidate]:
    """A slice of the projects that have every word; with no words, of them all.

    Names come first, the shortest ahead, so an exact name leads. They are read from the key alone,
    and summaries only if the names do not fill the slice.
    """
    layers = [
        _SearchedLayer(layer, page_heads if layer in cached else hosted_projects, globs)
        for layer, globs in scope.items()
    ]
    found: list[tuple[_SearchedLayer, NormalizedName]] = []
    for searched in layers:
        test = and_(
            True, *(_contains(connection, searched.table.c.project, fold(w)) for w in words)
        )
        found += ((searched, name) for name in searched.names(connection, test, stop, bool(words)))
    if words:
        found.sort(key=lambda each: len(each[1]))
    for searched in layers:
        if words and len(found) < stop:
            c, known = searched.table.c, {name for each, name in found if each is searched}
            tests = [_contains(connection, c.summary, word) for word in words]
            if len(words) > 1:
                in_name = (_contains(connection, c.project, fold(word)) for word in words)
                tests = list(map(or_, tests, in_name))
            names = searched.scan(connection, and_(*tests), stop)
            found += ((searched, name) for name in names if name not in known)
    return _summarised(connection, found[start:stop])


def _summarised(
    connection: Connection, found: list[tuple[_SearchedLayer, NormalizedName]]
) -> list[Candidate]:
    summaries: dict[tuple[str, NormalizedName], str] = {}
    for layer, table in {searched.layer: searched.table for searched, _ in found}.items():
        query = select(table.c.project, table.c.summary).where(
            table.c.index_name == layer, table.c.project.in_([name for _, name in found])
        )
        summaries |= {(layer, row[0]): row[1] or "" for row in connection.execute(query)}
    return [
        Candidate(searched.layer, name, summaries[searched.layer, name]) for searched, name in found
    ]

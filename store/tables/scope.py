"""SQL conditions that narrow a query to the projects that one principal can see."""

from collections.abc import Mapping, Sequence

from sqlalchemy import ColumnElement, Table, false, or_, true

Globs = Sequence[str] | None
"""Over normalised names. None is every project."""

Scope = Mapping[str, Globs]
"""By index. An index that is not in it is not seen at all."""


def named(table: Table, globs: Globs) -> ColumnElement[bool]:
    if globs is None:
        return true()
    # A normalised name has neither of LIKE's own wildcards in it.
    patterns = (glob.replace("*", "%").replace("?", "_") for glob in globs)
    return or_(false(), *map(table.c.project.like, patterns))


def within(table: Table, scope: Scope) -> ColumnElement[bool]:
    each = ((table.c.index_name == index) & named(table, globs) for index, globs in scope.items())
    return or_(false(), *each)

"""What policy has learnt about files that their pages do not say."""

from typing import Literal, NamedTuple

from sqlalchemy import Connection, select

from wheelgate.store.db.changes import invalidate
from wheelgate.store.db.schema.provenance import file_facts
from wheelgate.store.db.statements import matching, upsert

FACTS = "+facts"
"""The scope of changes to these."""
Kind = Literal["license", "publisher"]
_OF_PROJECT = select(file_facts).where(matching(file_facts, "project", "kind"))


class Fact(NamedTuple):
    """A row of `file_facts`, in the order of its columns."""

    project: str
    kind: Kind
    index_name: str
    filename: str
    stamp: str
    """Identifies what it was learnt from. With another stamp, it must be learnt again."""
    value: str


def of_project(connection: Connection, project: str, kind: Kind) -> list[Fact]:
    rows = connection.execute(_OF_PROJECT, {"project": project, "kind": kind})
    return list(map(Fact._make, rows))


def save(connection: Connection, facts: list[Fact]) -> None:
    upsert(connection, file_facts, *(fact._asdict() for fact in facts))
    for fact in facts:
        invalidate(connection, FACTS, fact.project)

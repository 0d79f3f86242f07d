"""The tables of attestations, and of what policy has learnt about files."""

from sqlalchemy import LargeBinary, Table

from wheelgate.store.db.schema.columns import key, required, tables

provenance = Table(
    "provenance",
    tables,
    *map(key, ("project", "filename", "origin")),
    required("body", LargeBinary),
)

file_facts = Table(
    "file_facts",
    tables,
    *map(key, ("project", "kind", "index_name", "filename")),
    *map(required, ("stamp", "value")),
)

"""The table of applied settings."""

from sqlalchemy import Column, Double, Table, Text

from wheelgate.store.db.schema.columns import Id, key, required, tables

settings_revisions = Table(
    "settings_revisions",
    tables,
    key("id", Id),
    required("at", Double),
    required("actor"),
    Column("via", Text),
    required("summary"),
    required("document"),
)

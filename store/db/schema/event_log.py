"""The table of events."""

from sqlalchemy import Column, Double, Index, Table, Text

from wheelgate.store.db.schema.columns import Id, key, required, tables

events = Table(
    "events",
    tables,
    key("id", Id),
    required("kind"),
    Column("at", Double),
    *(Column(name, Text) for name in ("actor", "via", "index_name", "through", "project")),
    *(Column(name, Text) for name in ("version", "subject", "reason")),
    required("details"),
    Index("events_by_project", "project", "id"),
    Index("events_by_kind", "kind", "id"),
)

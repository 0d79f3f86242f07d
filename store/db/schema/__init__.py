"""The tables. A change here needs a revision in migrations/versions; a test compares the two."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    LargeBinary,
    Table,
    Text,
)

from wheelgate.store.db.schema import applied, event_log, history, provenance  # noqa: F401
from wheelgate.store.db.schema.columns import Id, key, required
from wheelgate.store.db.schema.columns import tables as tables

REVISION = "0008"


journal = Table(
    "journal",
    tables,
    key("serial", Id),
    required("index_name"),
    required("project"),
    Column("version", Text),
    required("action"),
    Column("at", BigInteger),
    Column("actor", Text),
    Column("via", Text),
    Index("journal_by_project", "project", "serial"),
)

changes = Table(
    "changes",
    tables,
    key("id", Id),
    required("scope"),
    required("project"),
)

hosted_projects = Table(
    "hosted_projects",
    tables,
    key("index_name"),
    key("project"),
    required("summary"),
    Column("summary_version", Text),
)

hosted_files = Table(
    "hosted_files",
    tables,
    key("project"),
    key("index_name"),
    key("filename"),
    required("version"),
    required("identity"),
    required("sha256"),
    required("size", BigInteger),
    Column("upload_time", Text),
    Column("requires_python", Text),
    Column("metadata_sha256", Text),
    Column("yanked", Text),
    Column("deleted_at", Double),
    required("purged", Boolean),
    Index("hosted_files_by_identity", "project", "index_name", "identity"),
    Index("hosted_files_by_blob", "sha256"),
)

hosted_metadata = Table(
    "hosted_metadata",
    tables,
    key("sha256"),
    required("body", LargeBinary),
)

overrides = Table(
    "overrides",
    tables,
    key("project"),
    key("index_name"),
    key("filename"),
    required("hidden", Boolean),
    Column("yanked", Text),
)

serial_floors = Table(
    "serial_floors",
    tables,
    key("source"),
    key("project"),
    required("serial", BigInteger),
)

# Apart from the bodies, because SQLite rewrites a whole row to change one field.
page_heads = Table(
    "page_heads",
    tables,
    key("index_name"),
    key("project"),
    required("source"),
    required("digest"),
    Column("serial", BigInteger),
    required("checked_at", Double),
    Column("mirror", Text),
    Column("etag", Text),
    Column("last_modified", Text),
    Column("missing_since", Double),
    required("gone", Boolean),
    Column("summary", Text),
    Column("summary_version", Text),
)

page_bodies = Table(
    "page_bodies",
    tables,
    key("index_name"),
    key("project"),
    required("body", LargeBinary),
)

removals = Table(
    "removals",
    tables,
    key("index_name"),
    key("project"),
    key("filename"),
    required("at", Double),
)

cached_files = Table(
    "cached_files",
    tables,
    key("index_name"),
    key("project"),
    key("filename"),
    required("key"),
    required("sha256"),
    required("size", BigInteger),
    required("used_at", Double),
    required("pinned", Boolean),
    Index("cached_files_by_use", "pinned", "used_at"),
    Index("cached_files_by_blob", "sha256"),
)

followed_pages = Table(
    "followed_pages",
    tables,
    key("index_name"),
    key("project"),
    Column("etag", Text),
    Column("key", Text),
    Column("under_index", LargeBinary),
    Column("at_root", LargeBinary),
    Column("stamp", Text),
    Column("version", Text),
    Column("due_at", Double),
    Column("is_public", Boolean),
    Index("followed_pages_by_due", "index_name", "due_at"),
)

downloads = Table(
    "downloads",
    tables,
    key("day"),
    key("index_name"),
    key("project"),
    key("filename"),
    key("agent"),
    required("downloads", BigInteger),
)

misses = Table(
    "misses",
    tables,
    key("index_name"),
    key("project"),
    key("version"),
    required("at", Double),
)

counters = Table(
    "counters",
    tables,
    key("hour", BigInteger),
    key("series"),
    required("value", Double),
)


tokens = Table(
    "tokens",
    tables,
    key("id"),
    required("name"),
    required("owner"),
    required("digest"),
    required("grants"),
    required("roles"),
    required("created_at", Double),
    Column("expires_at", Double),
    Column("used_at", Double),
    Column("parent", Text),
    Column("claims", Text),
    required("is_literal", Boolean),
    Index("tokens_by_name", "owner", "name", unique=True),
    Index("tokens_by_digest", "digest", unique=True),
    Index("tokens_by_parent", "parent"),
)

people = Table(
    "people",
    tables,
    key("id"),
    required("name"),
    required("provider"),
    required("subject"),
    required("groups"),
    required("signed_in_at", Double),
    required("checked_at", Double),
    required("is_gone", Boolean),
    required("is_disabled", Boolean),
    Column("refresh_token", Text),
    Index("people_by_check", "checked_at"),
)

sessions = Table(
    "sessions",
    tables,
    key("key"),
    required("holder"),
    required("is_person", Boolean),
    required("expires_at", Double),
    Index("sessions_by_holder", "holder"),
)

state = Table(
    "state",
    tables,
    key("key"),
    required("value"),
)

blocks = Table(
    "blocks",
    tables,
    key("rule"),
    key("is_hosted", Boolean),
    required("reason"),
    required("actor"),
    required("created_at", Double),
)

waivers = Table(
    "waivers",
    tables,
    key("index_name"),
    key("rule"),
    required("reason"),
    required("actor"),
    required("created_at", Double),
    required("expires_at", Double),
)

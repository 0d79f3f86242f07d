"""The tables. A change here needs a revision in migrations/versions; a test compares the two."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)
from sqlalchemy.types import TypeEngine

REVISION = "0002"

tables = MetaData()
# On SQLite only a plain INTEGER key is the row id.
_Id = BigInteger().with_variant(Integer(), "sqlite")


def _key(name: str, kind: TypeEngine[Any] | type[TypeEngine[Any]] = Text) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: type[TypeEngine[Any]] = Text) -> Column[Any]:
    return Column(name, kind, nullable=False)


journal = Table(
    "journal",
    tables,
    _key("serial", _Id),
    _required("index_name"),
    _required("project"),
    Column("version", Text),
    _required("action"),
    Column("at", BigInteger),
    Column("actor", Text),
    Column("via", Text),
    Index("journal_by_project", "project", "serial"),
)

changes = Table(
    "changes",
    tables,
    _key("id", _Id),
    _required("scope"),
    _required("project"),
)

hosted_projects = Table(
    "hosted_projects",
    tables,
    _key("index_name"),
    _key("project"),
    _required("summary"),
)

hosted_files = Table(
    "hosted_files",
    tables,
    _key("project"),
    _key("index_name"),
    _key("filename"),
    _required("version"),
    _required("identity"),
    _required("sha256"),
    _required("size", BigInteger),
    Column("upload_time", Text),
    Column("requires_python", Text),
    Column("metadata_sha256", Text),
    Column("yanked", Text),
    Column("deleted_at", Double),
    _required("purged", Boolean),
    Index("hosted_files_by_identity", "project", "index_name", "identity"),
    Index("hosted_files_by_blob", "sha256"),
)

hosted_metadata = Table(
    "hosted_metadata",
    tables,
    _key("sha256"),
    _required("body", LargeBinary),
)

overrides = Table(
    "overrides",
    tables,
    _key("project"),
    _key("index_name"),
    _key("filename"),
    _required("hidden", Boolean),
    Column("yanked", Text),
)

serial_floors = Table(
    "serial_floors",
    tables,
    _key("source"),
    _key("project"),
    _required("serial", BigInteger),
)

# Apart from the bodies, because SQLite rewrites a whole row to change one field.
page_heads = Table(
    "page_heads",
    tables,
    _key("index_name"),
    _key("project"),
    _required("source"),
    _required("digest"),
    Column("serial", BigInteger),
    _required("checked_at", Double),
    Column("mirror", Text),
    Column("etag", Text),
    Column("last_modified", Text),
    Column("missing_since", Double),
    _required("gone", Boolean),
    Column("summary", Text),
)

page_bodies = Table(
    "page_bodies",
    tables,
    _key("index_name"),
    _key("project"),
    _required("body", LargeBinary),
)

removals = Table(
    "removals",
    tables,
    _key("index_name"),
    _key("project"),
    _key("filename"),
    _required("at", Double),
)

cached_files = Table(
    "cached_files",
    tables,
    _key("index_name"),
    _key("project"),
    _key("filename"),
    _required("key"),
    _required("sha256"),
    _required("size", BigInteger),
    _required("used_at", Double),
    _required("pinned", Boolean),
    Index("cached_files_by_use", "pinned", "used_at"),
    Index("cached_files_by_blob", "sha256"),
)

followed_pages = Table(
    "followed_pages",
    tables,
    _key("index_name"),
    _key("project"),
    Column("etag", Text),
    Column("key", Text),
    Column("under_index", LargeBinary),
    Column("at_root", LargeBinary),
)

downloads = Table(
    "downloads",
    tables,
    _key("day"),
    _key("index_name"),
    _key("project"),
    _key("filename"),
    _key("agent"),
    _required("downloads", BigInteger),
)

misses = Table(
    "misses",
    tables,
    _key("index_name"),
    _key("project"),
    _key("version"),
    _required("at", Double),
)

counters = Table(
    "counters",
    tables,
    _key("hour", BigInteger),
    _key("series"),
    _required("value", Double),
)


tokens = Table(
    "tokens",
    tables,
    _key("id"),
    _required("name"),
    _required("owner"),
    _required("digest"),
    _required("grants"),
    _required("roles"),
    _required("created_at", Double),
    Column("expires_at", Double),
    Column("used_at", Double),
    Column("parent", Text),
    Column("claims", Text),
    _required("is_literal", Boolean),
    Index("tokens_by_name", "owner", "name", unique=True),
    Index("tokens_by_digest", "digest", unique=True),
    Index("tokens_by_parent", "parent"),
)

people = Table(
    "people",
    tables,
    _key("id"),
    _required("name"),
    _required("provider"),
    _required("subject"),
    _required("groups"),
    _required("signed_in_at", Double),
    _required("checked_at", Double),
    _required("is_gone", Boolean),
    _required("is_disabled", Boolean),
    Column("refresh_token", Text),
    Index("people_by_check", "checked_at"),
)

sessions = Table(
    "sessions",
    tables,
    _key("key"),
    _required("holder"),
    _required("is_person", Boolean),
    _required("expires_at", Double),
    Index("sessions_by_holder", "holder"),
)

audit = Table(
    "audit",
    tables,
    _key("id", _Id),
    _required("at", BigInteger),
    _required("actor"),
    _required("action"),
    Column("index_name", Text),
    Column("project", Text),
    Column("via", Text),
)

state = Table(
    "state",
    tables,
    _key("key"),
    _required("value"),
)

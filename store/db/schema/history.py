"""The tables of who downloaded what, and of exposures."""

from sqlalchemy import BigInteger, Boolean, Double, Index, Table

from wheelgate.store.db.schema.columns import Id, key, required, tables

_FILE = ("project", "version", "filename", "layer", "through")

# One row stands for all of a client's downloads of a file. A release's rows are one key range.
download_records = Table(
    "download_records",
    tables,
    *map(key, (*_FILE, "name", "via", "address")),
    required("first_at", Double),
    required("last_at", Double),
    required("downloads", BigInteger),
    Index("download_records_by_time", "last_at"),
    sqlite_with_rowid=False,
)

# The same without the clients, so that it is small enough to check against each new rule.
downloaded_files = Table(
    "downloaded_files",
    tables,
    *map(key, _FILE),
    required("last_at", Double),
    required("rechecked_at", Double),
)

exposures = Table(
    "exposures",
    tables,
    key("id", Id),
    *map(required, ("project", "version", "layer", "cause_key", "cause")),
    required("who_count", BigInteger),
    required("at", Double),
    required("is_dismissed", Boolean),
    Index("exposures_by_release", "project", "version", "layer", "cause_key", unique=True),
)

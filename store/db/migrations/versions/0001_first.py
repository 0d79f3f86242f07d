"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "journal",
        sa.Column("serial", _ID, primary_key=True, autoincrement=False),
        sa.Column("index_name", sa.Text, nullable=False),
        sa.Column("project", sa.Text, nullable=False),
        sa.Column("version", sa.Text),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("at", sa.BigInteger),
        sa.Column("actor", sa.Text),
    )
    op.create_index("journal_by_project", "journal", ["project", "serial"])
    op.create_table(
        "changes",
        sa.Column("id", _ID, primary_key=True, autoincrement=False),
        sa.Column("scope", sa.Text, nullable=False),
        sa.Column("project", sa.Text, nullable=False),
    )
    op.create_table(
        "hosted_projects",
        sa.Column("index_name", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("project", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("summary", sa.Text, nullable=False),
    )
    op.create_table(
        "hosted_files",
        sa.Column("project", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("index_name", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("filename", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("version", sa.Text, nullable=False),
        sa.Column("identity", sa.Text, nullable=False),
        sa.Column("sha256", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("upload_time", sa.Text),
        sa.Column("requires_python", sa.Text),
        sa.Column("metadata_sha256", sa.Text),
        sa.Column("yanked", sa.Text),
        sa.Column("deleted_at", sa.Double),
        sa.Column("purged", sa.Boolean, nullable=False),
    )
    op.create_index("hosted_files_by_blob", "hosted_files", ["sha256"])
    op.create_index(
        "hosted_files_by_identity", "hosted_files", ["project", "index_name", "identity"]
    )
    op.create_table(
        "hosted_metadata",
        sa.Column("sha256", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "overrides",
        sa.Column("project", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("index_name", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("filename", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("hidden", sa.Boolean, nullable=False),
        sa.Column("yanked", sa.Text),
    )
    op.create_table(
        "serial_floors",
        sa.Column("source", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("project", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("serial", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "page_heads",
        sa.Column("index_name", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("project", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("serial", sa.BigInteger),
        sa.Column("checked_at", sa.Double, nullable=False),
        sa.Column("mirror", sa.Text),
        sa.Column("etag", sa.Text),
        sa.Column("last_modified", sa.Text),
        sa.Column("missing_since", sa.Double),
        sa.Column("gone", sa.Boolean, nullable=False),
        sa.Column("summary", sa.Text),
    )
    op.create_table(
        "page_bodies",
        sa.Column("index_name", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("project", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "removals",
        sa.Column("index_name", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("project", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("filename", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("at", sa.Double, nullable=False),
    )
    op.create_table(
        "cached_files",
        sa.Column("index_name", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("project", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("filename", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("sha256", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("used_at", sa.Double, nullable=False),
        sa.Column("pinned", sa.Boolean, nullable=False),
    )
    op.create_index("cached_files_by_blob", "cached_files", ["sha256"])
    op.create_index("cached_files_by_use", "cached_files", ["pinned", "used_at"])
    op.create_table(
        "followed_pages",
        sa.Column("index_name", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("project", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("etag", sa.Text),
        sa.Column("key", sa.Text),
        sa.Column("under_index", sa.LargeBinary),
        sa.Column("at_root", sa.LargeBinary),
    )
    op.create_table(
        "downloads",
        sa.Column("day", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("index_name", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("project", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("filename", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("agent", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("downloads", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "misses",
        sa.Column("index_name", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("project", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("version", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("at", sa.Double, nullable=False),
    )
    op.create_table(
        "counters",
        sa.Column("hour", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("series", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("value", sa.Double, nullable=False),
    )
    op.create_table(
        "tokens",
        sa.Column("name", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("grants", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("expires_at", sa.Double),
    )
    op.create_table(
        "audit",
        sa.Column("id", _ID, primary_key=True, autoincrement=False),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("index_name", sa.Text),
        sa.Column("project", sa.Text),
    )
    op.create_table(
        "state",
        sa.Column("key", sa.Text, primary_key=True, autoincrement=False),
        sa.Column("value", sa.Text, nullable=False),
    )

"""Who downloaded what, and exposures."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    file = ("project", "version", "filename", "layer", "through")
    op.create_table(
        "download_records",
        *(sa.Column(name, sa.Text, primary_key=True) for name in (*file, "name", "via", "address")),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("first_at", "last_at")),
        sa.Column("downloads", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("download_records_by_time", "download_records", ["last_at"])
    op.create_table(
        "downloaded_files",
        *(sa.Column(name, sa.Text, primary_key=True) for name in file),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("last_at", "rechecked_at")),
    )
    release = ["project", "version", "layer", "cause_key"]
    number = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "exposures",
        sa.Column("id", number, primary_key=True, autoincrement=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in (*release, "cause")),
        sa.Column("who_count", sa.BigInteger, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("is_dismissed", sa.Boolean, nullable=False),
    )
    op.create_index("exposures_by_release", "exposures", release, unique=True)

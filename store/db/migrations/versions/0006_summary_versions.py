"""Which release each project's summary comes from."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    for table in ("hosted_projects", "page_heads"):
        op.add_column(table, sa.Column("summary_version", sa.Text))

"""What each followed project was last copied for, and whether its name is public."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("followed_pages", sa.Column("stamp", sa.Text))
    op.add_column("followed_pages", sa.Column("version", sa.Text))
    op.add_column("followed_pages", sa.Column("due_at", sa.Double))
    op.add_column("followed_pages", sa.Column("is_public", sa.Boolean))
    op.create_index("followed_pages_by_due", "followed_pages", ["index_name", "due_at"])

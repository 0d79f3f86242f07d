"""Events, blocks and waivers."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "blocks",
        sa.Column("rule", sa.Text, primary_key=True),
        sa.Column("is_hosted", sa.Boolean, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("reason", "actor")),
        sa.Column("created_at", sa.Double, nullable=False),
    )
    op.create_table(
        "waivers",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("index_name", "rule")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("reason", "actor")),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("created_at", "expires_at")),
    )
    texts = ("actor", "via", "index_name", "through", "project", "version", "subject", "reason")
    number = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "events",
        sa.Column("id", number, primary_key=True, autoincrement=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("at", sa.Double),
        *(sa.Column(name, sa.Text) for name in texts),
        sa.Column("details", sa.Text, nullable=False),
    )
    op.create_index("events_by_project", "events", ["project", "id"])
    op.create_index("events_by_kind", "events", ["kind", "id"])

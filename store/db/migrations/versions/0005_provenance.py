"""Attestations, and what policy has learnt about files."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    keys = ("project", "filename", "origin")
    op.create_table(
        "provenance",
        *(sa.Column(name, sa.Text, primary_key=True) for name in keys),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    fact_keys = ("project", "kind", "index_name", "filename")
    op.create_table(
        "file_facts",
        *(sa.Column(name, sa.Text, primary_key=True) for name in fact_keys),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("stamp", "value")),
    )

"""People, sessions, and tokens that have an id, an owner, roles and a parent."""

import hashlib
import json

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_SESSION = "web-session "


def upgrade() -> None:
    connection = op.get_bind()
    old = [dict(row) for row in connection.execute(sa.text("SELECT * FROM tokens")).mappings()]
    op.drop_table("tokens")
    tokens = op.create_table(
        "tokens",
        sa.Column("id", sa.Text, primary_key=True),
        *(
            sa.Column(n, sa.Text, nullable=False)
            for n in ("name", "owner", "digest", "grants", "roles")
        ),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("expires_at", sa.Double),
        sa.Column("used_at", sa.Double),
        sa.Column("parent", sa.Text),
        sa.Column("claims", sa.Text),
        sa.Column("is_literal", sa.Boolean, nullable=False),
    )
    op.create_index("tokens_by_name", "tokens", ["owner", "name"], unique=True)
    op.create_index("tokens_by_digest", "tokens", ["digest"], unique=True)
    op.create_index("tokens_by_parent", "tokens", ["parent"])
    ids = {row["digest"]: hashlib.sha256(row["digest"].encode()).hexdigest()[:12] for row in old}
    added = {"owner": "", "roles": "", "is_literal": True}
    op.bulk_insert(tokens, [row | added | {"id": ids[row["digest"]]} for row in old])

    op.create_table(
        "people",
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(n, sa.Text, nullable=False) for n in ("name", "provider", "subject", "groups")),
        *(sa.Column(n, sa.Double, nullable=False) for n in ("signed_in_at", "checked_at")),
        *(sa.Column(n, sa.Boolean, nullable=False) for n in ("is_gone", "is_disabled")),
        sa.Column("refresh_token", sa.Text),
    )
    op.create_index("people_by_check", "people", ["checked_at"])
    _move_sessions(connection, ids)
    for table in ("journal", "audit"):
        op.add_column(table, sa.Column("via", sa.Text))


def _move_sessions(connection: sa.Connection, ids: dict[str, str]) -> None:
    sessions = op.create_table(
        "sessions",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("holder", sa.Text, nullable=False),
        sa.Column("is_person", sa.Boolean, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
    op.create_index("sessions_by_holder", "sessions", ["holder"])
    state = sa.table("state", sa.column("key", sa.Text), sa.column("value", sa.Text))
    is_session = state.c.key.startswith(_SESSION)
    rows = []
    for key, value in connection.execute(sa.select(state).where(is_session)).all():
        session = json.loads(value)
        if holder := ids.get(session["token_digest"]):
            row = {"key": key.removeprefix(_SESSION), "expires_at": session["expires_at"]}
            rows.append(row | {"holder": holder, "is_person": False})
    op.bulk_insert(sessions, rows)
    connection.execute(state.delete().where(is_session))

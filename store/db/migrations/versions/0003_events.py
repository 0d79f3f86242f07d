"""Blocks, waivers, and events, which take the place of the audit table."""

import heapq
import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_BATCH = 2000
_JOURNAL_KINDS = {
    "add file": "upload", "remove file": "delete", "restore": "undelete", "yank": "yank",
    "unyank": "unyank", "hide": "hide", "remove project": "release_name", "create": "claim_name",
    "block": "block", "unblock": "unblock",
}  # fmt: skip
_AUDIT_KINDS = {
    "create token": "token_create", "revoke token": "token_revoke", "mint token": "token_mint",
    "rotate token": "token_rotate", "suspend user": "user_gone", "disable user": "user_disable",
    "enable user": "user_enable", "make server key": "server_key", "refresh": "refresh",
    "import bundle": "bundle_import", "restore a backup": "backup_restore",
    "release name": "release_name", "reload settings": "settings", "delete": "delete",
    "purge": "erase", "hide": "hide", "restore": "undelete", "unyank": "unyank",
}  # fmt: skip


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
    events = op.create_table(
        "events",
        sa.Column("id", number, primary_key=True, autoincrement=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("at", sa.Double),
        *(sa.Column(name, sa.Text) for name in texts),
        sa.Column("details", sa.Text, nullable=False),
    )
    _carry_over(op.get_bind(), events)
    op.drop_table("audit")
    op.create_index("events_by_project", "events", ["project", "id"])
    op.create_index("events_by_kind", "events", ["kind", "id"])


def _carry_over(connection: sa.Connection, events: sa.Table) -> None:
    """Both logs, merged by time. Each row keeps its wording, in the details."""
    hosted = "SELECT 1 FROM hosted_files WHERE project = :project AND index_name = :index_name"
    is_hosted = sa.text(f"{hosted} AND filename = :filename")

    def from_journal(row: sa.RowMapping) -> dict[str, Any]:
        kind, filename = _split(row["action"], _JOURNAL_KINDS)
        if kind == "undelete" and not connection.scalar(is_hosted, {**row, "filename": filename}):
            kind = "unhide"
        return _event(row, kind, {"files": [filename]} if filename else {})

    merged = heapq.merge(
        map(from_journal, _rows(connection, "journal", "serial")),
        map(_from_audit, _rows(connection, "audit", "id")),
        key=lambda event: event["at"] or 0,
    )
    numbered = (event | {"id": number} for number, event in enumerate(merged, 1))
    while batch := list(islice(numbered, _BATCH)):
        connection.execute(events.insert(), batch)


def _rows(connection: sa.Connection, table: str, key: str) -> Iterator[sa.RowMapping]:
    column = sa.column(key, sa.BigInteger)
    query = sa.select(sa.text("*")).select_from(sa.table(table)).order_by(column).limit(_BATCH)
    last = 0
    while rows := connection.execute(query.where(column > last)).mappings().all():
        yield from rows
        last = rows[-1][key]


def _split(action: str, kinds: dict[str, str]) -> tuple[str, str]:
    """An action's kind, and what follows its verb."""
    for verb, kind in kinds.items():
        if f"{action} ".startswith(f"{verb} "):
            return kind, action[len(verb) + 1 :]
    return "settings", ""


def _from_audit(row: sa.RowMapping) -> dict[str, Any]:
    kind, rest = _split(row["action"], _AUDIT_KINDS)
    if row["index_name"]:
        return _event(row, kind, {}) | {"reason": rest.partition(": ")[2] or None}
    return _event(row, kind, {}) | {"subject": rest.partition(" ")[0] or None}


def _event(row: sa.RowMapping, kind: str, details: dict[str, Any]) -> dict[str, Any]:
    kept = {
        name: row.get(name) for name in ("at", "actor", "via", "index_name", "project", "version")
    }
    text = json.dumps({"action": row["action"], **details})
    return kept | {"kind": kind, "subject": None, "reason": None, "details": text}

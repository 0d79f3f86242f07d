"""Applying a bundle's withdrawals, blocks, advisories and absent names."""

import time

from sqlalchemy import Connection

from wheelgate.airgap.bundles.applier import ACTOR
from wheelgate.core.errors import Invalid
from wheelgate.formats.bundles import (
    AbsenceEntry,
    AdvisoryEntry,
    BlockEntry,
    Entry,
    WithdrawalEntry,
)
from wheelgate.overlay.registry import Indexes
from wheelgate.services.blocks import announce, block_key
from wheelgate.store.db.changes import LOCAL, invalidate
from wheelgate.store.tables import pages, rules, transfers
from wheelgate.store.tables.rules import Block
from wheelgate.store.tables.transfers import DeliveredRules


def apply_rules(
    connection: Connection, indexes: Indexes, source: str, entries: list[Entry]
) -> list[str]:
    """Returns notes for the operator."""
    delivered = transfers.delivered_rules(connection)
    old = delivered.get(source, DeliveredRules())
    withdrawals: dict[tuple[str, str, str], WithdrawalEntry] = {
        row[:3]: WithdrawalEntry(*row) for row in old.withdrawals
    }
    blocks: dict[tuple[str, bool], str | None] = {row[:2]: row[2] for row in old.blocks}
    advised = set(old.advised)
    for entry in entries:
        match entry:
            case WithdrawalEntry():
                withdrawals[entry.index, entry.project, entry.filename] = entry
                invalidate(connection, LOCAL, entry.project)
            case BlockEntry():
                try:
                    blocks[block_key(entry.rule, entry.hosted)] = entry.reason
                except Invalid as error:
                    raise Invalid(f"A block in the bundle cannot be read: {error}") from error
            case AbsenceEntry():
                pages.note_absence(connection, entry.index, entry.project, entry.is_absent)
            case AdvisoryEntry():
                where = source, entry.index, entry.project
                transfers.save_advisories(connection, *where, entry.advisories)
                advised.add(entry.index)
    new = delivered[source] = DeliveredRules(
        [(e.index, e.project, e.filename, e.reason) for e in withdrawals.values() if e.reason],
        [(*key, reason) for key, reason in blocks.items() if reason is not None],
        sorted(advised),
    )
    if new != old:
        transfers.save_delivered_rules(connection, delivered)
    wanted = {row[:2]: row[2] for each in delivered.values() for row in each.blocks}
    _set_blocks(connection, indexes, wanted)
    standing = {block[:2] for block in rules.every_block(connection)}
    return [
        f"The block {key[0]} stays: it was made here, or by another source"
        for key, reason in blocks.items()
        if reason is None and key in standing
    ]


def _set_blocks(
    connection: Connection, indexes: Indexes, wanted: dict[tuple[str, bool], str]
) -> None:
    """A block that an admin made here is never changed."""
    present = {block[:2]: block for block in rules.every_block(connection)}
    for key, block in present.items():
        if block.actor == ACTOR.name and key not in wanted:
            rules.remove_block(connection, *key)
            announce(connection, indexes, "unblock", ACTOR, *key, None)
    for key, reason in wanted.items():
        old = present.get(key)
        if old is None or (old.actor == ACTOR.name and old.reason != reason):
            rules.save(connection, Block(*key, reason, ACTOR.name, time.time()))
            announce(connection, indexes, "block", ACTOR, *key, reason)

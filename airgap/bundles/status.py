"""The last bundle that was imported from each source."""

import time

from msgspec import Struct
from sqlalchemy import Connection

from wheelgate.auth.principals import Principal
from wheelgate.core.grants import Action
from wheelgate.core.times import iso
from wheelgate.store.db.database import Database
from wheelgate.store.tables import transfers
from wheelgate.store.tables.transfers import DeliveredRules


class SourceStatus(Struct):
    """The last import from one gateway, and what that gateway has in force here."""

    source: str
    id: str
    created: str
    imported: str | None
    """None for an import by a release that did not record the time."""
    age_seconds: int
    """Since its export: how old the news of withdrawals and advisories is."""
    signers: list[str]
    withdrawals: int
    blocks: int


async def last_imports(db: Database, principal: Principal) -> list[SourceStatus]:
    principal.require(Action.ADMIN, None)
    return await db.read(status)


def status(connection: Connection) -> list[SourceStatus]:
    """The latest import first."""
    delivered, found = transfers.delivered_rules(connection), []
    for source, history in transfers.histories(connection).items():
        rules, created = delivered.get(source, DeliveredRules()), history.sequence / 1e6
        found.append(
            SourceStatus(
                source,
                history.ids[-1],
                iso(created),
                iso(history.imported_at) if history.imported_at else None,
                max(0, int(time.time() - created)),
                history.signers,
                len(rules.withdrawals),
                len(rules.blocks),
            )
        )
    return sorted(found, key=lambda each: (each.imported or "", each.created), reverse=True)

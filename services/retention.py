"""Deleting a hosted index's old pre-releases on request."""

from wheelgate.auth.principals import Principal
from wheelgate.config.indexes import HostedSettings
from wheelgate.config.settings import Settings
from wheelgate.core.errors import Invalid
from wheelgate.core.grants import Action
from wheelgate.hosted import retention
from wheelgate.store.db.database import Database
from wheelgate.store.tables.hosted import HostedFile


async def prune(
    db: Database, settings: Settings, principal: Principal, index: str, dry_run: bool
) -> list[HostedFile]:
    """Return the files that were deleted or, in a dry run, would be."""
    principal.require(Action.ADMIN, index)
    hosted = settings.index.get(index)
    if not isinstance(hosted, HostedSettings):
        raise Invalid(f"{index} is not a hosted index")
    if dry_run:
        return await db.read(retention.expired_prereleases, index, hosted)
    return await db.write(retention.prune, principal.actor, index, hosted)

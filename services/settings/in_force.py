"""From a node's own settings to those in force."""

import asyncio

from wheelgate.config.settings import Settings
from wheelgate.config.validation import validate
from wheelgate.core.errors import ConfigError
from wheelgate.store.db.database import Database
from wheelgate.store.tables import revisions
from wheelgate.store.tables.revisions import Revision


async def settings_in_force(loaded: Settings, db: Database) -> Settings:
    """With the newest applied revision, unless the node's file names indexes."""
    own = loaded.own or loaded
    return await with_revision(own, None if own.indexes_file else await db.read(revisions.newest))


async def with_revision(own: Settings, revision: Revision | None) -> Settings:
    if revision is None or own.indexes_file:
        return own
    from wheelgate.config.document import laid_over, parse  # Only once something is applied.

    def build() -> Settings:
        settings = laid_over(own, parse(revision.document), revision.id)
        validate(settings)
        return settings

    try:
        return await asyncio.to_thread(build)
    except ConfigError as error:
        raise ConfigError(f"Revision {revision.id} of the applied settings: {error}") from error

"""What a node serves while it cannot use the newest revision."""

from msgspec.structs import replace

from wheelgate.config.document import describe, parse
from wheelgate.config.loading import Table
from wheelgate.config.settings import Settings
from wheelgate.store.db.database import Database
from wheelgate.store.tables import revisions
from wheelgate.store.tables.revisions import Revision

_HARMLESS = ("ttl", "timeout", "interval", "quota", "keep_prereleases", "keep_prereleases_for")


async def restricted(good: Settings, unusable: Revision, db: Database) -> Settings:
    """The last good settings, less whatever the new ones may have taken away.

    An index that they change needs a token, and a role that they change grants nothing.
    """
    stored = await db.read(revisions.get, good.revision)
    old, new = parse(stored.document) if stored else describe(good), parse(unusable.document)

    def changed(group: str) -> set[str]:
        was, now = old.get(group, {}), new.get(group, {})
        return {name for name in was if _relevant(was[name]) != _relevant(now.get(name, {}))}

    indexes, roles = changed("index"), changed("role")
    return replace(
        good,
        index={
            name: replace(index, anonymous_read=False)
            if indexes.intersection(good.graph.tree(name))
            else index
            for name, index in good.index.items()
        },
        role={name: role for name, role in good.role.items() if name not in roles},
    )


def _relevant(table: Table) -> Table:
    return {key: value for key, value in table.items() if key not in _HARMLESS}

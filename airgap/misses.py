"""The requests that failed offline, and whose files are still missing."""

from msgspec import Struct

from wheelgate.auth.principals import Principal
from wheelgate.config.rules import parse_rule
from wheelgate.core.grants import Action
from wheelgate.core.model import File, Query
from wheelgate.core.names import same_version, version_of
from wheelgate.core.times import iso
from wheelgate.formats.requirements import SEPARATELY
from wheelgate.overlay.registry import Indexes
from wheelgate.store.db.database import Database
from wheelgate.store.tables import cached_files, misses
from wheelgate.store.tables.misses import Miss


class OutstandingMiss(Struct):
    """A project or release that was requested offline and has not arrived."""

    requirement: str
    index: str
    last_asked: str


async def outstanding(
    db: Database, indexes: Indexes, principal: Principal
) -> list[OutstandingMiss]:
    """List them. The gateway must be offline, so that its pages list only cached files."""
    principal.require(Action.ADMIN, None)
    return [
        OutstandingMiss(
            f"{m.project}=={m.version}" if m.version else m.project, m.index_name, iso(m.at)
        )
        for m in await db.read(misses.every)
        if not (await _is_withdrawn(indexes, m) or await _has_arrived(db, indexes, m))
    ]


async def clear_misses(db: Database, principal: Principal) -> None:
    principal.require(Action.ADMIN, None)
    await db.write(misses.clear)


async def _is_withdrawn(indexes: Indexes, miss: Miss) -> bool:
    """Whether it was withdrawn or is blocked, so that asking for it would be in vain."""
    rules = await indexes.rules.get()
    for index, filename in rules.withdrawn.get(miss.project, {}):
        is_same = not miss.version or same_version(miss.version, version_of(filename, miss.project))
        if index == miss.index_name and is_same:
            return True
    if miss.index_name not in indexes.graph:
        return False
    blocks = rules.blocks(miss.project, indexes.origins(miss.index_name))
    sdist = File(f"{miss.project}-{miss.version or 0}.tar.gz", miss.index_name, "", {})
    block = blocks.of_file(sdist) if blocks else None
    return block is not None and bool(miss.version or not parse_rule(block.rule).versions)


async def _has_arrived(db: Database, indexes: Indexes, miss: Miss) -> bool:
    cached = await db.read(cached_files.of_project, miss.index_name, miss.project)
    for name in indexes.graph.containing(miss.index_name):
        found = await indexes[name].look_up(Query(miss.project, stored_only=True))
        for file in found.page.files if found.page else ():
            if file.layer == miss.index_name and file.filename not in cached:
                continue  # Only its metadata is here.
            if not miss.version:
                return True
            # A file that was here before the miss is not the one that was asked for.
            is_later = file.filename not in cached or cached[file.filename].used_at >= miss.at
            if is_later and same_version(miss.version, version_of(file.filename, miss.project)):
                return True
    return False


def as_requirements(missing: list[OutstandingMiss]) -> str:
    lines = dict.fromkeys(each.requirement for each in missing)
    return "".join(f"{line}\n" for line in (SEPARATELY, *lines)) if lines else ""

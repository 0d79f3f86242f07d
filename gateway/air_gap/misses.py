"""What the offline side was asked for and still lacks."""

from msgspec import Struct

from gateway.wiring import Gateway
from protocol.model import Query
from protocol.names import same_version, version_of
from protocol.requirements import SEPARATELY
from protocol.times import iso
from store import cached_files, misses
from store.misses import Miss


class Wanted(Struct):
    requirement: str
    index: str
    last_asked: str


async def outstanding(gateway: Gateway) -> list[Wanted]:
    """The gateway must be offline, so that its pages list only what is held."""
    return [
        Wanted(f"{m.project}=={m.version}" if m.version else m.project, m.index_name, iso(m.at))
        for m in await gateway.store.db.read(misses.every)
        if not await _has_arrived(gateway, m)
    ]


async def _has_arrived(gateway: Gateway, miss: Miss) -> bool:
    settings = gateway.settings
    held = await gateway.store.db.read(cached_files.held, miss.index_name, miss.project)
    for name in (name for name in settings.index if miss.index_name in settings.tree(name)):
        found = await gateway.indexes[name].look_up(Query(miss.project, stored_only=True))
        for file in found.page.files if found.page else ():
            if not miss.version:
                return True
            # A file that was here before the miss is not the one that was asked for.
            is_later = file.filename not in held or held[file.filename].used_at >= miss.at
            if is_later and same_version(miss.version, version_of(file.filename, miss.project)):
                return True
    return False


def as_requirements(wanted: list[Wanted]) -> str:
    lines = dict.fromkeys(each.requirement for each in wanted)
    return "".join(f"{line}\n" for line in (SEPARATELY, *lines)) if lines else ""

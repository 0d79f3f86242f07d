"""Which layer answers for a project, what is left out, and by which rule."""

from msgspec import Struct

from config.settings import LOCAL_KINDS
from gateway.grants import Caller
from gateway.wiring import Gateway
from protocol.cpu import compute
from protocol.model import Exclusion, File, Lookup, Query
from protocol.names import Name, version_of
from protocol.times import iso
from store import cached_files
from store.cached_files import CachedFile, is_held


class LayerVerdict(Struct):
    name: str
    kind: str
    answers: bool
    note: str


class FileVerdict(Struct):
    filename: str
    version: str
    layer: str
    size: int | None
    upload_time: str | None
    yanked: bool | str
    held: bool
    """Whether its bytes are here."""
    left_out: str | None
    """The rule that keeps it off the page."""
    until: str | None
    """When that rule lapses by itself."""


class Explanation(Struct):
    index: str
    project: Name
    blocked: str | None
    layers: list[LayerVerdict]
    files: list[FileVerdict]


async def explain(
    gateway: Gateway, caller: Caller, index: str, project: Name
) -> tuple[Explanation, Lookup]:
    """Makes no call to an upstream that a request for the page would not."""
    indexes, settings = gateway.indexes, gateway.settings
    gateway.access.require_read(caller, indexes[index].name, project)
    found = await indexes[index].look_up(Query(project))
    layers, left_out = [], list(found.excluded)
    held: dict[str, dict[str, CachedFile]] = {}
    for name in settings.layers_of_kind(index, *LOCAL_KINDS, "cached"):
        if name in indexes.cached:
            held[name] = await gateway.store.db.read(cached_files.held, name, project)
        if name in found.layers:
            note = "has the project" if len(found.layers) > 1 else "owns the name"
        else:
            own = await indexes[name].look_up(Query(project, stored_only=True))
            note = _why_not(name, own, found, is_cached=name in indexes.cached)
            left_out += (Exclusion(file, note) for file in (own.page.files if own.page else ()))
        layers.append(LayerVerdict(name, settings.index[name].kind, name in found.layers, note))

    def verdict(file: File, rule: str | None = None, until: float | None = None) -> FileVerdict:
        return FileVerdict(
            file.filename,
            version_of(file.filename, project),
            file.layer,
            file.size,
            file.upload_time,
            file.yanked,
            held=not file.url or is_held(file, held[file.layer].get(file.filename)),
            left_out=rule,
            until=iso(until) if until else None,
        )

    listed = found.page.files if found.page else []
    files = await compute(
        len(listed) + len(left_out),
        lambda: [*map(verdict, listed), *(verdict(e.file, e.rule, e.until) for e in left_out)],
    )
    return Explanation(index, project, found.blocked, layers, files), found


def _why_not(name: str, own: Lookup, found: Lookup, is_cached: bool) -> str:
    if own.blocked:
        return own.blocked
    if name in found.asked or not (is_cached or own.page):
        return "does not have it"
    if found.layers:
        return f"shadowed by {found.layers[0]}"
    return found.blocked or "not asked: the name is reserved"

"""Searching what is stored here. No search asks an upstream anything."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec import Struct

from wheelgate.config.indexes import LOCAL_KINDS
from wheelgate.core.errors import Invalid, NotFound
from wheelgate.core.model import NO_FILE, Query
from wheelgate.core.names import VALID_NAME, NormalizedName, normalise
from wheelgate.overlay.registry import Indexes
from wheelgate.services.visibility import Visibility
from wheelgate.store.db.database import Database
from wheelgate.store.tables import search as stored

PER_PAGE = 20
MAX_PAGE = 500
MAX_WORDS = 8
MAX_EXAMINED = 2000
"""How many matches one page looks through for those that may be shown."""
_REQUIREMENT = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(?:\[|[=!~]=|[<>]=?\s*\d|;).*", re.ASCII)


class Hit(Struct):
    """One project that a search found."""

    project: NormalizedName
    summary: str
    index: str
    """The index to read it through."""
    layer: str
    kind: str


class Exact(Struct):
    """Where to ask for a name that was not found. It may not exist."""

    project: NormalizedName
    index: str


class Results(Struct):
    """One page of search results."""

    results: list[Hit]
    exact: Exact | None
    next_page: int | None
    next_start: int | None
    """To send as `start` with the next page, which then repeats nothing."""
    sign_in_first: bool
    """There is no `exact`, because the name may be in an index that the principal cannot see."""


async def search(
    db: Database,
    indexes: Indexes,
    visibility: Visibility,
    text: str,
    index: str,
    page: int,
    start: int | None = None,
) -> Results:
    """With an `index`, only what that index offers."""
    pasted = _REQUIREMENT.fullmatch(text)
    graph, words = indexes.graph, [pasted[1]] if pasted else text.split()
    if len(words) > MAX_WORDS or not 1 <= page <= MAX_PAGE:
        raise Invalid(f"A search has at most {MAX_WORDS} words, and pages 1 to {MAX_PAGE}")
    if index and index not in graph.exposed:
        raise NotFound("There is no such index")
    if index and index not in visibility.indexes:
        visibility.require(index)
    visibility.require_any()
    through = [index] if index else visibility.indexes
    layers = [
        layer for name in through for layer in graph.layers_of_kind(name, *LOCAL_KINDS, "cached")
    ]
    start = min(start or (page - 1) * PER_PAGE, MAX_PAGE * MAX_EXAMINED)
    scope = visibility.scope(layers)

    async def find(first: int, stop: int) -> list[stored.Candidate]:
        return await db.read(stored.find, scope, indexes.cached, words, first, stop)

    hits, next_start = await _fill(find, partial(_visible_hit, indexes, visibility, through), start)
    exact, sign_in_first = None, False
    if page == 1 and len(words) == 1 and VALID_NAME.fullmatch(words[0]):
        name = normalise(words[0])
        if all(hit.project != name for hit in hits):
            # A look-up sends the name upstream, unless an index of ours has it first.
            is_ours_first = graph.layers_of_kind(through[0], *LOCAL_KINDS)
            is_safe = not visibility.is_partial or (visibility.principal.is_known and is_ours_first)
            sign_in_first = not is_safe
            if is_safe and visibility.may_read(through[0], name):
                exact = Exact(name, through[0])
    if next_start is None or page == MAX_PAGE:
        return Results(hits, exact, None, None, sign_in_first)
    return Results(hits, exact, page + 1, next_start, sign_in_first)


async def _fill(
    find: Callable[[int, int], Awaitable[list[stored.Candidate]]],
    visible: Callable[[stored.Candidate], Awaitable[Hit | None]],
    start: int,
) -> tuple[list[Hit], int | None]:
    """A page of hits from the matches at `start`, and where the next page's first hit is."""
    hits: list[Hit] = []
    position, wanted = start, PER_PAGE + 1
    while position < start + MAX_EXAMINED:
        candidates = await find(position, position + wanted)
        for hit in await asyncio.gather(*map(visible, candidates)):
            if hit and len(hits) == PER_PAGE:
                return hits, position
            hits += [hit] if hit else []
            position += 1
        if len(candidates) < wanted:
            return hits, None
        wanted = min(wanted * 2, 200)
    return hits, position


async def _visible_hit(
    indexes: Indexes, visibility: Visibility, through: list[str], candidate: stored.Candidate
) -> Hit | None:
    """The hit, if access, ownership and policy would allow the project's page."""
    layer, project, summary = candidate
    kind = indexes.graph[layer].kind
    readable = [name for name in visibility.readable_indexes(layer, project) if name in through]
    # A public namesake that the first index shadows or blocks is not advertised by a side door.
    for index in readable[:1] if kind == "cached" else readable:
        found = await indexes[index].look_up(Query(project, (NO_FILE,), stored_only=True))
        if layer in found.layers and not found.blocked:
            return Hit(project, summary, index, layer, kind)
    return None

"""Searching what is stored here. No search asks an upstream anything."""

import asyncio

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


async def search(
    db: Database, indexes: Indexes, visibility: Visibility, text: str, index: str, page: int
) -> Results:
    """With an `index`, only what that index offers."""
    graph, words = indexes.graph, text.split()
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
    start, cached = (page - 1) * PER_PAGE, indexes.cached
    candidates = await db.read(
        stored.find, visibility.scope(layers), cached, words, start, start + PER_PAGE + 1
    )
    offered = (_visible_hit(indexes, visibility, through, each) for each in candidates[:PER_PAGE])
    hits = [hit for hit in await asyncio.gather(*offered) if hit]
    exact = None
    if page == 1 and len(words) == 1 and VALID_NAME.fullmatch(words[0]):
        name = normalise(words[0])
        exact = None if any(hit.project == name for hit in hits) else Exact(name, through[0])
    has_more = len(candidates) > PER_PAGE and page < MAX_PAGE
    return Results(hits, exact, page + 1 if has_more else None)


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

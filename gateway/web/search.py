"""Searching what is stored here. No search asks an upstream anything."""

import asyncio

from msgspec import Struct

from config.settings import LOCAL_KINDS
from gateway.web.sight import Sight
from gateway.wiring import Gateway
from protocol.errors import Invalid, NotFound
from protocol.model import Query
from protocol.names import VALID_NAME, Name, normalise
from store import search as stored

PER_PAGE = 20
MAX_PAGE = 500
MAX_WORDS = 8
_NO_FILE = "-"
"""A query narrowed to this gets the decision about a project without unpacking its files."""


class Hit(Struct):
    project: Name
    summary: str
    index: str
    """The index to read it through."""
    layer: str
    kind: str


class Exact(Struct):
    """Where to ask for a name that was not found. It may not exist."""

    project: Name
    index: str


class Results(Struct):
    results: list[Hit]
    exact: Exact | None
    next_page: int | None


async def search(gateway: Gateway, sight: Sight, text: str, index: str, page: int) -> Results:
    """With an `index`, only what that index offers."""
    settings, words = gateway.settings, text.split()
    if len(words) > MAX_WORDS or not 1 <= page <= MAX_PAGE:
        raise Invalid(f"A search has at most {MAX_WORDS} words, and pages 1 to {MAX_PAGE}")
    if index and not (index in settings.index and settings.index[index].exposed):
        raise NotFound("There is no such index")
    if index and index not in sight.indexes:
        gateway.access.require_read(sight.caller, index)
    sight.require_any()
    through = [index] if index else sight.indexes
    layers = [
        layer for name in through for layer in settings.layers_of_kind(name, *LOCAL_KINDS, "cached")
    ]
    start, cached = (page - 1) * PER_PAGE, gateway.indexes.cached
    candidates = await gateway.store.db.read(
        stored.find, sight.scope(layers), cached, words, start, start + PER_PAGE + 1
    )
    offered = (_offer(gateway, sight, through, each) for each in candidates[:PER_PAGE])
    hits = [hit for hit in await asyncio.gather(*offered) if hit]
    exact = None
    if page == 1 and len(words) == 1 and VALID_NAME.fullmatch(words[0]):
        name = normalise(words[0])
        exact = None if any(hit.project == name for hit in hits) else Exact(name, through[0])
    has_more = len(candidates) > PER_PAGE and page < MAX_PAGE
    return Results(hits, exact, page + 1 if has_more else None)


async def _offer(
    gateway: Gateway, sight: Sight, through: list[str], candidate: stored.Candidate
) -> Hit | None:
    """The same decision as for the project's page: access, ownership and policy."""
    layer, project, summary = candidate
    kind = gateway.settings.index[layer].kind
    ways = [name for name in sight.ways_to(layer, project) if name in through]
    # A public namesake that the first index shadows or blocks is not advertised by a side door.
    for index in ways[:1] if kind == "cached" else ways:
        found = await gateway.indexes[index].look_up(Query(project, (_NO_FILE,), stored_only=True))
        if layer in found.layers and not found.blocked:
            return Hit(project, summary, index, layer, kind)
    return None

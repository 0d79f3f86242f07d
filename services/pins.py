"""Unpinning cached files, so that they can be evicted again."""

from wheelgate.auth.principals import Principal
from wheelgate.config.graph import IndexGraph
from wheelgate.core.errors import NotFound
from wheelgate.core.grants import Action
from wheelgate.core.names import NormalizedName
from wheelgate.store.db.database import Database
from wheelgate.store.tables import pins


async def unpin(
    db: Database,
    graph: IndexGraph,
    principal: Principal,
    index: str | None,
    projects: list[NormalizedName],
) -> int:
    """Return how many files were unpinned. No index, or no projects, means all of them."""
    principal.require(Action.ADMIN, None)
    if index and index not in graph:
        raise NotFound(f"There is no index named {index!r}")
    return await db.write(pins.unpin, graph.tree(index) if index else list(graph), projects)

"""Which indexes one principal is shown. `Access` decides; this asks it about whole lists."""

from collections.abc import Iterable

from wheelgate.auth.access import Access
from wheelgate.auth.principals import Principal
from wheelgate.config.graph import IndexGraph
from wheelgate.core.grants import Action
from wheelgate.core.names import NormalizedName
from wheelgate.store.tables.scope import Globs, Scope


class Visibility:
    """The indexes and projects that one principal may see."""

    def __init__(
        self, graph: IndexGraph, access: Access, principal: Principal, mounted: str
    ) -> None:
        self.principal = principal
        self._graph = graph
        self._access = access
        # A glob matches itself, so it can stand in for the projects that it grants.
        self._globs = sorted(map(NormalizedName, principal.project_globs))
        first = mounted or graph.default
        exposed = list(graph.exposed)
        exposed.sort(key=lambda name: (name != first, -len(graph.tree(name))))
        self.indexes = [
            name
            for name in exposed
            if any(access.may_read(principal, name, glob) for glob in (None, *self._globs))
        ]
        """Those in which the principal can read something: the default, then the widest."""
        self.is_partial = len(self.indexes) < len(exposed)

    @property
    def is_admin(self) -> bool:
        return self.principal.may(Action.ADMIN, None)

    def require_any(self) -> None:
        if not self.indexes:
            raise self.principal.refusal(Action.READ, None, None)

    def require(self, index: str) -> None:
        self._access.require_read(self.principal, index)

    def may_read(self, index: str, project: NormalizedName | None = None) -> bool:
        return self._access.may_read(self.principal, index, project)

    def may_see(self, layer: str, project: NormalizedName | None = None) -> bool:
        return self._access.may_see(self.principal, layer, project)

    def scope(self, layers: Iterable[str] | None = None) -> Scope:
        """A filter that narrows a query. Still check each returned row with `may_see`."""
        scope: dict[str, Globs] = {}
        for layer in self._graph if layers is None else layers:
            if self.may_see(layer):
                scope[layer] = None
            elif globs := [glob for glob in self._globs if self.may_see(layer, glob)]:
                scope[layer] = globs
        return scope

    def readable_indexes(self, layer: str, project: NormalizedName) -> list[str]:
        """The indexes through which the principal can read a layer's project, the best first."""
        return [
            name
            for name in self.indexes
            if layer in self._graph.tree(name)
            and self._access.may_read(self.principal, name, project)
        ]

"""Read access control: which indexes a principal may read."""

from collections.abc import Collection

from wheelgate.auth.principals import Principal
from wheelgate.config.graph import IndexGraph
from wheelgate.config.indexes import LOCAL_KINDS
from wheelgate.core.errors import ConfigError, NotFound
from wheelgate.core.grants import Action
from wheelgate.core.names import NormalizedName


class Access:
    """Checks read access to an index, against each layer of it that needs a token."""

    def __init__(self, graph: IndexGraph, with_credentials: Collection[str]) -> None:
        self.graph = graph

        def is_private(name: str) -> bool:
            index = graph[name]
            if index.anonymous_read is not None:
                return not index.anonymous_read
            return index.kind in LOCAL_KINDS or name in with_credentials

        self._private = {name: list(filter(is_private, graph.tree(name))) for name in graph}

        for name, layers in self._private.items():
            if layers and graph[name].anonymous_read:
                raise ConfigError(
                    f"index.{name}.anonymous_read has no effect, as its layer {layers[0]} needs a "
                    "token; set it on that layer to open it"
                )
        self._exposed_through = {
            layer: [name for name in graph.exposed if layer in graph.tree(name)] for layer in graph
        }

    def may_see(
        self, principal: Principal, layer: str, project: NormalizedName | None = None
    ) -> bool:
        """Whether the principal can read this layer's project through some index that has a URL."""
        return any(
            self.may_read(principal, index, project)
            for index in self._exposed_through.get(layer, ())
        )

    def is_guarded(self, index: str) -> bool:
        return bool(self._private[index])

    def may_read(
        self, principal: Principal, index: str, project: NormalizedName | None = None
    ) -> bool:
        """With no project, the whole catalog."""
        return all(principal.may(Action.READ, layer, project) for layer in self._private[index])

    def require_by_name(
        self, principal: Principal, index: str, project: NormalizedName | None
    ) -> None:
        """Reading, where the caller names the index. One with no URL is for its admins alone."""
        if index not in self.graph.exposed and not principal.may(Action.ADMIN, index, project):
            raise NotFound(f"There is no index named {index[:64]!r}")
        self.require_read(principal, index, project)

    def require_read(
        self, principal: Principal, index: str, project: NormalizedName | None = None
    ) -> None:
        """Decided before anything is looked up, so a refusal says nothing of what exists."""
        for layer in self._private[index]:
            principal.require(Action.READ, layer, project)

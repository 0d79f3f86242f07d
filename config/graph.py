"""The index graph: which indexes there are, and which are layers of which."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TypeVar

from wheelgate.config.indexes import IndexSettings, Kind, OverlaySettings
from wheelgate.core.errors import NotFound

T = TypeVar("T")


class IndexGraph:
    """The indexes and their layers. Iterating gives every index's name."""

    def __init__(self, indexes: Mapping[str, IndexSettings], default: str | None) -> None:
        self.default = default
        self.exposed = [name for name, index in indexes.items() if index.exposed]
        """Those that have URLs of their own."""
        self._indexes = indexes
        self._trees: dict[str, list[str]] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._indexes)

    def __contains__(self, name: object) -> bool:
        return name in self._indexes

    def __getitem__(self, name: str) -> IndexSettings:
        if name not in self._indexes:
            raise NotFound(f"There is no index named {name[:64]!r}")
        return self._indexes[name]

    def get(self, name: str) -> IndexSettings | None:
        return self._indexes.get(name)

    def of_type(self, kind: type[T]) -> dict[str, T]:
        return {name: index for name, index in self._indexes.items() if isinstance(index, kind)}

    def layers(self, name: str) -> tuple[str, ...]:
        """An overlay's own layers; none for any other index."""
        index = self[name]
        return index.layers if isinstance(index, OverlaySettings) else ()

    def tree(self, name: str) -> list[str]:
        """An index and everything layered beneath it, in the order that they are asked."""
        if name not in self._trees:
            beneath = (each for layer in self.layers(name) for each in self.tree(layer))
            self._trees[name] = list(dict.fromkeys((name, *beneath)))
        return self._trees[name]

    def layers_of_kind(self, name: str, *kinds: Kind) -> list[str]:
        return [layer for layer in self.tree(name) if self[layer].kind in kinds]

    def containing(self, layer: str) -> list[str]:
        """The index itself, and every overlay that it is beneath."""
        return [*self._containers.get(layer, ())]

    @cached_property
    def _containers(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self:
            for layer in self.tree(name):
                found.setdefault(layer, []).append(name)
        return found

    def upload_target(self, name: str) -> str | None:
        """The hosted index that takes an upload sent to `name`."""
        return next(iter(self.layers_of_kind(name, "hosted")), None)

    def reserved(self, name: str) -> list[str]:
        """A name that an inner overlay reserves is kept from the outer one's public layers too."""
        overlays = (self[layer] for layer in self.tree(name))
        return [
            glob for each in overlays if isinstance(each, OverlaySettings) for glob in each.reserved
        ]

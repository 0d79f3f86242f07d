"""Which indexes one caller is shown. `Access` decides; this asks it about whole lists."""

from collections.abc import Iterable

from config.settings import Settings
from gateway.access import Access
from gateway.grants import Action, Caller
from protocol.names import Name
from store.scope import Globs, Scope


class Sight:
    def __init__(self, settings: Settings, access: Access, caller: Caller, mounted: str) -> None:
        self.caller = caller
        self._settings = settings
        self._access = access
        # A glob matches itself, so it can stand in for the projects that it grants.
        self._globs = sorted({Name(grant.project_glob) for grant in caller.grants})
        first = mounted or settings.default_index
        exposed = [name for name, index in settings.index.items() if index.exposed]
        exposed.sort(key=lambda name: (name != first, -len(settings.tree(name))))
        self.indexes = [
            name
            for name in exposed
            if any(access.may_read(caller, name, glob) for glob in (None, *self._globs))
        ]
        """Those in which the caller can read something: the default, then the widest."""
        self.is_partial = len(self.indexes) < len(exposed)

    @property
    def is_admin(self) -> bool:
        return self.caller.may(Action.ADMIN, None)

    def require_any(self) -> None:
        if not self.indexes:
            raise self.caller.refusal(Action.READ, None, None)

    def sees(self, layer: str, project: Name | None = None) -> bool:
        return self._access.may_see(self.caller, layer, project)

    def scope(self, layers: Iterable[str]) -> Scope:
        """It narrows a query. Ask `sees` of each row that comes back."""
        scope: dict[str, Globs] = {}
        for layer in layers:
            if self.sees(layer):
                scope[layer] = None
            elif globs := [glob for glob in self._globs if self.sees(layer, glob)]:
                scope[layer] = globs
        return scope

    def ways_to(self, layer: str, project: Name) -> list[str]:
        """The indexes through which the caller can read a layer's project, the best first."""
        return [
            name
            for name in self.indexes
            if layer in self._settings.tree(name)
            and self._access.may_read(self.caller, name, project)
        ]

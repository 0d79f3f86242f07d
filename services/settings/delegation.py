"""What the admin of some indexes may change: those, and nothing that reaches beyond them."""

from msgspec import structs

from wheelgate.auth.principals import Principal
from wheelgate.config.indexes import IndexSettings, OverlaySettings
from wheelgate.config.settings import Settings
from wheelgate.core.errors import Forbidden
from wheelgate.core.grants import Action

_COMPOSITION = {"layers", "reserved", "merge"}
_DELEGATED = {
    *_COMPOSITION,
    *("hosted", "anonymous_read", "exposed", "policy", "keep_prereleases", "keep_prereleases_for"),
    *("ttl", "on_removal"),
}
"""Any other key names an address, a secret or a limit, which are the whole gateway's business."""
_ROOT_PATHS = {
    *("simple", "packages", "pypi", "legacy", "for", "at", "osv", "RPC2", "stats", "local-stats"),
    *("mirrors", "serverkey", "serversig", "last-modified"),
}


def _given(index: IndexSettings | None) -> dict[str, object]:
    if index is None:
        return {}
    values = {f.name: (getattr(index, f.name), f.default) for f in structs.fields(index)}
    given = {key: value for key, (value, default) in values.items() if value != default}
    given.pop("uses_default_netrc", None)
    return given | ({"advisories": index.policy.advisories} if index.policy.advisories else {})


def require_own_keys(principal: Principal, name: str, old: Settings, new: Settings) -> None:
    """Comes before validation, whose messages would say which other indexes there are."""
    before, after = old.index.get(name), new.index.get(name)
    was, now = _given(before), _given(after)
    changed = {key for key in was.keys() | now.keys() if was.get(key) != now.get(key)}
    for key in sorted(changed - _DELEGATED):
        raise Forbidden(f"Changing {key} needs the grant admin:*:*")
    if old.default_index != new.default_index:
        raise Forbidden("Changing the default index needs the grant admin:*:*")
    aliases = (alias for index in old.index.values() for alias in index.aliases)
    taken = _ROOT_PATHS | {alias.strip("/").partition("/")[0] for alias in aliases}
    if name in taken and name not in old.graph.exposed and after and after.exposed:
        raise Forbidden(f"The path /{name}/ is in use, so this needs the grant admin:*:*")
    kept = old.graph.layers(name) if before else ()
    for layer in after.layers if isinstance(after, OverlaySettings) else ():
        if layer not in kept:
            principal.require(Action.ADMIN, layer)
    if before and (changed & _COMPOSITION or not after or after.kind != before.kind):
        for overlay in old.graph.containing(name):
            if not principal.may(Action.ADMIN, overlay):
                raise Forbidden(f"{name} is a layer of another index, whose admin must do this")


def require_no_gain(principal: Principal, name: str, old: Settings, new: Settings) -> None:
    """A grant on an overlay reads its layers, and administers the one that takes its uploads."""
    for overlay in new.graph.containing(name):
        existed = overlay in old.graph
        target = new.graph.upload_target(overlay)
        if target and not (existed and target == old.graph.upload_target(overlay)):
            principal.require(Action.ADMIN, target)
        for layer in new.graph.tree(overlay):
            if not (existed and layer in old.graph.tree(overlay)):
                principal.require(Action.READ, layer)

"""What a change of settings does to names and to access."""

import fnmatch
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache
from typing import NamedTuple

from sqlalchemy import Connection

from wheelgate.auth.access import Access
from wheelgate.auth.principals import Principal
from wheelgate.auth.roles import Roles
from wheelgate.config.indexes import LOCAL_KINDS, CachedSettings, OverlaySettings, RemoteSettings
from wheelgate.config.settings import Settings
from wheelgate.core.grants import Action, Grant
from wheelgate.core.names import NormalizedName
from wheelgate.store.tables import hosted, tokens

SHOWN = 10
_ACTIONS = (Action.READ, Action.UPLOAD, Action.PROMOTE, Action.MANAGE, Action.ADMIN)


class Consequence(NamedTuple):
    """One sentence, and whether the change needs `force` because of it."""

    text: str
    needs_force: bool = False


class Side:
    """The settings before or after a change."""

    def __init__(self, settings: Settings, with_credentials: Collection[str] = ()) -> None:
        """`with_credentials` adds the indexes whose settings do not show that they have any."""
        self.settings = settings
        self.graph = settings.graph
        self.with_credentials = set(with_credentials) | {
            name
            for name, x in settings.index.items()
            if isinstance(x, RemoteSettings)
            and (x.username or x.password_file or x.token_file or x.netrc or x.client_cert)
        }
        self.access = Access(self.graph, self.with_credentials)
        self.roles = Roles(settings)

    def places(self) -> dict[str, str]:
        """The index that answers at each address."""
        found = {name: name for name in self.graph.exposed}
        for name, index in self.settings.index.items():
            found |= {f"the host {host.lower()}": name for host in index.hostnames}
            found |= {f"the path {alias.rstrip('/')}/": name for alias in index.aliases}
        return found | ({"the root": self.graph.default} if self.graph.default else {})

    def private_caches(self, name: str) -> set[str]:
        return {
            layer
            for layer in self.graph.tree(name)
            if isinstance(index := self.graph[layer], CachedSettings)
            and (layer in self.with_credentials if index.public is None else not index.public)
        }

    def merged(self, name: str) -> set[str]:
        layers = (self.graph[layer] for layer in self.graph.tree(name))
        return {glob for each in layers if isinstance(each, OverlaySettings) for glob in each.merge}


def _some(names: Collection[str]) -> str:
    more = f" and {len(names) - SHOWN} more" if len(names) > SHOWN else ""
    return ", ".join(sorted(names)[:SHOWN]) + more


def for_names(connection: Connection, old: Side, new: Side) -> list[Consequence]:
    @cache
    def held(layer: str) -> list[NormalizedName]:
        return [name for name, _ in hosted.catalogs(connection, [layer])[1][layer]]

    def owners(layers: list[str]) -> dict[NormalizedName, str]:
        return {name: layer for layer in reversed(layers) for name in held(layer)}

    found = []
    for name in old.graph:
        kind, now = old.graph[name].kind, new.graph.get(name)
        if kind in LOCAL_KINDS and not (now and now.kind == kind) and held(name):
            text = (
                f"{name} stops being a {kind} index, and holds {_some(held(name))}; its files stay "
                "stored, and are served again if it is put back"
            )
            found.append(Consequence(text, True))
    for name in sorted(old.with_credentials - new.with_credentials):
        is_remote = name in old.graph and isinstance(new.graph.get(name), RemoteSettings)
        if is_remote and not new.access.is_guarded(name) and old.access.is_guarded(name):
            text = f"{name} loses its credentials, so anyone can read what it has cached"
            found.append(Consequence(text, True))
    places = new.places()
    for place, before in old.places().items():
        after = places.get(place, new.graph.default if place.startswith("the host ") else None)
        if after is None:
            found.append(Consequence(f"Nothing is served at {place} any more"))
            continue
        was = old.graph.layers_of_kind(before, *LOCAL_KINDS)
        now_local = new.graph.layers_of_kind(after, *LOCAL_KINDS)
        if was != now_local:
            found += _moves(place, owners(was), owners(now_local))
        found += _guards(place, old, before, new, after)
    return found


def _moves(
    place: str, was: dict[NormalizedName, str], now: dict[NormalizedName, str]
) -> Iterator[Consequence]:
    moves = defaultdict(list)
    for name in sorted(was.keys() | now.keys()):
        if was.get(name) != now.get(name):
            moves[was.get(name), now.get(name)].append(name)
    for (source, target), names in moves.items():
        if target is None:
            text = (
                f"In {place}, {source} no longer owns {_some(names)}, so a later layer may answer"
            )
            yield Consequence(text, True)
        else:
            taken = f" from {source}" if source else ""
            yield Consequence(f"In {place}, {target} takes over {_some(names)}{taken}")


def _guards(place: str, old: Side, before: str, new: Side, after: str) -> Iterator[Consequence]:
    """The other ways in which a private name comes to be asked of a public layer."""
    if not set(new.graph.layers_of_kind(after, "cached")) - new.private_caches(after):
        return
    if globs := set(old.graph.reserved(before)) - set(new.graph.reserved(after)):
        yield Consequence(f"In {place}, {_some(globs)} is no longer reserved", True)
    if layers := old.private_caches(before) - new.private_caches(after):
        text = f"In {place}, the names of {_some(layers)} are no longer kept from public layers"
        yield Consequence(text, True)
    if globs := new.merged(after) - old.merged(before):
        yield Consequence(f"In {place}, {_some(globs)} is now merged across layers")


def for_access(connection: Connection, old: Side, new: Side) -> list[Consequence]:
    """People and jobs have what their roles have, so roles stand for them."""
    now = time.time()
    holders: dict[tuple[str, str, bool], list[str]] = defaultdict(list)
    for role in old.settings.role:
        holders["", role, False].append(f"role {role}")
    for token in tokens.owned_by(connection, [tokens.SHARED]):
        if token.expires_at is None or token.expires_at > now:
            holders[token.grants, token.roles, token.is_literal].append(f"token {token.name}")

    nobody = Principal("")
    was_open, is_open = _abilities(old, nobody), _abilities(new, nobody)
    found = []
    if lost := was_open - is_open:
        found.append(Consequence(f"Clients with no token lose {_some(lost)}"))
    if gained := is_open - was_open:
        found.append(Consequence(f"Clients with no token gain {_some(gained)}"))
    for (grants, roles, is_literal), names in holders.items():
        before, after = (
            _abilities(side, _holder(side.roles, grants, roles, is_literal)) for side in (old, new)
        )
        lost = {each for each in before - after if f"{each.rpartition(':')[0]}:*" not in after}
        if lost := {each for each in lost if each.split(":")[1] in new.graph}:
            found.append(Consequence(f"Lost to {_some(names)}: {_some(lost)}"))
    return found


def _holder(roles: Roles, grants: str, role_names: str, is_literal: bool) -> Principal:
    listed = tuple(map(Grant.parse, grants.split()))
    from_roles, _ = roles.grants(role_names.split(), None, 0)
    return Principal("", (listed if is_literal else roles.expand(listed)) + from_roles)


def _within_reach(side: Side, principal: Principal) -> set[str]:
    """The indexes that are open, that a grant names, or that have a guarded layer that one does."""
    globs = {grant.index_glob for grant in principal.grants}
    named = {name for glob in globs for name in fnmatch.filter(side.graph, glob)}
    guarded = filter(side.access.is_guarded, named)
    above = named | {index for name in guarded for index in side.graph.containing(name)}
    return {
        name for name in side.graph.exposed if name in above or not side.access.is_guarded(name)
    }


def _abilities(side: Side, principal: Principal) -> set[str]:
    """As grants, each on one index."""
    found = set()
    for index in _within_reach(side, principal):
        for action in _ACTIONS:
            for glob in map(NormalizedName, ("*", *(principal.project_globs - {"*"}))):
                project = None if glob == "*" else glob
                if (
                    side.access.may_read(principal, index, project)
                    if action is Action.READ
                    else principal.may(action, index, project)
                ):
                    found.add(f"{action.name.lower()}:{index}:{glob}")
                    if project is None:
                        break
    return found

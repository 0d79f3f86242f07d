"""Which of the project page's forms would change something, for this principal."""

from typing import NamedTuple

from sqlalchemy import Connection

from wheelgate.auth.principals import Principal
from wheelgate.config.graph import IndexGraph
from wheelgate.core.grants import Action
from wheelgate.core.names import NormalizedName
from wheelgate.gateway.web.project_view import DELETED, Release
from wheelgate.services.explain import FileVerdict
from wheelgate.store.tables import hosted, overrides


class Controls(NamedTuple):
    """The forms worth showing. `Releases` checks each change again when it is sent."""

    verbs: list[str]
    promote_from: str
    promote_to: list[str]


def controls(
    connection: Connection,
    graph: IndexGraph,
    principal: Principal,
    index: str,
    project: NormalizedName,
    release: Release,
    writable: list[str],
) -> Controls:
    """`writable` is the hosted layers that the principal may manage."""
    listed, may_manage = release.listed, principal.may(Action.MANAGE, index, project)
    overridden = overrides.of_project(connection, index, project)

    def may_yank(file: FileVerdict) -> bool:
        return file.layer in writable if graph[file.layer].kind == "hosted" else may_manage

    def is_our_yank(file: FileVerdict) -> bool:
        own = overridden.get(file.filename)
        return file.layer in writable or (own is not None and own.yanked is not None)

    rules = {rule for file in release.files for rule in file.rules}
    useful = {
        "yank": any(not file.yanked for file in listed if may_yank(file)),
        "unyank": any(file.yanked and is_our_yank(file) for file in listed if may_yank(file)),
        "hide": may_manage and bool(listed),
        "unhide": may_manage and f"hidden in {index}" in rules,
        "undelete": DELETED in rules,
        "delete": any(f.layer in writable and f.left_out != DELETED for f in release.files),
    }
    source = next((file.layer for file in listed if graph[file.layer].kind != "cached"), "")
    own = [f for f in release.files if f.layer == source and f.left_out != DELETED]
    names = set() if any(file.left_out for file in own) else {file.filename for file in own}

    def would_gain(target: str) -> bool:
        there = [row for row in hosted.files(connection, target, project) if row.filename in names]
        return len(there) < len(names) and not any(row.deleted_at for row in there)

    targets = [
        name
        for name in graph
        if graph[name].kind == "hosted"
        and principal.may(Action.PROMOTE, name, project)
        and would_gain(name)
    ]
    return Controls([verb for verb in useful if useful[verb]], source, targets)

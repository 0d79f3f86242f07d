"""The release lifecycle, as commands, the API and the web pages all call it."""

from sqlalchemy import Connection

from wheelgate.auth.access import Access
from wheelgate.auth.principals import Principal
from wheelgate.config.indexes import LOCAL_KINDS
from wheelgate.core.actors import Actor
from wheelgate.core.errors import Blocked, Invalid, NotFound
from wheelgate.core.grants import Action
from wheelgate.core.model import LayerScope, Lookup, Query
from wheelgate.core.names import NormalizedName
from wheelgate.hosted import lifecycle
from wheelgate.hosted.lifecycle import Selection
from wheelgate.hosted.quotas import quota_of
from wheelgate.overlay.registry import Indexes
from wheelgate.services.reasons import clean_reason
from wheelgate.services.release_changes import PLANS, Act, Plan, Selected
from wheelgate.store.blobs import references
from wheelgate.store.store import Store
from wheelgate.store.tables import events, hosted, overrides, pages
from wheelgate.store.tables.hosted import HostedFile


class Releases:
    """The service that changes releases.

    Each method checks the principal's grants. Those that change files return their names.
    """

    def __init__(self, store: Store, indexes: Indexes, access: Access) -> None:
        self._graph = indexes.graph
        self._store = store
        self._indexes = indexes
        self._access = access

    async def change(
        self, principal: Principal, act: Act, index: str, selection: Selection, reason: str = ""
    ) -> list[str]:
        """A hosted file changes in its own index; any other, only as seen through `index`."""
        project, action = selection.project, Action.ADMIN if act == "purge" else Action.MANAGE
        self._require_read(principal, index, project)
        if not any(principal.may(action, name, project) for name in self._graph.tree(index)):
            raise principal.refusal(action, index, project)
        reason = clean_reason(reason)
        found = await self._indexes[index].look_up(Query(project))

        def write(connection: Connection) -> tuple[list[HostedFile], list[str]]:
            plan = PLANS[act](self._select(connection, index, selection, found))
            for name in {row.index_name for row in plan.hosted}:
                principal.require(action, name, project)
            if plan.overridden:
                principal.require(action, index, project)
            return _apply_plan(connection, principal.actor, plan, index, selection, reason)

        rows, overridden = await self._store.db.write(write)
        if act == "purge":
            blobs = [row.sha256 for row in rows]
            await self._store.db.write_nondurable(references.release, self._store.blobs, blobs)
        return [*(row.filename for row in rows), *overridden]

    def _select(
        self, connection: Connection, index: str, selection: Selection, found: Lookup
    ) -> Selected:
        seen = [*(found.page.files if found.page else ()), *(each.file for each in found.excluded)]
        seen = [file for file in seen if selection.holds(file.filename)]
        layers = [name for name in found.layers if self._graph[name].kind == "hosted"]
        stored = overrides.of_project(connection, index, selection.project)
        files = Selected(
            selection,
            [row for name in layers for row in lifecycle.selected(connection, name, selection)],
            sorted({file.filename for file in seen}),
            sorted({file.filename for file in seen if file.layer not in layers}),
            [stored[filename] for filename in sorted(stored) if selection.holds(filename)],
        )
        if not (files.hosted or files.listed or files.overrides):
            raise NotFound(f"{index} has no files of {selection}")
        return files

    async def promote(
        self, principal: Principal, source: str, target: str, selection: Selection
    ) -> list[str]:
        """From an overlay, the source is the layer that has the release there."""
        self._require_read(principal, source, selection.project)
        if not self._graph.layers_of_kind(source, *LOCAL_KINDS):
            raise Invalid(f"{source} is not a hosted index")
        if self._graph[target].kind != "hosted":
            raise Invalid(f"{target} is not a hosted index")
        principal.require(Action.PROMOTE, target, selection.project)
        found = await self._indexes[source].look_up(
            Query(selection.project, reach=LayerScope.HOSTED)
        )
        listed = found.page.files if found.page else []
        files = (*listed, *(each.file for each in found.excluded))
        layer = next((file.layer for file in files if selection.holds(file.filename)), source)
        for each in found.excluded:
            if each.file.layer == layer and selection.holds(each.file.filename):
                raise Blocked(f"{each.file.filename} is blocked: {each.rule}")
        return await self._store.db.write(
            lifecycle.promote,
            principal.actor,
            layer,
            target,
            selection,
            through=source,
            quota=quota_of(self._graph, target),
        )

    async def release_name(self, principal: Principal, index: str, project: NormalizedName) -> None:
        principal.require(Action.ADMIN, self._indexes[index].name, project)

        def forget_page(connection: Connection) -> None:
            head = pages.info(connection, index, project, None)
            if head is None or not head.gone:
                raise NotFound(
                    f"{index} does not keep {project} as a name that its upstream dropped"
                )
            pages.forget(connection, index, project)
            events.record(connection, "release_name", principal.actor, index=index, project=project)

        if index in self._indexes.cached:
            await self._store.db.write(forget_page)
        elif not self._graph.layers(index):
            await self._store.db.write(lifecycle.release_name, principal.actor, index, project)
        else:
            raise Invalid(f"{index} is an overlay; name the layer that owns {project}")

    async def refresh(
        self, principal: Principal, index: str, project: NormalizedName, reset_serial: bool = False
    ) -> list[str]:
        """Ask the upstreams that a request would reach, and return the names of their indexes."""
        self._require_read(principal, index, project or None)
        principal.require(Action.ADMIN if reset_serial else Action.MANAGE, index, project or None)
        if project:
            asked = (await self._indexes[index].look_up(Query(project, stored_only=True))).asked
        else:
            asked = tuple(self._graph.layers_of_kind(index, "cached"))
        refreshed = []
        for name in asked:
            if reset_serial:
                principal.require(Action.ADMIN, name, project or None)
            await self._indexes.cached[name].refresh(project, reset_serial)
            refreshed.append(name)
            # The layer may own the name now, and then later ones must not hear of it.
            if project:
                now = await self._indexes[index].look_up(Query(project, stored_only=True))
                if now.asked[-1:] == (name,):
                    break
        await self._store.db.write(
            events.record,
            "refresh",
            principal.actor,
            index=index,
            project=project or None,
            reset_serial=reset_serial,
        )
        return refreshed

    def _require_read(
        self, principal: Principal, index: str, project: NormalizedName | None
    ) -> None:
        self._access.require_by_name(principal, self._indexes[index].name, project)


def _apply_plan(
    connection: Connection, actor: Actor, plan: Plan, index: str, selection: Selection, reason: str
) -> tuple[list[HostedFile], list[str]]:
    project, verb = selection.project, plan.verb
    rows = lifecycle.change_hosted(connection, actor, plan.hosted, verb, reason, through=index)
    for name in {row.index_name for row in rows}:
        hosted.own(connection, name, project, None)
    overridden = lifecycle.change_overrides(
        connection, actor, index, project, plan.overridden, verb, reason
    )
    return rows, overridden

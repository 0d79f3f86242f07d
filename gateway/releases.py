"""The release lifecycle, as commands, the API and the web pages all call it."""

from sqlalchemy import Connection

from config.settings import LOCAL_KINDS
from gateway.grants import Action, Caller
from gateway.release_changes import PLANS, Act, Plan, Selected
from gateway.wiring import Gateway
from overlay import lifecycle
from overlay.lifecycle import Selection
from protocol.errors import Blocked, Invalid, NotFound
from protocol.model import Lookup, Query
from protocol.names import Name, printable
from store import audit, hosted, overrides, pages, references
from store.hosted import HostedFile

MAX_REASON = 1000


class Releases:
    """Each method checks the caller's grants. Those that change files return their names."""

    def __init__(self, gateway: Gateway) -> None:
        self._settings = gateway.settings
        self._store = gateway.store
        self._indexes = gateway.indexes
        self._access = gateway.access

    async def change(
        self, caller: Caller, act: Act, index: str, selection: Selection, reason: str = ""
    ) -> list[str]:
        """A hosted file changes in its own index; any other, only as seen through `index`."""
        project, action = selection.project, Action.ADMIN if act == "purge" else Action.WRITE
        self._require_read(caller, index, project)
        if not any(caller.may(action, name, project) for name in self._settings.tree(index)):
            raise caller.refusal(action, index, project)
        if len(reason) > MAX_REASON:
            raise Invalid(f"A reason is at most {MAX_REASON:,} characters")
        reason = " ".join(printable(reason).split())
        found = await self._indexes[index].look_up(Query(project))

        def write(connection: Connection) -> tuple[list[HostedFile], list[str]]:
            plan = PLANS[act](self._select(connection, index, selection, found))
            for name in {row.index_name for row in plan.hosted}:
                caller.require(action, name, project)
            if plan.overridden:
                caller.require(action, index, project)
            return _carry_out(connection, caller.name, plan, index, selection, reason)

        rows, overridden = await self._store.db.write(write)
        if act == "purge":
            blobs = [row.sha256 for row in rows]
            await self._store.db.write_cache(references.release, self._store.blobs, blobs)
        return [*(row.filename for row in rows), *overridden]

    def _select(
        self, connection: Connection, index: str, selection: Selection, found: Lookup
    ) -> Selected:
        seen = [*(found.page.files if found.page else ()), *(each.file for each in found.excluded)]
        seen = [file for file in seen if selection.holds(file.filename)]
        layers = [name for name in found.layers if self._settings.index[name].hosted]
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
        self, caller: Caller, source: str, target: str, selection: Selection
    ) -> list[str]:
        self._require_read(caller, source, selection.project)
        for name, kinds in ((source, LOCAL_KINDS), (target, ("hosted",))):
            if self._settings.index[self._indexes[name].name].kind not in kinds:
                raise Invalid(f"{name} is not a hosted index")
        caller.require(Action.WRITE, target, selection.project)
        found = await self._indexes[source].look_up(Query(selection.project))
        for each in found.excluded:
            if selection.holds(each.file.filename):
                raise Blocked(f"{each.file.filename} is blocked: {each.rule}")
        return await self._store.db.write(lifecycle.promote, caller.name, source, target, selection)

    async def release_name(self, caller: Caller, index: str, project: Name) -> None:
        caller.require(Action.ADMIN, self._indexes[index].name, project)

        def forget_page(connection: Connection) -> None:
            head = pages.head(connection, index, project, None)
            if head is None or not head.gone:
                raise NotFound(
                    f"{index} does not hold {project} as a name that its upstream dropped"
                )
            pages.forget(connection, index, project)
            audit.record(connection, caller.name, "release name", index, project)

        if index in self._indexes.cached:
            await self._store.db.write(forget_page)
        elif not self._settings.index[index].layers:
            await self._store.db.write(lifecycle.release_name, caller.name, index, project)
        else:
            raise Invalid(f"{index} is an overlay; name the layer that owns {project}")

    async def refresh(
        self, caller: Caller, index: str, project: Name, reset_serial: bool = False
    ) -> list[str]:
        """Ask the upstreams that a request would reach, and return the names of their indexes."""
        self._require_read(caller, index, project or None)
        caller.require(Action.ADMIN if reset_serial else Action.WRITE, index, project or None)
        if project:
            asked = (await self._indexes[index].look_up(Query(project, stored_only=True))).asked
        else:
            asked = tuple(self._settings.layers_of_kind(index, "cached"))
        refreshed = []
        for name in asked:
            if reset_serial:
                caller.require(Action.ADMIN, name, project or None)
            await self._indexes.cached[name].refresh(project, reset_serial)
            refreshed.append(name)
            # The layer may own the name now, and then later ones must not hear of it.
            if project:
                now = await self._indexes[index].look_up(Query(project, stored_only=True))
                if now.asked[-1:] == (name,):
                    break
        action = "refresh and reset serial" if reset_serial else "refresh"
        await self._store.db.write(audit.record, caller.name, action, index, project or None)
        return refreshed

    def _require_read(self, caller: Caller, index: str, project: Name | None) -> None:
        self._access.require_read(caller, self._indexes[index].name, project)


def _carry_out(
    connection: Connection, actor: str, plan: Plan, index: str, selection: Selection, reason: str
) -> tuple[list[HostedFile], list[str]]:
    project, verb = selection.project, plan.verb
    rows = lifecycle.change_hosted(connection, actor, plan.hosted, verb, reason)
    for name in {row.index_name for row in rows}:
        hosted.own(connection, name, project, None)
    overridden = lifecycle.change_overrides(
        connection, actor, index, project, plan.overridden, verb, reason
    )
    if reason and verb != "yank" and (rows or overridden):  # A yank's is on its page.
        audit.record(connection, actor, f"{verb} {selection}: {reason}", index, project)
    return rows, overridden

"""The release lifecycle, as commands, the API and the web pages all call it."""

from sqlalchemy import Connection

from config.settings import LOCAL_KINDS
from gateway.grants import Action, Caller
from gateway.wiring import Gateway
from overlay import lifecycle
from overlay.lifecycle import Selection, Verb
from protocol.errors import Blocked, Invalid, NotFound
from protocol.model import Query
from protocol.names import Name, printable
from store import audit, hosted, overrides, pages, references

MAX_REASON = 1000


class Releases:
    """Each method checks the caller's grants. Those that change files return their names."""

    def __init__(self, gateway: Gateway) -> None:
        self._settings = gateway.settings
        self._store = gateway.store
        self._indexes = gateway.indexes
        self._access = gateway.access

    async def change(
        self, caller: Caller, verb: Verb, index: str, selection: Selection, reason: str = ""
    ) -> list[str]:
        """A hosted file changes in its own index; any other, only as seen through `index`."""
        project = selection.project
        self._require_read(caller, index, project)
        action = Action.ADMIN if verb == "purge" else Action.WRITE
        if not any(caller.may(action, name, project) for name in self._settings.tree(index)):
            raise caller.refusal(action, index, project)
        if len(reason) > MAX_REASON:
            raise Invalid(f"A reason is at most {MAX_REASON:,} characters")
        reason = " ".join(printable(reason).split())
        found = await self._indexes[index].look_up(Query(project))
        seen = [*(found.page.files if found.page else ()), *(each.file for each in found.excluded)]
        writable = [name for name in found.layers if self._settings.index[name].hosted]
        foreign = {
            file.filename
            for file in seen
            if selection.holds(file.filename) and (verb == "hide" or file.layer not in writable)
        }

        def apply(connection: Connection) -> tuple[list[str], list[str]]:
            rows = [
                row for name in writable for row in lifecycle.selected(connection, name, selection)
            ]
            overridden = set(
                filter(selection.holds, overrides.of_project(connection, index, project))
            )
            if not (rows or foreign or overridden):
                raise NotFound(f"{index} has no files of {selection}")
            if verb in ("delete", "purge") and not rows:
                raise Invalid(
                    f"{selection} is not hosted here, so it can be hidden but not deleted"
                )
            changed = lifecycle.change_hosted(connection, caller.name, rows, verb, reason)
            for row in changed:
                caller.require(action, row.index_name, project)
                hosted.own(connection, row.index_name, project, None)
            names = {"yank": foreign, "hide": foreign, "unyank": overridden, "restore": overridden}
            through = lifecycle.change_overrides(
                connection, caller.name, index, project, sorted(names.get(verb, ())), verb, reason
            )
            if through:
                caller.require(action, index, project)
            if reason and verb != "yank" and (changed or through):  # A yank's is on its page.
                audit.record(
                    connection, caller.name, f"{verb} {selection}: {reason}", index, project
                )
            return [*(row.filename for row in changed), *through], [row.sha256 for row in changed]

        filenames, blobs = await self._store.db.write(apply)
        if verb == "purge":
            await self._store.db.write_cache(references.release, self._store.blobs, blobs)
        return filenames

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

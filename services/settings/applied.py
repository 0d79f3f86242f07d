"""Showing and changing the applied settings. Every change is a whole new revision."""

import asyncio
import copy
import difflib
import hashlib
import time
from collections.abc import Awaitable, Callable, Collection
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import Connection

from wheelgate.auth.principals import Principal
from wheelgate.config.document import GROUPS, describe, laid_over, parse, write
from wheelgate.config.loading import Table
from wheelgate.config.settings import Settings
from wheelgate.config.validation import validate
from wheelgate.core.errors import (
    ConfigError,
    Conflict,
    Invalid,
    NotFound,
    PreconditionFailed,
    Unavailable,
)
from wheelgate.core.grants import Action
from wheelgate.core.times import iso
from wheelgate.services import store_guards
from wheelgate.services.settings import delegation
from wheelgate.services.settings.consequences import Consequence, Side, for_access, for_names
from wheelgate.store.db.database import Database
from wheelgate.store.tables import events, revisions
from wheelgate.store.tables.revisions import Revision

ATTEMPTS = 20
Edit = Callable[[Table], Table]


class SettingsView(Struct):
    """A revision as TOML. Revision 0 is a file's settings or the built-in ones."""

    revision: int
    source: str
    document: str


class RevisionView(Struct):
    """Who made a revision, and when."""

    revision: int
    at: str
    by: str
    summary: str


class SettingsChange(Struct):
    """What a change does. `revision` is the one in force afterwards."""

    revision: int
    applied: bool
    difference: str
    consequences: list[str]
    needs_force: list[str]
    """The consequences that are refused without `force`."""


class IndexView(Struct):
    """An index's table in the settings."""

    name: str
    settings: dict[str, Any]

    @property
    def etag(self) -> str:
        encoded = msgspec.json.encode(self.settings, order="sorted")
        return f'"{hashlib.sha256(encoded).hexdigest()[:32]}"'


class Precondition(Struct):
    """The values of If-Match and If-None-Match."""

    match: str | None = None
    none_match: str | None = None

    def check(self, name: str, table: Table | None) -> None:
        tags = set() if table is None else {"*", IndexView(name, table).etag}
        if self.match is not None and tags.isdisjoint(map(str.strip, self.match.split(","))):
            raise PreconditionFailed(f"{name} has changed since it was read; read it again")
        if not tags.isdisjoint(map(str.strip, (self.none_match or "").split(","))):
            raise PreconditionFailed(f"There is an index named {name} already")


class AppliedSettings:
    """The document of indexes, roles and webhooks."""

    def __init__(
        self,
        db: Database,
        settings: Settings,
        with_credentials: Collection[str],
        try_out: Callable[[Settings], Awaitable[None]],
    ) -> None:
        """`try_out` raises for settings that a node would refuse at a reload."""
        self._db = db
        self._own = settings.own or settings
        self._with_credentials = with_credentials
        self._try_out = try_out
        self._changing = asyncio.Lock()

    async def show(self, principal: Principal, number: int | None = None) -> SettingsView:
        principal.require(Action.ADMIN, None)
        if number is not None:
            return SettingsView(number, "applied", (await self._revision(number)).document)
        number, document = await self._current()
        source = "applied" if number else "file" if self._own.indexes_file else "built-in"
        return SettingsView(number, source, write(document))

    async def history(self, principal: Principal) -> list[RevisionView]:
        principal.require(Action.ADMIN, None)
        found = await self._db.read(revisions.history)
        return [RevisionView(each.id, iso(each.at), each.actor, each.summary) for each in found]

    async def apply(
        self, principal: Principal, text: str, dry_run: bool = False, force: bool = False
    ) -> SettingsChange:
        principal.require(Action.ADMIN, None)
        return await self._change(principal, lambda _: parse(text), "apply", dry_run, force)

    async def rollback(
        self, principal: Principal, number: int, dry_run: bool = False, force: bool = False
    ) -> SettingsChange:
        principal.require(Action.ADMIN, None)
        text, how = (await self._revision(number)).document, f"roll back to {number}"
        return await self._change(principal, lambda _: parse(text), how, dry_run, force)

    async def index(self, principal: Principal, name: str) -> IndexView:
        principal.require(Action.ADMIN, name)
        if (table := (await self._current())[1]["index"].get(name)) is None:
            raise NotFound(f"There is no index named {name[:64]!r}")
        return IndexView(name, table)

    async def set_index(
        self,
        principal: Principal,
        name: str,
        table: Table | None,
        precondition: Precondition,
        dry_run: bool = False,
        force: bool = False,
    ) -> tuple[SettingsChange, bool]:
        """With no table, removes it. Also gives whether there was one before."""
        principal.require(Action.ADMIN, name)
        existed = False

        def edit(document: Table) -> Table:
            nonlocal existed
            indexes = document["index"]
            existed = name in indexes
            precondition.check(name, indexes.get(name))
            indexes[name] = table
            if table is None:
                del indexes[name]
            return document

        return await self._change(principal, edit, "edit", dry_run, force, name), existed

    async def add(self, principal: Principal, tables: Table) -> SettingsChange:
        """Add indexes and roles, all or none. It never replaces one."""
        principal.require(Action.ADMIN, None)

        def edit(document: Table) -> Table:
            for group, named in tables.items():
                for name, table in named.items():
                    if document.setdefault(group, {}).setdefault(name, table) is not table:
                        raise Conflict(f"The {group} {name} exists already")
            return document

        return await self._change(principal, edit, "edit", False, False, is_partial=True)

    async def _revision(self, number: int) -> Revision:
        found = await self._db.read(revisions.get, number) if 0 < number < 2**63 else None
        if found is None:
            raise NotFound(f"There is no revision {number}")
        return found

    async def _current(self) -> tuple[int, Table]:
        newest = None if self._own.indexes_file else await self._db.read(revisions.newest)
        if newest is None:
            return 0, describe(self._own)
        return newest.id, await asyncio.to_thread(parse, newest.document)

    async def _change(
        self,
        principal: Principal,
        edit: Edit,
        how: str,
        dry_run: bool,
        force: bool,
        index: str | None = None,
        is_partial: bool = False,
    ) -> SettingsChange:
        if file := self._own.indexes_file:
            raise Conflict(
                f"This node takes its indexes from {file.name}, so applied settings would have no "
                "effect; edit that file, or take the indexes out of it and apply them"
            )
        async with self._changing:
            for _ in range(ATTEMPTS):
                number, old = await self._current()
                if (index or is_partial) and not number:
                    await self._require_built_in(principal)
                try:
                    new = await asyncio.to_thread(edit, copy.deepcopy(old))
                    change, text = await self._plan(principal, number, old, new, index)
                except ConfigError as error:
                    raise Invalid(str(error)) from error
                if dry_run or text is None:
                    return change
                if change.needs_force and not force:
                    raise Conflict(f"Not applied without force: {'. '.join(change.needs_force)}")
                actor, summary = principal.actor, f"{how}: {_summary(old, new)}"
                revision = Revision(number + 1, time.time(), actor.name, actor.via, summary, text)
                if await self._db.write(_commit, principal, revision, change):
                    return msgspec.structs.replace(change, revision=revision.id, applied=True)
        raise Unavailable("The settings keep being changed by others; try again", 1)

    async def _require_built_in(self, principal: Principal) -> None:
        """The first edit makes the built-in indexes the document, for every node."""
        principal.require(Action.ADMIN, None)
        if file := await self._db.read(store_guards.indexes_file):
            raise Conflict(f"This data is served with the indexes in {file}; apply those first")

    async def _plan(
        self, principal: Principal, number: int, old: Table, new: Table, index: str | None
    ) -> tuple[SettingsChange, str | None]:
        """With the document to store, unless there is nothing to do."""
        own, is_admin = self._own, principal.may(Action.ADMIN, None)

        def check() -> tuple[Settings, Settings, str]:
            text = write(new)
            before = laid_over(own, old, number, checked=False) if number else own
            if index and not is_admin:
                delegation.require_own_keys(principal, index, before, laid_over(own, new, 0, False))
            after = laid_over(own, parse(text), number + 1)
            validate(after)
            if index and not is_admin:
                delegation.require_no_gain(principal, index, before, after)
            return before, after, text

        file = await self._db.read(store_guards.indexes_file)
        if new == old and (index or (number and not file)):
            return SettingsChange(number, False, "", [], []), None
        before, after, text = await asyncio.to_thread(check)
        try:
            await self._try_out(after)
        except Unavailable as error:
            raise Invalid(str(error)) from error

        def foresee(connection: Connection) -> tuple[list[Consequence], str]:
            sides = Side(before, () if number else self._with_credentials), Side(after)
            found = for_names(connection, *sides)
            if is_admin:
                found += for_access(connection, *sides)
            return found, _difference(old, new, index)

        found, difference = await self._db.read(foresee)
        if file:
            mixed = f"A node has its indexes in {file}, and ignores applied settings while it does"
            if not is_admin:
                raise Conflict("A node has its indexes in a file, and would ignore this change")
            found.append(Consequence(mixed, True))
        forced = [each.text for each in found if each.needs_force]
        return SettingsChange(number, False, difference, [x.text for x in found], forced), text


def _commit(
    connection: Connection, principal: Principal, revision: Revision, change: SettingsChange
) -> bool:
    """False if someone else's revision came first."""
    newest = revisions.newest(connection)
    if (newest.id if newest else 0) != revision.id - 1:
        return False
    revisions.add(connection, revision)
    store_guards.forget_indexes_file(connection)
    events.record(
        connection,
        "settings_apply",
        principal.actor,
        subject=f"revision {revision.id}",
        reason=revision.summary,
        revision=revision.id,
        consequences=change.consequences,
    )
    return True


def _summary(old: Table, new: Table) -> str:
    parts = ["changed default_index"] * (old.get("default_index") != new.get("default_index"))
    for group in GROUPS:
        was, now = old.get(group, {}), new.get(group, {})
        for name in was | now:
            if was.get(name) != now.get(name):
                verb = "added" if name not in was else "changed" if name in now else "removed"
                parts.append(f"{verb} {group}.{name}")
    more = [f"and {len(parts) - 10} more"] * (len(parts) > 10)
    return ", ".join([*parts[:10], *more]) or "no difference"


def _difference(old: Table, new: Table, index: str | None) -> str:
    """Table by table, so that their order makes none, and each is shown under its heading."""

    def tables(document: Table) -> dict[str, Table]:
        found = {
            f"{group}.{name}": {group: {name: dict(sorted(table.items()))}}
            for group in GROUPS
            for name, table in document.get(group, {}).items()
        }
        default = document.get("default_index")
        return ({"": {"default_index": default}} if default else {}) | found

    was, now, lines = tables(old), tables(new), []
    for key in [f"index.{index}"] if index else was | now:
        if was.get(key) != now.get(key):
            before, after = (write(side.get(key, {})).splitlines() for side in (was, now))
            marked = list(difflib.unified_diff(before, after, lineterm="", n=len(before)))
            lines += marked[3:]
    return "\n".join(lines)

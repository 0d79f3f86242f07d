"""The feed of changes, which invalidates caches in every process with no query on a request.

A write appends to the `changes` table in its own transaction, and then raises the change counter:
eight bytes of shared memory. A request compares that with the last change its process applied.
"""

import mmap
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

from sqlalchemy import Connection, bindparam, select

from wheelgate.core.invalidation import CacheDependency
from wheelgate.store.db.locks import FileLock
from wheelgate.store.db.schema import changes
from wheelgate.store.db.statements import last_id

LOCAL = "+local"
"""The scope of hosted files and overrides. A cached index's pages have its name as their scope."""
TOKENS = "+tokens"
PEOPLE = "+people"
"""In these two scopes, an id stands where a project would."""
OVERRIDES = "+overrides"
RULES = "+rules"
"""The scope of blocks and waivers."""
EVERYTHING = "+everything"
KEPT = 10_000

_INSERT = changes.insert()
_SINCE = select(changes).where(changes.c.id > bindparam("id")).order_by(changes.c.id)


def files_of(index: str) -> str:
    """The scope of which files an index has cached."""
    return f"{index}+files"


class Change(NamedTuple):
    """A row of `changes`: the scope and project that were invalidated."""

    id: int
    scope: str
    project: str


def invalidate(connection: Connection, scope: str, project: str = "") -> None:
    """Invalidate what was derived from this, in every process, once the transaction commits."""
    connection.info["invalidated"][scope, project] = None


def record(connection: Connection) -> list[Change]:
    invalidated = connection.info["invalidated"]
    if not invalidated:
        return []
    first = last_id(connection, changes) + 1
    rows = [Change(number, *change) for number, change in enumerate(invalidated, first)]
    connection.execute(_INSERT, [row._asdict() for row in rows])
    return rows


def since(connection: Connection, seen: int) -> tuple[int, list[Change]]:
    """The newest id, and the changes after `seen`."""
    rows = [Change(*row) for row in connection.execute(_SINCE, {"id": seen})]
    return rows[-1].id if rows else last_id(connection, changes), rows


def trim(connection: Connection) -> None:
    connection.execute(changes.delete().where(changes.c.id <= last_id(connection, changes) - KEPT))


class ChangeCounter:
    """Shared memory with the id of the newest change committed on this machine."""

    def __init__(self, path: Path) -> None:
        self._lock = FileLock(path)
        self._threads = threading.Lock()
        descriptor = self._lock.descriptor
        if os.fstat(descriptor).st_size < 8:
            with self.locked():
                # Written, not truncated: a hole in a mapped file is a SIGBUS on a full disk.
                os.pwrite(descriptor, os.pread(descriptor, 8, 0).ljust(8, b"\0"), 0)
        self.cell = memoryview(mmap.mmap(descriptor, 8)).cast("q")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the counter's lock.

        Goes on without the lock if its holder is stuck: polling makes up for a lost raise.
        """
        with self._threads:
            is_held = self._lock.acquire(0 if self._lock.is_awaited else 2)
            try:
                yield
            finally:
                if is_held:
                    self._lock.release()

    def raise_to(self, change_id: int) -> None:
        with self.locked():
            self.cell[0] = max(self.cell[0], change_id)

    def close(self) -> None:
        self._lock.close()


class DependencyTracker:
    """This process's cache dependencies, and how far through the changes it is."""

    def __init__(self, seen: int) -> None:
        self.seen = seen
        self._dependencies: WeakValueDictionary[tuple[str, str], CacheDependency] = (
            WeakValueDictionary()
        )

    def watch(
        self, scope: str, project: str = "", new: Callable[[], CacheDependency] = CacheDependency
    ) -> CacheDependency:
        """A dependency. Take it before reading what it covers, or a change can fall between."""
        dependency = self._dependencies.get((scope, project))
        if dependency is None:
            dependency = self._dependencies[scope, project] = new()
        return dependency

    def reset(self, seen: int) -> None:
        dependencies, self._dependencies, self.seen = (
            list(self._dependencies.values()),
            WeakValueDictionary(),
            seen,
        )
        for dependency in dependencies:
            dependency.invalidate()

    def apply(self, rows: list[Change]) -> None:
        for change in rows:
            if change.id <= self.seen:
                continue
            trimmed_past = change.id > self.seen + 1
            if trimmed_past or change.scope == EVERYTHING:
                self.reset(change.id)
            # A hosted project's change is also one of the list of projects.
            for project in (change.project, "") if change.scope == LOCAL else (change.project,):
                if dependency := self._dependencies.pop((change.scope, project), None):
                    dependency.invalidate()
            self.seen = change.id

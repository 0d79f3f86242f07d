"""The database: transactions off the event loop, and this process's view of the changes."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from wheelgate.core.errors import DiskFull, Locked, StorageError
from wheelgate.core.single_flight import SingleFlight
from wheelgate.store.blobs.copying import for_each
from wheelgate.store.db import changes, schema
from wheelgate.store.db.changes import Change, ChangeCounter, DependencyTracker
from wheelgate.store.db.engines import READERS, Engine
from wheelgate.store.db.group_commit import GroupCommit
from wheelgate.store.db.migrate import (
    Outdated,
    current_revision,
    migrate,
    require_not_newer,
    require_unused,
)
from wheelgate.store.db.statements import last_id
from wheelgate.store.db.write_lock import (
    Retry,
    Step,
    Timeouts,
    WriteLock,
    WriteTransaction,
    current_transaction,
)

log = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")
Item = TypeVar("Item")
Work = Callable[Concatenate[Connection, P], T]
ATTEMPTS = 4
STEPS_AT_ONCE = 8
CONFIRM_TIMEOUT = 1.0
"""Short, since a request for something public waits for it and then goes on regardless."""


@contextmanager
def _storage_errors() -> Iterator[None]:
    try:
        yield
    except (SQLAlchemyError, sqlite3.Error) as error:
        # The driver's error alone: SQLAlchemy's adds the statement and its parameters.
        cause = getattr(error, "orig", None) or error
        log.error("The database failed: %s", " ".join(str(cause).split()))
        if getattr(cause, "sqlite_errorname", "") == "SQLITE_FULL":
            raise DiskFull("The disk is full") from error
        raise StorageError("The database is unavailable") from error


def _migrate(connection: Connection) -> None:
    revision = current_revision(connection)
    if revision is None or revision == schema.REVISION:
        migrate(connection)
        return
    require_unused(connection, revision)
    migrate(connection)
    # This tells the older processes that are still running, at once.
    connection.info["invalidated"] = {}
    changes.invalidate(connection, changes.EVERYTHING)
    changes.record(connection)


class Database:
    """Runs transactions. Each method takes a function of a connection, as in store.tables."""

    def __init__(self, engine: Engine, data_dir: Path) -> None:
        self._engine = engine
        self._write_lock = WriteLock(engine.write_transaction)
        with _storage_errors():
            with engine.snapshot() as connection:
                revision = current_revision(connection)
            if revision != schema.REVISION:
                with self._write_lock.transaction(durable=True) as connection:
                    _migrate(connection)
            self._change_counter = ChangeCounter(data_dir / "beacon")
            with self._change_counter.locked(), engine.snapshot() as connection:
                head = self._change_counter.cell[0] = last_id(connection, schema.changes)
        self._tracker = DependencyTracker(head)
        self.watch = self._tracker.watch
        self.confirmed_at = time.time()
        """When this process last knew that it had every change."""
        self.is_outdated = False
        """Whether a later version has migrated the database. Reads and writes are then refused."""
        self._outdated_at = 0.0
        self._readers = ThreadPoolExecutor(READERS, "read")
        self._writer = ThreadPoolExecutor(1, "write")
        self._catching_up: SingleFlight[None] = SingleFlight()
        self._groups: dict[object, GroupCommit[Any, Any]] = {}

    def set_timeouts(self, timeouts: Timeouts) -> None:
        """Replace the timeouts, which at first are a command's."""
        self._write_lock.timeouts = timeouts

    def write_refusal(self) -> Locked | None:
        """Why writes are being refused, if they are."""
        return self._write_lock.write_refusal()

    async def probe(self) -> None:
        """Make an empty write, so that `write_refusal` is current with no traffic."""
        await self._write(lambda _: None, False)

    async def release_idle(self) -> None:
        with _storage_errors():
            await self._run(self._readers, self._engine.release_idle)

    def is_behind(self) -> bool:
        return self._change_counter.cell[0] > self._tracker.seen or self.is_outdated

    async def sync(self) -> None:
        """Apply every change that a process on this machine has committed by now."""
        newest = self._change_counter.cell[0]
        if newest > self._tracker.seen:
            await self._catching_up.share(newest, self.catch_up)

    async def catch_up(self) -> None:
        """Read new changes from the database, also those whose writer never raised the counter."""
        asked_at, seen = time.time(), self._tracker.seen

        def since(connection: Connection) -> tuple[int, list[Change]]:
            require_not_newer(connection)
            return changes.since(connection, seen)

        try:
            head, rows = await self._read(since)
        except Outdated:
            self.is_outdated, self._outdated_at = True, time.time()
            raise
        # The database went back in time, as after a restore, or a failover to a lagging copy.
        if head < seen or (self.is_outdated and asked_at > self._outdated_at):
            self.is_outdated = False
            self._tracker.reset(head)
            self._change_counter.cell[0] = head
        self._tracker.apply(rows)
        self.confirmed_at = max(asked_at, self.confirmed_at)

    async def require_current(self, seconds: float) -> None:
        """Raise StorageError unless the caller began with every change that is `seconds` old."""
        if time.time() < self.confirmed_at + seconds:
            return
        seen = self._tracker.seen
        with suppress(TimeoutError):
            async with asyncio.timeout(CONFIRM_TIMEOUT):
                await self._catching_up.share(None, self.catch_up)
        # What was missed may be new settings, which a request under way would not be judged by.
        if time.time() >= self.confirmed_at + seconds or self._tracker.seen != seen:
            raise StorageError("The database has not confirmed that this node is current")

    async def listen(self) -> None:
        """Catch up whenever another machine says so, until the connection is lost."""
        async for _ in self._engine.notifications():
            await self.catch_up()

    async def read(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `work` on one snapshot."""
        if self.is_outdated:
            raise Outdated
        return await self._read(lambda connection: work(connection, *args, **kwargs))

    async def _read(self, work: Callable[[Connection], T]) -> T:
        def run() -> T:
            with _storage_errors(), self._engine.snapshot() as connection:
                return work(connection)

        return await self._run(self._readers, run)

    async def _run(self, threads: ThreadPoolExecutor, call: Callable[[], T]) -> T:
        limit = self._write_lock.timeouts.transaction
        try:
            async with asyncio.timeout(limit):
                return await asyncio.get_running_loop().run_in_executor(threads, call)
        except TimeoutError as error:
            raise StorageError("The database did not answer in time") from error

    async def write(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `work` as the only writer. When this returns, the change is on disk.

        `work` may be rolled back and run again: see WriteTransaction.
        """
        return await self._write(lambda connection: work(connection, *args, **kwargs), True)

    async def grouped(
        self, write: Callable[["Database", list[Item]], Awaitable[list[T]]], item: Item
    ) -> T:
        """Call `write` once for this item and the others that wait for it.

        `write` is a module's function, and gives a result for each item. If it fails, each item is
        tried alone, so it must be safe to repeat.
        """
        if write not in self._groups:
            self._groups[write] = GroupCommit(partial(write, self))
        result: T = await self._groups[write].submit(item)
        return result

    async def write_nondurable(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Like `write`, for what can be fetched again: a power cut may undo it."""
        return await self._write(lambda connection: work(connection, *args, **kwargs), False)

    async def _write(self, work: Callable[[Connection], T], durable: bool) -> T:
        commit = partial(self._commit, work, durable, {})
        for _ in range(ATTEMPTS):
            try:
                result, made, after = await self._run(self._writer, commit)
                break
            except Retry as retry:
                await for_each(retry.steps, lambda step: step(self), STEPS_AT_ONCE)
        else:
            raise StorageError("The files of this write keep being removed")
        if made and made[0].id <= self._tracker.seen + 1:
            self._tracker.apply(made)
        elif made:
            await self.sync()
        for step in after:
            await step(self)
        return result

    def _commit(
        self, work: Callable[[Connection], T], durable: bool, retry_state: dict[str, Any]
    ) -> tuple[T, list[Change], list[Step]]:
        with _storage_errors(), self._write_lock.transaction(durable) as connection:
            connection.info["invalidated"] = {}
            require_not_newer(connection)  # A migration holds this lock too, so none can slip in.
            token = current_transaction.set(
                transaction := WriteTransaction(connection, retry_state)
            )
            try:
                result = work(connection)
            finally:
                current_transaction.reset(token)
            transaction.retry_if_asked()
            made = changes.record(connection)
        if made:
            self._change_counter.raise_to(made[-1].id)
        return result, made, transaction.after_commit

    @asynccontextmanager
    async def exclusive(self, name: str) -> AsyncIterator[bool]:
        """Whether no other process, on any node, is in a block of this name."""
        lock = ExitStack()
        try:
            with _storage_errors():
                alone = await asyncio.to_thread(lock.enter_context, self._engine.exclusive(name))
            yield alone
        finally:
            await asyncio.to_thread(lock.close)

    def close(self) -> None:
        self._writer.shutdown()
        self._readers.shutdown()
        self._engine.close()
        self._change_counter.close()

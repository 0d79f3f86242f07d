"""The interface of a database engine, and the one for SQLite."""

import asyncio
import os
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Protocol, cast
from urllib.parse import quote

from sqlalchemy import URL, Connection, QueuePool, create_engine, event

from wheelgate.core.errors import Locked
from wheelgate.store.db.locks import NamedLock, try_lock

READERS = 4
BUSY_SECONDS = 10
"""How long a statement waits for any lock but the writers' own."""


class Engine(Protocol):
    """What differs between databases: connections, transactions, locks and notifications."""

    def snapshot(self) -> AbstractContextManager[Connection]:
        """A transaction in which every read sees one moment."""

    def write_transaction(
        self, durable: bool, timeout: float
    ) -> AbstractContextManager[Connection]:
        """A transaction with no other writer in any process, so ids become visible in order.

        Raises Locked if the write lock is not free within `timeout` seconds.
        """

    def exclusive(self, name: str) -> AbstractContextManager[bool]:
        """Whether this holder alone has the name, for as long as the block runs."""

    def notifications(self) -> AsyncIterator[None]:
        """Yields when another machine may have changed something."""

    def release_idle(self) -> None:
        """Give back what a burst of work took, if it has not been needed since the last call."""

    def close(self) -> None: ...


class Sqlite:
    """The engine for one machine: an SQLite file in WAL mode."""

    def __init__(self, path: Path) -> None:
        self._folder = path.parent
        url = URL.create("sqlite", database=str(path))
        # The driver's own BEGIN comes too late for a snapshot, so it is issued here instead.
        self._engine = create_engine(
            url,
            isolation_level="AUTOCOMMIT",
            pool_size=READERS + 2,
            pool_use_lifo=True,
            pool_reset_on_return=None,
            connect_args={"timeout": BUSY_SECONDS, "cached_statements": 32},
        )
        event.listen(self._engine, "connect", self._configure)
        self._writers: NamedLock | None = None
        self._is_wal = False
        self._pool = cast(QueuePool, self._engine.pool)
        self._most_in_use = self._open = 0

    @staticmethod
    def _configure(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA journal_size_limit = 67108864")
        # Each connection has its own, and the kernel caches the file for all of them.
        connection.execute("PRAGMA cache_size = -96")

    @contextmanager
    def _transaction(self, begin: Callable[[sqlite3.Connection], object]) -> Iterator[Connection]:
        with self._engine.connect() as connection:
            self._most_in_use = max(self._most_in_use, self._pool.checkedout())
            driver = connection.connection.driver_connection
            assert driver is not None
            try:
                begin(driver)
                yield connection
                driver.commit()
            finally:
                driver.rollback()

    def snapshot(self) -> AbstractContextManager[Connection]:
        return self._transaction(lambda driver: driver.execute("BEGIN"))

    @contextmanager
    def write_transaction(self, durable: bool, timeout: float) -> Iterator[Connection]:
        def begin(driver: sqlite3.Connection) -> None:
            driver.execute(f"PRAGMA busy_timeout = {int(timeout * 1000)}")
            try:
                if not self._is_wal:
                    driver.execute("PRAGMA journal_mode = WAL")
                    self._is_wal = True
                driver.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                driver.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                    raise Locked("another program with the database open") from error
                raise
            finally:
                driver.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")

        if self._writers is None:
            # Waiting on a lock of our own wakes at once, where SQLite's busy handler sleeps.
            self._writers = NamedLock(self._folder / "write.lock")
        if not self._writers.acquire(timeout):
            raise Locked(self._writers.holder())
        with ExitStack() as stack:
            stack.callback(self._writers.release)
            yield stack.enter_context(self._transaction(begin))

    @contextmanager
    def exclusive(self, name: str) -> Iterator[bool]:
        path = self._folder / f"{quote(name, safe='')}.lock"
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            yield try_lock(descriptor)
        finally:
            os.close(descriptor)

    async def notifications(self) -> AsyncIterator[None]:
        await asyncio.Future()  # There is no other machine.
        yield

    def release_idle(self) -> None:
        # Each connection holds its own copy of the schema and of its statements.
        needed, self._most_in_use = max(self._most_in_use, 1), 0
        self._open = max(self._open, needed)
        if self._open > needed + 1:
            with ExitStack() as stack:
                idle = range(self._pool.checkedin())
                for spare in [stack.enter_context(self._engine.connect()) for _ in idle][needed:]:
                    spare.invalidate()
            self._open = needed

    def close(self) -> None:
        self._engine.dispose()
        if self._writers is not None:
            self._writers.close()

"""The write lock's timeouts, and the work of a write that must stay outside the lock."""

import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy import Connection

from wheelgate.core.errors import Locked

if TYPE_CHECKING:
    from wheelgate.store.db.database import Database

log = logging.getLogger(__name__)
Step = Callable[["Database"], Awaitable[None]]


class Timeouts(NamedTuple):
    """How long a write waits for the lock, and how long a transaction may take, in seconds."""

    cache_write: float
    write: float
    transaction: float | None
    """For the whole of a read or a write, with its time in the queue."""


COMMAND = Timeouts(120, 120, None)
"""Enough to outlast a bundle's import or a restore."""
SERVER = Timeouts(2, 5, 60)
NOTICE_AFTER = 2.0
SAME_WAIT = 3.0
"""A write that begins so soon after one was refused counts its wait from where that one did."""


class WriteTransaction:
    """A write in progress, and the steps it asks for. Both kinds of step run with no lock held."""

    def __init__(self, connection: Connection, retry_state: dict[str, Any]) -> None:
        self.connection = connection
        self.retry_state = retry_state
        """Kept from one attempt at the write to the next."""
        self.before_retry: dict[str, Step] = {}
        """If there are any, the write is rolled back, and run again after them."""
        self.after_commit: list[Step] = []

    def retry_if_asked(self) -> None:
        if self.before_retry:
            raise Retry(list(self.before_retry.values()))


class Retry(Exception):
    """Rolls a write back, so that it is run again after these steps."""

    def __init__(self, steps: list[Step]) -> None:
        self.steps = steps


current_transaction: ContextVar[WriteTransaction | None] = ContextVar(
    "current_transaction", default=None
)


class WriteLock:
    """One process's wait for the write lock. Its writes share it, so a queue fails as one."""

    def __init__(self, take: Callable[[bool, float], AbstractContextManager[Connection]]) -> None:
        self.timeouts = COMMAND
        self._take = take
        self._since = 0.0
        self._refused_at = 0.0
        self._refusal: Locked | None = None

    def write_refusal(self) -> Locked | None:
        """Why even durable writes are being refused, if they are."""
        return self._refusal if time.monotonic() >= self._since + self.timeouts.write else None

    @contextmanager
    def transaction(self, durable: bool) -> Iterator[Connection]:
        if self._refusal is None or time.monotonic() > self._refused_at + SAME_WAIT:
            self._since, self._refusal = time.monotonic(), None
        deadline = self._since + (self.timeouts.write if durable else self.timeouts.cache_write)
        with ExitStack() as stack:
            while True:
                wait = min(max(0, deadline - time.monotonic()), NOTICE_AFTER)
                try:
                    connection = stack.enter_context(self._take(durable, wait))
                    break
                except Locked as refusal:
                    if self._refusal is None:
                        log.warning("Waiting for the write lock, held by %s", refusal.holder)
                    self._refusal, self._refused_at = refusal, time.monotonic()
                    if self._refused_at >= deadline:
                        raise
            if self._refusal is not None:
                log.info("The write lock is free again")
                self._refusal = None
            yield connection

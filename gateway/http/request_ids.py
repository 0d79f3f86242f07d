"""Request ids, which tie the lines of a log to one request."""

import os
import re
from contextvars import ContextVar
from dataclasses import dataclass

HEADER = "X-Request-Id"
PATTERN = r"[A-Za-z0-9_.:=+/@-]{1,128}"
_VALID = re.compile(PATTERN)


@dataclass(slots=True)
class Trace:
    """A request under way."""

    id: str
    """Emptied when the request ends, since tasks that it began may go on to serve others."""
    started: float
    """By `time.perf_counter`."""


current_trace: ContextVar[Trace] = ContextVar("current_trace")


def current_id() -> str:
    trace = current_trace.get(None)
    return trace.id if trace else ""


def new_ids(count: int) -> list[str]:
    return os.urandom(8 * count).hex(" ", 8).split()


def id_for(given: str) -> str:
    """The sender's own id if it is valid, or else a new one."""
    given = given.strip(" \t")
    return given if _VALID.fullmatch(given) else new_ids(1)[0]

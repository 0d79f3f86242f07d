"""The access log. Its lines are formatted and written in batches."""

import asyncio
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

import msgspec
from msgspec import Struct

from wheelgate.core.times import iso
from wheelgate.gateway.http.request_ids import new_ids

DELAY = 0.02
MAX_AGENT = 1024
ESCAPES = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160))}
"""For `str.translate`, so that a user's text cannot forge a line of a log."""

Entry = tuple[float, str, str, str, str, int, int, float, str, str]
"""The time, client, principal, method, path, status, bytes sent, seconds, id and user agent.

An entry with an empty id is given one.
"""


class _Line(Struct, gc=False):
    time: str
    level: str
    logger: str
    message: str
    client: str
    token: str
    method: str
    path: str
    status: int
    bytes: int
    duration: float
    request_id: str
    user_agent: str


class AccessLog:
    """A line on standard error for each request, in the format of the other logs."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._entries: list[Entry] = []

    def add(self, entry: Entry) -> None:
        if not self._entries:
            asyncio.get_running_loop().call_later(DELAY, self.flush)
        self._entries.append(entry)

    def flush(self) -> None:
        entries, self._entries = self._entries, []
        if entries:
            with suppress(OSError, ValueError):  # Like other logs, it never fails a request.
                sys.stderr.write(_json(entries) if self._as_json else _text(entries))
                sys.stderr.flush()


def _times(entries: list[Entry]) -> Iterator[str]:
    """Each to the millisecond, which many entries share."""
    until, text = 0.0, ""
    for entry in entries:
        if not until - 0.001 <= entry[0] < until:
            until, text = (int(entry[0] * 1000) + 1) / 1000, f"{iso(entry[0])[:23]}Z"
        yield text


@lru_cache(256)
def _quoted(agent: str) -> str:
    return json.dumps(agent[:MAX_AGENT])


def _rows(entries: list[Entry]) -> Iterator[tuple[str, str, Entry]]:
    return zip(_times(entries), new_ids(len(entries)), entries, strict=True)


def _text(entries: list[Entry]) -> str:
    rows = _rows(entries)
    starts = [
        f"{time} info {client} {name} {method} {path} {status} {size} {took:.6f} {given or made}"
        for time, made, (_, client, name, method, path, status, size, took, given, _) in rows
    ]
    if not "".join(starts).isprintable():
        starts = [start.translate(ESCAPES) for start in starts]
    return "".join(
        [f"{start} {_quoted(entry[9])}\n" for start, entry in zip(starts, entries, strict=True)]
    )


def _json(entries: list[Entry]) -> str:
    lines = [
        _Line(
            time,
            "info",
            __name__,
            f"{client} {name} {method} {path} {status} {size}",
            client,
            name,
            method,
            path,
            status,
            size,
            int(took * 1e6) / 1e6,
            given or made,
            agent[:MAX_AGENT],
        )
        for time, made, (_, client, name, method, path, status, size, took, given, agent) in _rows(
            entries
        )
    ]
    return msgspec.json.Encoder().encode_lines(lines).decode()

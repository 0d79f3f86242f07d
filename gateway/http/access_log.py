"""The access log. Its lines are formatted and written in batches."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec import Struct

from wheelgate.core.times import iso

DELAY = 0.02
ESCAPES = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160))}
"""For `str.translate`, so that a user's text cannot forge a line of a log."""

Entry = tuple[float, str, str, str, str, int, int]
"""The time, client, principal, method, path, status and bytes sent."""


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


def _text(entries: list[Entry]) -> str:
    lines = [
        f"{time} info {client} {name} {method} {path} {status} {size}"
        for time, (_, client, name, method, path, status, size) in zip(
            _times(entries), entries, strict=True
        )
    ]
    if not "".join(lines).isprintable():
        lines = [line.translate(ESCAPES) for line in lines]
    return "\n".join(lines) + "\n"


def _json(entries: list[Entry]) -> str:
    lines = [
        _Line(time, "info", __name__, "{} {} {} {} {} {}".format(*entry[1:]), *entry[1:])
        for time, entry in zip(_times(entries), entries, strict=True)
    ]
    return msgspec.json.Encoder().encode_lines(lines).decode()

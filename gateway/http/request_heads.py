"""Reading the headers of a plain GET, for the fast path."""

from typing import NamedTuple

import httptools

MAX_HEAD = 8190
MAX_HEADERS = 100
"""Both are within aiohttp's limits, so that it alone refuses requests."""
REMEMBERED = 2048

_ROUTED = {b"range", b"content-length", b"transfer-encoding", b"upgrade", b"expect"}


class RequestHead(NamedTuple):
    """The headers that can bear on a cached response. One that is absent is empty."""

    host: str
    accept: str
    accept_encoding: str
    authorization: str
    user_agent: str
    if_none_match: str
    x_forwarded_for: str
    x_forwarded_host: str
    closes: bool


_NAMES = [field.replace("_", "-").encode() for field in RequestHead._fields[:-1]]


class HeadParser:
    """A client sends the same headers for every URL, so each distinct block is parsed once."""

    def __init__(self) -> None:
        self.known: dict[bytes, RequestHead] = {}
        self._may_keep_alive = True
        self._headers: dict[bytes, bytes] = {}
        self._count = 0
        self._keeps_alive = False
        self._parser = httptools.HttpRequestParser(self)

    def end_keep_alive(self) -> None:
        self._may_keep_alive = False
        self.known.clear()

    def parse(self, rest: bytes) -> RequestHead | None:
        """From all that follows the request's target. None unless that is one plain head."""
        if len(rest) > MAX_HEAD or rest.find(b"\r\n\r\n") != len(rest) - 4 or not rest.isascii():
            return None
        if not rest.startswith((b" HTTP/1.1\r\n", b" HTTP/1.0\r\n")):
            return None
        headers = self._headers = {}
        self._count, self._parser = 0, httptools.HttpRequestParser(self)
        try:
            self._parser.feed_data(b"GET /" + rest)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            return None
        is_plain = len(headers) == self._count <= MAX_HEADERS and b"host" in headers
        if not is_plain or not _ROUTED.isdisjoint(headers):
            return None
        values = [headers.get(name, b"").strip().decode() for name in _NAMES]
        closes = not (self._may_keep_alive and self._keeps_alive and rest.startswith(b" HTTP/1.1"))
        if len(self.known) >= REMEMBERED:
            self.known.clear()
        head = self.known[rest] = RequestHead._make([*values, closes])
        return head

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.lower()] = value
        self._count += 1

    def on_headers_complete(self) -> None:
        self._keeps_alive = self._parser.should_keep_alive()

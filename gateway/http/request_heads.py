"""Reading the headers of a plain GET, for the fast path."""

import re
from typing import NamedTuple

import httptools

from wheelgate.gateway.http import request_ids

MAX_HEAD = 8190
MAX_HEADERS = 100
"""Both are within aiohttp's limits, so that it alone refuses requests."""
REMEMBERED = 2048

_ROUTED = {b"range", b"content-length", b"transfer-encoding", b"upgrade", b"expect"}
_MAX_UNIQUE = 12
_split_at_unique = re.compile(
    # The headers that proxies and tracers make anew for each request. None bears on a response.
    rb"\r\n(?i:x-(?:request-id:[ \t]*(?:(%b)[ \t]*|[ -~]*)|(?:amzn-trace-id|b3-[a-z]+"
    rb"|cloud-trace-context|correlation-id|request-start):[ -~]*)|(?:traceparent|cf-ray):[ -~]*)"
    # What follows must be a new line of the same head.
    rb"(?=\r\n[^ \t])" % request_ids.PATTERN.encode()
).split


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

    def read(self, rest: bytes) -> tuple[RequestHead | None, str]:
        """The head and the request's id, from all that follows the request's target.

        The head is None unless that is one plain head. It is remembered without the headers that
        differ on every request, which would otherwise make each head a new one.
        """
        if len(rest) > MAX_HEAD:
            return None, ""
        parts, given = _split_at_unique(rest, _MAX_UNIQUE), None
        if len(parts) == 3:
            rest, given = parts[0] + parts[2], parts[1]
        elif len(parts) > 2 * _MAX_UNIQUE:
            return None, ""
        elif len(parts) > 3:
            rest, given = b"".join(parts[::2]), next(filter(None, parts[1::2]), None)
        return self.known.get(rest) or self._parse(rest), given.decode() if given else ""

    def _parse(self, rest: bytes) -> RequestHead | None:
        if rest.find(b"\r\n\r\n") != len(rest) - 4 or not rest.isascii():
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

"""Warehouse's changelog: its rows, the rules of a page, and the XML that carries them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import pairwise
from typing import NamedTuple, Self

from wheelgate.core.batches import batches
from wheelgate.core.errors import WheelgateError
from wheelgate.core.names import printable

PAGE_ROWS = 50_000
ORIGIN_HEADER = "X-Wheelgate-Journal"
CACHED_HEADER = "X-Wheelgate-Cached"
"""On the answers of an index with a cached layer, whose projects the journal does not cover."""
BLOCKED_HEADER = "X-Wheelgate-Blocked"
"""On a 403 that comes from a rule, and not from who is asking."""
MAX_CALL_BYTES = 64 * 1024

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
UNKNOWN_METHOD = -32601
INVALID_PARAMETERS = -32602
STORAGE_FAILURE = -32403

_NEEDS_CARE = re.compile(r"[^ !#-%(-;=?-~]")


class Fault(WheelgateError):
    """An XML-RPC fault."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class OriginState(NamedTuple):
    """The origin's state, sent with each answer so that an idle sync takes one request."""

    identity: str
    head: int
    name: str
    key: str

    def __str__(self) -> str:
        return ",".join(map(str, self))

    @classmethod
    def parse(cls, header: str) -> Self | None:
        found = re.fullmatch(r"([\w-]+),([0-9]{1,19}),([\w.-]*),(\w*)", header, re.ASCII)
        return cls(found[1], int(found[2]), found[3], found[4]) if found else None


class Row(NamedTuple):
    """One changelog event."""

    name: str
    version: str | None
    timestamp: int
    action: str
    serial: int


@dataclass(frozen=True)
class ChangelogPage:
    """Rows after `cursor`, from a snapshot whose newest serial was `head`."""

    cursor: int
    head: int
    rows: Sequence[Row]

    def __post_init__(self) -> None:
        serials = [self.cursor, *(row.serial for row in self.rows)]
        if len(self.rows) > PAGE_ROWS:
            raise ValueError(f"a changelog page holds at most {PAGE_ROWS} rows")
        if any(earlier >= later for earlier, later in pairwise(serials)):
            raise ValueError("changelog serials must rise strictly from the cursor")
        if self.rows and serials[-1] > self.head:
            raise ValueError("a changelog row lies past its snapshot")

    @property
    def next_cursor(self) -> int:
        return self.rows[-1].serial if self.rows else max(self.cursor, self.head)


def has_dtd(xml: bytes) -> bool:
    """Whether the XML has a DTD; ask before parsing. Dropping NULs covers UTF-16 and UTF-32."""
    return b"<!DOCTYPE" in xml.replace(b"\0", b"")


def _integer(number: int) -> str:
    # bandersnatch rejects a whole answer that holds one i8, so it is used only where it must be.
    return f"<int>{number}</int>" if -(2**31) <= number < 2**31 else f"<i8>{number}</i8>"


def _text(text: str) -> str:
    return escape(printable(text), quote=False) if _NEEDS_CARE.search(text) else text


def _document(opening: str, parts: Iterable[str], closing: str) -> Iterator[bytes]:
    yield f'<?xml version="1.0" encoding="utf-8"?>\n<methodResponse>{opening}'.encode()
    for batch in batches(parts):
        yield "".join(batch).encode()
    yield f"{closing}</methodResponse>\n".encode()


def _result(opening: str, parts: Iterable[str], closing: str) -> Iterator[bytes]:
    return _document(
        f"<params><param><value>{opening}", parts, f"{closing}</value></param></params>"
    )


def _member(name: str, value: str) -> str:
    return f"<member><name>{_text(name)}</name><value>{value}</value></member>"


def call_xml(method: str, *arguments: int) -> bytes:
    params = "".join(f"<param><value>{_integer(number)}</value></param>" for number in arguments)
    call = f"<methodName>{method}</methodName><params>{params}</params>"
    return f'<?xml version="1.0"?><methodCall>{call}</methodCall>'.encode()


def serial_xml(serial: int) -> Iterator[bytes]:
    return _result("", [_integer(serial)], "")


def page_xml(page: ChangelogPage) -> Iterator[bytes]:
    rows = (
        f"<value><array><data><value><string>{_text(name)}</string></value>"
        f"<value>{f'<string>{_text(version)}</string>' if version else '<nil/>'}</value>"
        f"<value>{_integer(timestamp)}</value><value><string>{_text(action)}</string></value>"
        f"<value>{_integer(serial)}</value></data></array></value>"
        for name, version, timestamp, action, serial in page.rows
    )
    return _result("<array><data>", rows, "</data></array>")


def serials_xml(projects: Iterable[tuple[str, int | None]]) -> Iterator[bytes]:
    members = (_member(name, _integer(serial or 0)) for name, serial in projects)
    return _result("<struct>", members, "</struct>")


def fault_xml(fault: Fault) -> Iterator[bytes]:
    members = [
        _member("faultCode", _integer(fault.code)),
        _member("faultString", f"<string>{_text(str(fault))}</string>"),
    ]
    return _document("<fault><value><struct>", members, "</struct></value></fault>")

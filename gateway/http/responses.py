"""Responses that are prepared once and sent many times."""

import hashlib
from collections.abc import Iterable
from email.utils import formatdate
from functools import lru_cache
from typing import NamedTuple

from isal import isal_zlib

from wheelgate.auth.principals import Principal
from wheelgate.core.invalidation import Dependencies
from wheelgate.core.model import Content
from wheelgate.core.names import NormalizedName
from wheelgate.core.serials import SERIAL_HEADER
from wheelgate.core.units import MIB
from wheelgate.gateway.http.routing import Kind
from wheelgate.upstream.http.bodies import GZIP

SINGLE_WRITE = 2 * MIB
"""A larger body is sent in pieces, so that a slow client cannot make us hold a copy of it."""
_OVERHEAD = 2048
_DATE = slice(23, 52)
"""Where the date, which is always as long, stands in a whole response."""


class Subject(NamedTuple):
    """What an answer is about, which decides who may have it."""

    kind: Kind
    index_name: str
    project: NormalizedName | None
    is_guarded: bool


@lru_cache(maxsize=1)
def _date(second: int) -> bytes:
    return formatdate(second, usegmt=True).encode()


class CachedResponse:
    __slots__ = (
        *("_head", "_second", "_wire", "content", "download", "etag", "fits_one_write"),
        *("headers", "dependencies", "readers", "size", "subject"),
    )

    def __init__(
        self,
        subject: Subject,
        dependencies: Dependencies,
        headers: dict[str, str],
        body: bytes | Content,
        download: tuple[str, str, str] | None = None,
    ) -> None:
        self.subject = subject
        self.dependencies = dependencies
        self.headers = headers
        self.etag = headers.get("ETag")
        self.download = download
        """The layer, project and filename whose use is counted."""
        self.readers: set[Principal] = set()
        """Those who have passed the access check for it."""
        self.content = None if isinstance(body, bytes) else body
        self.size = len(body) if isinstance(body, bytes) else body.size
        self.fits_one_write = isinstance(body, bytes) and len(body) <= SINGLE_WRITE
        self._head = "".join(f"\r\n{name}: {value}" for name, value in headers.items()).encode()
        status = b"HTTP/1.1 200 OK\r\nDate: %b%b\r\nContent-Length: %d\r\n\r\n"
        head = status % (_date(0), self._head, self.size or 0)
        self._wire = bytearray().join([head, body] if isinstance(body, bytes) else [])
        self._second = 0

    @property
    def body(self) -> memoryview:
        return memoryview(self._wire)[len(self._wire) - (self.size or 0) :]

    @property
    def weight(self) -> int:
        return _OVERHEAD + (0 if self.content else self.size or 0)

    def wire(self, second: int) -> bytearray:
        """The whole 200 response. pip caches nothing that has no Date, so it is kept current."""
        if second != self._second:
            self._second = second
            self._wire[_DATE] = _date(second)
        return self._wire

    def not_modified(self, second: int) -> bytes:
        return b"HTTP/1.1 304 Not Modified\r\nDate: %b%b\r\n\r\n" % (_date(second), self._head)


def encode(pieces: Iterable[bytes], gzip: bool) -> bytes:
    """Compressed piece by piece, so that the uncompressed whole is never held."""
    if not gzip:
        return b"".join(list(pieces))
    compressor = isal_zlib.compressobj(1, isal_zlib.DEFLATED, GZIP)
    return b"".join([*map(compressor.compress, pieces), compressor.flush()])


def page_response(
    subject: Subject,
    dependencies: Dependencies,
    content_type: str,
    serial: int | None,
    pieces: Iterable[bytes],
    gzip: bool,
) -> CachedResponse:
    body = encode(pieces, gzip)
    digest = hashlib.sha256(f"{content_type} {serial}".encode())
    digest.update(body)
    headers = {
        "Content-Type": content_type + ("; charset=utf-8" if "html" in content_type else ""),
        "ETag": f'"{digest.hexdigest()[:32]}"',
        "Vary": "Accept, Accept-Encoding",
        "Cache-Control": "private, no-cache" if subject.is_guarded else "no-cache",
    }
    if gzip:
        headers["Content-Encoding"] = "gzip"
    if serial is not None:
        headers[SERIAL_HEADER] = str(serial)
    return CachedResponse(subject, dependencies, headers, body)

"""Responses that are rendered once and sent many times."""

import hashlib
from collections.abc import Iterable

from isal import isal_zlib

from wheelgate.core.invalidation import Dependencies
from wheelgate.core.model import Content
from wheelgate.core.serials import SERIAL_HEADER
from wheelgate.core.units import KIB
from wheelgate.gateway.http.context import Subject
from wheelgate.upstream.http.bodies import GZIP

OVERHEAD = 2048
"""About what a cached response takes beside its body."""
KEPT_IN_MEMORY = 256 * KIB
HITS_TO_PROMOTE = 16
"""Most files are asked for once or twice, and holding those would only push others out."""


class CachedResponse:
    """A 200 response, with what it depends on."""

    __slots__ = (
        "content",
        "dependencies",
        "download",
        "etag",
        "headers",
        "hits",
        "size",
        "subject",
        "wire",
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
        self.content = None if isinstance(body, bytes) else body
        """The body, unless it is in `wire`."""
        self.size = len(body) if isinstance(body, bytes) else body.size
        self.hits = 0
        """How often it has been sent from disk."""
        head = b"%bContent-Length: %d\r\n\r\n" % (self.header_lines(), self.size or 0)
        self.wire = head + body if isinstance(body, bytes) else head
        """All that follows the status line and the date."""

    @property
    def body(self) -> memoryview:
        return memoryview(self.wire)[len(self.wire) - (self.size or 0) :]

    @property
    def weight(self) -> int:
        return OVERHEAD + len(self.wire)

    def count_hit(self) -> bool:
        """For a file on disk. True once it has earned a place in memory."""
        self.hits += 1
        return self.hits > HITS_TO_PROMOTE and (self.size or 0) <= KEPT_IN_MEMORY

    def header_lines(self) -> bytes:
        return "".join([f"{name}: {value}\r\n" for name, value in self.headers.items()]).encode()

    def matches(self, if_none_match: str) -> bool:
        # A proxy that compresses or decompresses weakens the tag, so weak ones count.
        tags = if_none_match.split(",")
        return any(tag.strip().removeprefix("W/") in (self.etag, "*") for tag in tags)


def encode(pieces: Iterable[bytes], gzip: bool) -> bytes:
    """Compressed piece by piece, so that the uncompressed whole is never in memory."""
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

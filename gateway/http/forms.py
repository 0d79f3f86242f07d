"""Reading an upload's form as it arrives, with its file going straight to disk."""

import asyncio
from collections.abc import Callable

import multipart
from aiohttp import hdrs, web

from wheelgate.core.errors import Invalid, TooLarge
from wheelgate.core.units import KIB, MIB, Size
from wheelgate.gateway.http.bodies import body_chunks
from wheelgate.hosted.distributions import FORM_DIGESTS
from wheelgate.store.blobs.temp_files import Digests, TempFile

MAX_FIELDS = 10_000
MAX_FIELD_BYTES = Size(32 * MIB)
"""All fields together. Only a few short ones are kept; the file's own metadata has the rest."""
MAX_ATTESTATIONS = Size(MIB)
MAX_KEPT_FIELD = 4 * KIB
WRITE_AT = 512 * KIB
_KEPT = {":action", "name", "version", "filetype", "requires_python", *FORM_DIGESTS}


class UploadForm:
    """An upload's multipart form, parsed as it arrives."""

    def __init__(self, target: TempFile, limit: Size, before_file: Callable[["UploadForm"], None]):
        """`before_file` can refuse the upload from the fields so far, before a byte is stored."""
        self.fields: dict[str, str] = {}
        self.attestations = b""
        """PEP 740. Far longer than any other field that is kept."""
        self.filename = ""
        self.digests = Digests()
        self._target = target
        self._limit = limit
        self._before_file = before_file
        self._name = ""
        self._value = b""
        self._file_bytes = 0
        self._unwritten: list[bytes] = []

    @staticmethod
    def check_length(request: web.BaseRequest, limit: Size) -> None:
        if (request.content_length or 0) > limit + MAX_FIELD_BYTES:
            raise _too_large(limit)

    async def read(self, request: web.BaseRequest, idle_timeout: float) -> None:
        kind, options = multipart.parse_options_header(request.headers.get(hdrs.CONTENT_TYPE, ""))
        if kind != "multipart/form-data":
            raise Invalid("An upload must be multipart/form-data")
        received = 0
        try:
            boundary = options.get("boundary", "")
            with multipart.PushMultipartParser(boundary, max_segment_count=MAX_FIELDS) as parser:
                async for chunk in body_chunks(request, idle_timeout):
                    for event in parser.parse(chunk):
                        self._take(event)
                    if (received := received + len(chunk)) - self._file_bytes > MAX_FIELD_BYTES:
                        raise TooLarge(f"The form's fields are larger than {MAX_FIELD_BYTES}")
                    if self._file_bytes - self.digests.size >= WRITE_AT:
                        await asyncio.to_thread(self._write)
        except multipart.ParserLimitReached as error:
            raise TooLarge(
                f"The form has over {MAX_FIELDS:,} fields, or too long a header"
            ) from error
        except (multipart.MultipartError, UnicodeError) as error:
            raise Invalid(f"The form cannot be read: {error}") from error
        self._write()
        if any(name not in self.digests for name in self._claimed()):  # They came after the file.
            self.digests = Digests(self._claimed())
            await asyncio.to_thread(self._target.digest_into, self.digests, self._file_bytes)

    def _claimed(self) -> list[str]:
        return [name for field, name in FORM_DIGESTS.items() if field in self.fields]

    def _take(self, event: multipart.MultipartSegment | bytes | bytearray | None) -> None:
        if isinstance(event, multipart.MultipartSegment):
            self._name, self._value = event.name or "", b""
            if self._name == "content":
                self._start_file(event.filename)
        elif event is None:
            value = self._value.decode(errors="replace").strip()
            if value and value != "UNKNOWN" and self.fields.setdefault(self._name, value) != value:
                raise Invalid(f"The form has two values for {self._name}")
        elif self._name == "content":
            self._file_bytes += len(event)
            if self._file_bytes > self._limit:
                raise _too_large(self._limit)
            self._unwritten.append(bytes(event))
        elif self._name == "attestations":
            self.attestations += event
            if len(self.attestations) > MAX_ATTESTATIONS:
                raise TooLarge(f"The form's attestations are larger than {MAX_ATTESTATIONS}")
        elif self._name in _KEPT:
            self._value += event
            if len(self._value) > MAX_KEPT_FIELD:
                raise Invalid(f"The form's {self._name} is too long")

    def _start_file(self, filename: str | None) -> None:
        if self.filename or not filename:
            raise Invalid("The form must have one file, with a filename, as `content`")
        self.filename = filename
        self.digests = Digests(self._claimed())
        self._before_file(self)

    def _write(self) -> None:
        for chunk in self._unwritten:
            self._target.append(chunk)
            self.digests.update(chunk)
        self._unwritten.clear()


def _too_large(limit: Size) -> TooLarge:
    return TooLarge(f"The file is larger than {limit}, this server's max_upload_size")

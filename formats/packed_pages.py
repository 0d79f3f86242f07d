"""The stored form of an upstream page: one value, in which a file is found without decoding it.

A page is a JSON line for the project and then one for each file. A list of projects is a line of
`name serial` for each.
"""

import hashlib
import io
from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import replace

from wheelgate.core.batches import batches
from wheelgate.core.cpu import yield_to_loop
from wheelgate.core.model import File, Page
from wheelgate.core.names import NormalizedName

_encoder = msgspec.json.Encoder()
_decode_files = msgspec.json.Decoder(File).decode_lines
_decode_page = msgspec.json.Decoder(Page).decode
_SLICE = 256 * 1024


def digest_of(packed: bytes) -> str:
    return hashlib.sha256(packed).hexdigest()[:32]


def has_files(packed: bytes) -> bool:
    """Removed ones count."""
    return packed.index(b"\n") < len(packed) - 1


def pack(page: Page) -> bytes:
    head = _encoder.encode_lines([replace(page, files=[])])
    return b"".join([head, *map(_encoder.encode_lines, batches(page.files))])


def unpack(packed: bytes, *filenames: str) -> Page:
    """The whole page, or the page narrowed to some files."""
    start, stop = packed.index(b"\n"), len(packed) - 1
    page = _decode_page(packed[:start])
    if filenames:
        for filename in filenames:
            if (found := packed.rfind(b"\n[" + _encoder.encode(filename) + b",")) >= 0:
                page.files.extend(_decode_files(packed[found : packed.index(b"\n", found + 1)]))
            yield_to_loop()
        return page
    while start < stop:
        cut = packed.index(b"\n", min(start + _SLICE, stop))
        page.files.extend(_decode_files(memoryview(packed)[start:cut]))
        start = cut
        yield_to_loop()
    return page


def pack_list(entries: Iterable[tuple[NormalizedName, int | None]]) -> bytes:
    lines = (f"{name} {'' if serial is None else serial}\n" for name, serial in entries)
    return b"".join(["".join(batch).encode() for batch in batches(lines)])


def unpack_list(packed: bytes) -> Iterator[tuple[NormalizedName, int | None]]:
    for line in io.BytesIO(packed):
        name, _, serial = line.decode().rstrip().partition(" ")
        yield NormalizedName(name), int(serial) if serial else None

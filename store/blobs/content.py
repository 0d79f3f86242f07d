"""Readers of a file's content, on disk or streamed."""

import asyncio
import hashlib
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

from wheelgate.core.errors import Damaged, StorageError, TooLarge
from wheelgate.core.model import Content, OnDisk, Streamed
from wheelgate.core.units import KIB
from wheelgate.store.blobs.temp_files import TempDir, disk_errors
from wheelgate.store.blobs.verification import StoredBlob

CHUNK = 256 * KIB


async def chunks_of(
    content: Content, start: int = 0, stop: int | None = None
) -> AsyncGenerator[bytes, None]:
    if isinstance(content, OnDisk):
        with disk_errors(), content.path.open("rb", buffering=0) as file:
            remaining = min(content.size, content.size if stop is None else stop) - file.seek(start)
            if isinstance(content, StoredBlob):
                content.begin_check(file.fileno())
            while remaining > 0:
                chunk = await asyncio.to_thread(file.read, min(CHUNK, remaining))
                remaining -= len(chunk)
                if isinstance(content, StoredBlob) and not (remaining and chunk):
                    await content.confirm(file.fileno())
                if not chunk:
                    raise StorageError("A stored file ended early")
                yield chunk
    else:
        async with aclosing(content.read(start, stop)) as chunks:
            async for chunk in chunks:
                yield chunk


def joined(parts: list[Content]) -> Streamed:
    """The parts concatenated. It is read whole, never by range."""

    async def read(*_: object) -> AsyncGenerator[bytes, None]:
        for part in parts:
            async with aclosing(chunks_of(part)) as chunks:
                async for chunk in chunks:
                    yield chunk

    sizes = [part.size for part in parts if part.size is not None]
    return Streamed(sum(sizes) if len(sizes) == len(parts) else None, read)


def _read_and_hash(path: Path) -> tuple[bytes, str]:
    body = path.read_bytes()
    return body, hashlib.sha256(body).hexdigest()


async def read_whole(content: Content, limit: int, what: str) -> bytes:
    if isinstance(content, StoredBlob) and content.size <= limit:
        # Hashed whatever is known of the file, since these bytes may be kept for long.
        with disk_errors():
            body, sha256 = await asyncio.to_thread(_read_and_hash, content.path)
        if sha256 != content.blob:
            content.mark_damaged()
            raise Damaged(content.blob)
        return body
    parts, size = [], 0
    async with aclosing(chunks_of(content)) as chunks:
        async for chunk in chunks:
            if (size := size + len(chunk)) > limit:
                raise TooLarge(f"{what} is larger than {limit}")
            parts.append(chunk)
    return b"".join(parts)


@asynccontextmanager
async def as_path(content: Content, temp_dir: TempDir) -> AsyncIterator[Path]:
    """A local file with these bytes, for as long as the block runs."""
    if isinstance(content, StoredBlob):
        with disk_errors(), content.path.open("rb", buffering=0) as file:
            await content.confirm(file.fileno())
    if isinstance(content, OnDisk):
        yield content.path
        return
    with temp_dir.new() as temp_file:
        async with aclosing(chunks_of(content)) as chunks:
            async for chunk in chunks:
                await temp_file.write(chunk)
        yield temp_file.path

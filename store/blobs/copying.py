"""Helpers that copy large files in constant memory, and hash them on the way."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, contextmanager
from pathlib import Path
from typing import TypeVar

from wheelgate.core.errors import Invalid, StorageError
from wheelgate.core.model import Content, OnDisk
from wheelgate.core.units import MIB
from wheelgate.store.blobs.content import chunks_of
from wheelgate.store.blobs.temp_files import Digests, disk_errors, in_thread_if_large

T = TypeVar("T")
CHUNK = MIB
Write = Callable[[bytes], object]
Progress = Callable[[int, int], None]
"""Called with how much is done, out of how much."""


def refuse_url(path: Path | str, wanted: str) -> None:
    """Refuse a URL given for a path, without repeating it: it may hold a password."""
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+:/", str(path)):
        raise Invalid(f"That is a URL; give {wanted}")


@contextmanager
def file_errors(action: str, path: Path) -> Iterator[None]:
    """Turn an OSError into a StorageError that names the user's file."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"Cannot {action} {path}: {error.strerror or error}") from error


def copy_and_hash(read: Callable[[int], bytes], write: Write | None, digests: Digests) -> Digests:
    """Copy and hash until `read` gives nothing. Each large chunk is hashed while it is written."""
    with ThreadPoolExecutor(1) as hasher:
        while chunk := read(CHUNK):
            hashing = hasher.submit(digests.update, chunk) if len(chunk) == CHUNK else None
            if write:
                write(chunk)
            if hashing:
                hashing.result()
            else:
                digests.update(chunk)
    return digests


async def copy(content: Content, write: Write | None = None, hashes: Iterable[str] = ()) -> Digests:
    """Copy and hash the content. With no `write`, it only hashes."""
    digests = Digests(hashes)

    def from_disk(path: Path) -> Digests:
        with disk_errors(), path.open("rb", buffering=0) as file:
            return copy_and_hash(file.read, write, digests)

    def take(chunk: bytes) -> None:
        digests.update(chunk)
        if write:
            write(chunk)

    if isinstance(content, OnDisk):
        await asyncio.sleep(0)  # Many small files in a row must not hold the loop.
        return await in_thread_if_large(content.size, from_disk, content.path)
    async with aclosing(chunks_of(content)) as chunks:
        async for chunk in chunks:
            await asyncio.to_thread(take, chunk)
    return digests


async def for_each(
    items: Iterable[T],
    work: Callable[[T], Awaitable[object]],
    width: int,
    progress: Progress | None = None,
) -> None:
    """Run `work` on each item, `width` at a time.

    After a failure none is begun, and it is raised when all have ended.
    """
    waiting = list(items)[::-1]
    total, done = len(waiting), 0

    async def worker() -> None:
        nonlocal done
        try:
            while waiting:
                await work(waiting.pop())
                done += 1
                if progress:
                    progress(done, total)
        finally:
            waiting.clear()

    for outcome in await asyncio.gather(*(worker() for _ in range(width)), return_exceptions=True):
        if outcome is not None:
            raise outcome

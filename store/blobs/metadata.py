"""Extracting the core metadata from a stored wheel or sdist."""

import asyncio
import io
from pathlib import Path

from wheelgate.core.model import Content
from wheelgate.formats.archives import read_metadata
from wheelgate.store.blobs.content import as_path
from wheelgate.store.blobs.temp_files import TempDir, disk_errors


def metadata_of_archive(source: Path | bytes, filename: str) -> bytes:
    """Empty for an sdist that has none. Blocks, and raises Invalid for an unreadable archive."""
    with (
        disk_errors(),
        io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as archive,
    ):
        return read_metadata(archive, filename) or b""


async def metadata_of_content(content: Content, filename: str, temp_dir: TempDir) -> bytes:
    """As `metadata_of_archive`, off the event loop, for a file that may not be on this disk."""
    async with as_path(content, temp_dir) as path:
        return await asyncio.to_thread(metadata_of_archive, path, filename)

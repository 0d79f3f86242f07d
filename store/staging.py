"""The folder in which a bundle import gathers its files."""

import asyncio
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wheelgate.store.blobs.temp_files import disk_errors
from wheelgate.store.store import Store

STAGING = "bundle"

IMPORT_LOCK = "bundle import"


@contextmanager
def staging(store: Store) -> Iterator[Path]:
    """An empty folder for one import at a time. A TempFile for each would cost a descriptor."""
    folder = store.temp_dir.folder / STAGING
    shutil.rmtree(folder, ignore_errors=True)
    with disk_errors():
        folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


async def discard_staged(store: Store) -> None:
    """Remove what a killed import left, unless one is running."""
    async with store.db.exclusive(IMPORT_LOCK) as alone:
        if alone:
            await asyncio.to_thread(shutil.rmtree, store.temp_dir.folder / STAGING, True)

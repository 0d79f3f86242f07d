"""PyPI's own path for a file, whose folders spell the BLAKE2b-256 of its bytes."""

import asyncio
import hashlib
import re

from cachetools import LRUCache
from msgspec.structs import astuple, replace

from wheelgate.core.batches import yielding
from wheelgate.core.model import PYPI_FOLDER, File, Page
from wheelgate.core.names import NormalizedName
from wheelgate.core.single_flight import SingleFlight
from wheelgate.formats.simple_render import PlacedFile
from wheelgate.overlay.registry import Indexes
from wheelgate.store.blobs.content import chunks_of

_FOLDER = re.compile(f"/({PYPI_FOLDER})/")


def at_pypi_paths(page: Page, base: str) -> Page:
    """With each file that its upstream has at such a path linked at the same one under `base`."""

    def placed(file: File) -> File:
        found = _FOLDER.search(file.url)
        fields = astuple(file)
        return PlacedFile(*fields, folder=f"{base}/packages/{found[1]}/") if found else file  # type: ignore[misc]

    return replace(page, files=list(map(placed, yielding(page.files))))


class PypiPaths:
    """Decides whether a file is the one that such a path means."""

    def __init__(self, indexes: Indexes) -> None:
        self._indexes = indexes
        self._digests: LRUCache[str, str] = LRUCache(10_000)
        self._hashing: SingleFlight[str] = SingleFlight()

    async def is_at(self, project: NormalizedName, file: File, folder: str) -> bool:
        """A hosted namesake never is. An upstream with paths of its own is taken by name."""
        if file.layer not in self._indexes.followers:
            return bool(file.url) and _FOLDER.findall(file.url) in ([], [folder])
        key = file.content_id
        digest = self._digests.get(key) or await self._hashing.share(
            key, lambda: self._hash(project, file)
        )
        self._digests[key] = digest
        return digest == folder.replace("/", "")

    async def _hash(self, project: NormalizedName, file: File) -> str:
        digest = hashlib.blake2b(digest_size=32)
        async for chunk in chunks_of(await self._indexes.sources[file.layer].open(project, file)):
            await asyncio.to_thread(digest.update, chunk)
        return digest.hexdigest()

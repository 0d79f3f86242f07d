"""The response cache's second level: project pages on disk, which outlive eviction and restarts."""

import asyncio
import copy
import hashlib
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cachetools import LRUCache
from isal.isal_zlib import crc32

from wheelgate.config.settings import Settings
from wheelgate.core.invalidation import CacheDependency, are_valid
from wheelgate.core.model import Lookup
from wheelgate.core.single_flight import SingleFlight
from wheelgate.core.units import KIB
from wheelgate.gateway.http.context import Subject
from wheelgate.gateway.http.responses import CachedResponse
from wheelgate.store.blobs.temp_files import in_thread_if_large
from wheelgate.store.rendered_pages import Label, PageFile, RenderedPages

MAX_ENTRIES = 50_000
READ_INLINE = 256 * KIB
WRITE_DELAY = 1.0
"""Pages are written together, and after the requests that made them."""

Probe = Callable[[], Awaitable[Lookup]]
"""Looks a page's project up with none of its files, to learn its inputs and dependencies."""


@dataclass(slots=True)
class DiskEntry:
    """A response without its bytes, and the file that has them."""

    response: CachedResponse
    file: PageFile
    hits: int = 0

    def with_wire(self, wire: bytes) -> CachedResponse:
        response = copy.copy(self.response)
        response.wire = wire
        return response


class DiskCache:
    """Writes pages behind their requests, and knows those of this process by their dependencies."""

    def __init__(self, files: RenderedPages, settings: Settings) -> None:
        self.entries: LRUCache[Hashable, DiskEntry] = LRUCache(MAX_ENTRIES)
        self._files = files
        self._settings = settings
        self._digests: dict[str, str] = {}
        self._unwritten: dict[Hashable, tuple[CachedResponse, Label]] = {}
        self._writing: SingleFlight[None] = SingleFlight()

    def add(self, key: Hashable, response: CachedResponse, found: Lookup) -> None:
        expires = min((each.until for each in found.excluded if each.until), default=None)
        size, checksum = response.size or 0, crc32(response.wire)
        label = Label(
            self._version(found, response.subject), expires, response.headers, size, checksum
        )
        self._unwritten[key] = response, label
        self._writing.start(None, self._write_behind)

    def forget(self, key: Hashable) -> None:
        self.entries.pop(key, None)
        self._unwritten.pop(key, None)

    async def read(self, entry: DiskEntry) -> CachedResponse | None:
        file = entry.file
        wire = file.read() if file.size <= READ_INLINE else await asyncio.to_thread(file.read)
        return entry.with_wire(wire) if wire else None

    async def restore(self, key: Hashable, subject: Subject, probe: Probe) -> CachedResponse | None:
        """A page that another process wrote, if it was made from what is stored now."""
        if not (size := self._files.size(key)):
            return None
        found = await probe()
        version = self._version(found, subject)
        stored = await in_thread_if_large(size, self._files.load, key) if version else None
        if stored is None:
            return None
        wire, label, file = stored
        if label.version != version or (label.expires and label.expires <= time.time()):
            return None
        expiry = (CacheDependency(label.expires),) if label.expires else ()
        body = wire[len(wire) - label.body_size :]
        response = CachedResponse(subject, (*found.dependencies, *expiry), label.headers, body)
        if response.wire != wire:
            return None
        self._note(key, response, file)
        return response

    async def close(self) -> None:
        await self._writing.finish(0)
        await self._write()

    @cached_property
    def _fingerprint(self) -> bytes:
        """Of the code, which can change any page."""
        folders = (
            Path(__file__).parents[2] / name
            for name in ("formats", "upstream", "overlay", "gateway")
        )
        newest = max(path.stat().st_mtime_ns for each in folders for path in each.rglob("*.py"))
        return hashlib.sha256(str(newest).encode()).digest()

    def _version(self, found: Lookup, subject: Subject) -> str:
        if found.inputs is None or self._settings.offline:
            return ""
        made_from = self._settings_of(subject.index_name), found.inputs, found.asked, subject
        return hashlib.sha256(self._fingerprint + repr(made_from).encode()).hexdigest()

    def _settings_of(self, index: str) -> str:
        """A digest of the settings of an index and its layers. No other's can change its pages."""
        if index not in self._digests:
            graph = self._settings.graph
            layers = [(layer, graph[layer]) for layer in graph.tree(index)]
            self._digests[index] = hashlib.sha256(repr(layers).encode()).hexdigest()
        return self._digests[index]

    def _note(self, key: Hashable, response: CachedResponse, file: PageFile) -> None:
        self.entries[key] = DiskEntry(DiskEntry(response, file).with_wire(b""), file)

    async def _write_behind(self) -> None:
        while self._unwritten:
            await asyncio.sleep(WRITE_DELAY)
            await self._write()

    async def _write(self) -> None:
        due, self._unwritten = self._unwritten, {}
        pages: list[tuple[object, bytes, Label]]
        pages = [(key, response.wire, label) for key, (response, label) in due.items()]
        files = await asyncio.to_thread(self._files.save, pages) if pages else []
        for (key, (response, _)), file in zip(due.items(), files, strict=True):
            if file and are_valid(response.dependencies):
                self._note(key, response, file)

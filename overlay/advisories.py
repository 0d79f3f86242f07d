"""An index's advisories, from a file, a folder, a zip or a URL."""

import asyncio
import hashlib
import logging
import time
from pathlib import Path

from yarl import URL

from wheelgate.config.indexes import Policy
from wheelgate.core.counters import Counters
from wheelgate.core.errors import Unavailable, UpstreamError
from wheelgate.core.invalidation import CacheDependency
from wheelgate.core.names import NormalizedName
from wheelgate.core.single_flight import SingleFlight
from wheelgate.core.units import MIB, Size
from wheelgate.formats.osv import Advisory
from wheelgate.overlay.advisory_files import AdvisorySet, fingerprint, read_source
from wheelgate.overlay.policy import blocking
from wheelgate.store.blobs.temp_files import TempDir, disk_errors
from wheelgate.upstream.http.client import Client

log = logging.getLogger(__name__)
MAX_DOWNLOAD = Size(512 * MIB)


class Advisories:
    """One index's security advisories, reloaded when their source changes.

    Until the first reading succeeds, nothing that they cover is served.
    """

    def __init__(
        self,
        index: str,
        policy: Policy,
        data_dir: Path,
        temp_dir: TempDir,
        client: Client | None,
        counters: Counters,
    ) -> None:
        self._index = index
        self._counters = counters
        self._policy = policy
        self._source = policy.advisories or ""
        self._client = client
        self._temp_dir = temp_dir
        # A URL's last good copy is kept, so that a restart during an outage still has it.
        copy = data_dir / "advisories" / hashlib.sha256(self._source.encode()).hexdigest()[:16]
        self._path = copy if client else Path(self._source)
        self._loaded: AdvisorySet | None = None
        self._by_id: tuple[AdvisorySet, dict[str, list[Advisory]]] | None = None
        self._version: object = None
        self._dependency = CacheDependency()
        self._loading: SingleFlight[None] = SingleFlight()

    async def of(self, project: NormalizedName) -> tuple[list[Advisory], CacheDependency]:
        """The advisories that block versions of this project."""
        advisories, dependency = await self.every(project)
        return blocking(self._policy, advisories), dependency

    async def every(self, project: NormalizedName) -> tuple[list[Advisory], CacheDependency]:
        """This project's advisories of any severity, ignored ones too."""
        return (await self._current()).by_project.get(project, []), self._dependency

    async def with_id(self, name: str) -> list[Advisory]:
        """A record's advisories: one for each entry of it that is about a PyPI project."""
        loaded = await self._current()
        if self._by_id is None or self._by_id[0] is not loaded:
            self._by_id = loaded, await asyncio.to_thread(_by_id, loaded)
        return self._by_id[1].get(name, [])

    async def _current(self) -> AdvisorySet:
        if self._loaded is None:
            try:
                await self.refresh()
            except Unavailable as error:  # Its message has paths, which are not for clients.
                log.error("%s", error)
                raise Unavailable("The advisories cannot be read; the log says why") from error
        assert self._loaded is not None
        return self._loaded

    async def refresh(self) -> None:
        """Reload the source. Raises only when no earlier load is there to stay in force."""
        await self._loading.share(None, self._load)

    async def _load(self) -> None:
        try:
            if self._client and not await asyncio.to_thread(self._is_recent):
                await self._download(self._client)
        except Unavailable as error:
            self._fail(error, self._loaded is not None or self._path.exists())
        version = await asyncio.to_thread(fingerprint, self._path)
        if version != self._version:
            try:
                self._activate(await self._read(self._path), version)
            except Unavailable as error:
                self._fail(error, self._loaded is not None)

    def _fail(self, error: Unavailable, has_earlier: bool) -> None:
        message = f"The advisories of {self._index} cannot be read"
        if not has_earlier:
            raise Unavailable(f"{message}: {error}") from error
        self._counters["advisory_failures", self._index] += 1
        log.error("%s, so the last good reading stands: %s", message, error)

    def _activate(self, loaded: AdvisorySet, version: object) -> None:
        for skipped in loaded.skipped:
            log.warning("Skipped an advisory of %s: %s", self._index, skipped)
        self._counters["advisories_skipped", self._index] += len(loaded.skipped)
        self._loaded, self._version, self._by_id = loaded, version, None
        self._dependency.invalidate()
        self._dependency = CacheDependency()

    def _is_recent(self) -> bool:
        """Another worker may have just fetched it."""
        oldest = time.time() - self._policy.advisories_refresh / 2
        return self._path.exists() and self._path.stat().st_mtime > oldest

    async def _download(self, client: Client) -> None:
        body = await client.read(self._source, {}, MAX_DOWNLOAD)
        if body is None:
            raise UpstreamError("their URL answered 404")
        with self._temp_dir.new() as written, disk_errors():
            await written.write(body)
            loaded = await self._read(written.path)
            self._path.parent.mkdir(exist_ok=True)
            written.path.replace(self._path)
        self._activate(loaded, await asyncio.to_thread(fingerprint, self._path))

    async def _read(self, path: Path) -> AdvisorySet:
        # The rest of a URL may hold a secret.
        name = (URL(self._source).name or "the download") if self._client else str(path)
        return await asyncio.to_thread(read_source, path, name, self._loaded)


def _by_id(loaded: AdvisorySet) -> dict[str, list[Advisory]]:
    found: dict[str, list[Advisory]] = {}
    for advisories in loaded.by_project.values():
        for advisory in advisories:
            found.setdefault(advisory.id, []).append(advisory)
    return found

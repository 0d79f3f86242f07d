"""The advisories that a policy blocks by, from a file, a folder, a zip or a URL."""

import asyncio
import hashlib
import logging
import time
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from config.settings import Policy
from config.units import GIB, MIB, Size
from protocol.errors import Unavailable, UpstreamError
from protocol.flights import Flights
from protocol.freshness import Stamp
from protocol.names import Name
from protocol.osv import SEVERITIES, Advisory, parse_advisories
from protocol.tally import Tally
from store.scratch import Scratch, disk_errors
from upstream.client import Client

log = logging.getLogger(__name__)
MAX_DOWNLOAD = Size(512 * MIB)
MAX_RECORD = Size(256 * MIB)
MAX_INFLATED = Size(4 * GIB)


def _files(source: Path) -> list[Path]:
    if not source.is_dir():
        return [source]
    return sorted(path for path in source.rglob("*") if path.suffix.lower() in (".json", ".zip"))


def _documents(source: Path) -> Iterator[tuple[str, bytes]]:
    for path in _files(source):
        if not zipfile.is_zipfile(path):
            yield str(path), path.read_bytes()
            continue
        with zipfile.ZipFile(path) as archive:
            members = [m for m in archive.infolist() if m.filename.lower().endswith(".json")]
            sizes = [member.file_size for member in members]
            if sum(sizes) > MAX_INFLATED or max(sizes, default=0) > MAX_RECORD:
                raise ValueError(
                    f"{path} inflates past {MAX_INFLATED}, or {MAX_RECORD} in one file"
                )
            for member in members:
                if not member.filename.startswith("__MACOSX/"):
                    yield f"{member.filename} in {path}", archive.read(member)


class Advisories:
    """Until the first reading succeeds, nothing that they cover is served."""

    def __init__(
        self,
        index: str,
        policy: Policy,
        data_dir: Path,
        scratch: Scratch,
        client: Client | None,
        tally: Tally,
    ) -> None:
        self._index = index
        self._tally = tally
        self._policy = policy
        self._source = policy.advisories or ""
        self._client = client
        self._scratch = scratch
        # A URL's last good copy is kept, so that a restart during an outage still has it.
        copy = data_dir / "advisories" / hashlib.sha256(self._source.encode()).hexdigest()[:16]
        self._path = copy if client else Path(self._source)
        self._by_project: dict[Name, list[Advisory]] | None = None
        self._version: object = None
        self._stamp = Stamp()
        self._loading: Flights[None] = Flights()

    async def of(self, project: Name) -> tuple[list[Advisory], Stamp]:
        if self._by_project is None:
            await self.refresh()
        return (self._by_project or {}).get(project, []), self._stamp

    async def refresh(self) -> None:
        """A source that cannot be read leaves the old records in force."""
        await self._loading.share(None, self._load)

    async def _load(self) -> None:
        try:
            if self._client and not await asyncio.to_thread(self._is_recent):
                await self._download(self._client)
        except Unavailable as error:
            if not await asyncio.to_thread(self._path.exists):
                raise Unavailable(f"The advisories cannot be fetched: {error}") from error
            log.warning("The advisories cannot be fetched, so the last copy stands: %s", error)
        version = await asyncio.to_thread(self._current_version)
        if version != self._version or self._by_project is None:
            self._by_project = await asyncio.to_thread(self._read, self._path)
            self._version = version
            self._stamp.void()
            self._stamp = Stamp()

    def _is_recent(self) -> bool:
        """Another worker may have just fetched it."""
        oldest = time.time() - self._policy.advisories_refresh / 2
        return self._path.exists() and self._path.stat().st_mtime > oldest

    async def _download(self, client: Client) -> None:
        body = await client.read(self._source, {}, MAX_DOWNLOAD)
        if body is None:
            raise UpstreamError("their URL answered 404")
        with self._scratch.new() as written, disk_errors():
            await written.write(body)
            await asyncio.to_thread(self._read, written.path)
            self._path.parent.mkdir(exist_ok=True)
            written.path.replace(self._path)

    def _current_version(self) -> object:
        try:
            return hash(
                tuple((p, p.stat().st_mtime_ns, p.stat().st_size) for p in _files(self._path))
            )
        except OSError:
            return None

    def _read(self, source: Path) -> dict[Name, list[Advisory]]:
        blocking = SEVERITIES[SEVERITIES.index(self._policy.severity) :]
        ignored = {name.upper() for name in self._policy.ignore_advisories}
        found: dict[Name, list[Advisory]] = {}
        where = str(source)
        try:
            for where, document in _documents(source):  # noqa: B007
                for advisory in parse_advisories(document):
                    names = map(str.upper, (advisory.id, *advisory.aliases))
                    if advisory.severity in blocking and ignored.isdisjoint(names):
                        found.setdefault(advisory.project, []).append(advisory)
        except (
            OSError,
            ValueError,
            RuntimeError,
            EOFError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            log.error("The advisories in %s cannot be read: %s", where, error)
            raise Unavailable("The advisories cannot be read; the log says why") from error
        return found

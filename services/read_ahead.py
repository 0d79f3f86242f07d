"""Fetching what an installer will probably ask for next, while it is busy with the last thing.

pip asks for one thing at a time, so on a cold cache it would wait for the upstream at every step.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from cachetools import TTLCache

from wheelgate.core.counters import Counters
from wheelgate.core.cpu import compute
from wheelgate.core.errors import WheelgateError
from wheelgate.core.model import METADATA, File, Page, Query
from wheelgate.core.names import NormalizedName, normalise
from wheelgate.core.single_flight import SingleFlight
from wheelgate.core.units import MIB
from wheelgate.formats.core_metadata import parse_fields
from wheelgate.overlay.registry import Indexes

# These are imported late below: a server with no cache miss need not load packaging's parsers.
if TYPE_CHECKING:
    from packaging.requirements import Requirement

    from wheelgate.formats.targets import Target

MAX_DEPTH = 8
MAX_PROJECTS = 300
"""For one miss."""
MAX_WAITING = 1000
PAGES_AT_ONCE = 24
WHEELS_AT_ONCE = 8
SMALL_WHEEL = 40 * MIB
BYTES_PER_MINUTE = 1024 * MIB
WHEELS_PER_PROJECT = 3
"""A resolver that backtracks reads the metadata of many wheels that it will never install."""
BUSY = 4
"""With this many real requests under way, wheels wait and pages are not guessed at."""
BUSY_RESOLVING = 64
"""The same for pages just after metadata was read: uv asks for a great deal at once."""
RESOLVING_FOR = 2.0
REMEMBERED_FOR = 60.0


@dataclass
class _Traversal:
    """One walk through the dependencies, started by one cache miss."""

    index: str
    machine: "Target"
    installs: bool
    """False for a client that is only locking, and so wants no wheel."""
    is_parallel: bool
    """True for uv, which asks for all that it needs at once."""
    projects_left: int = MAX_PROJECTS


class ReadAhead:
    """Background fetches of the pages, metadata and wheels that an installer will need."""

    def __init__(
        self, enabled: bool, indexes: Indexes, counters: Counters, real_requests: Callable[[], int]
    ) -> None:
        self._public = {
            name
            for name, index in indexes.cached.items()
            if enabled and not index.offline and not index.page_client.is_private
        }
        self._indexes = indexes
        self._counters = counters
        self._real_requests = real_requests
        self._tasks: SingleFlight[None] = SingleFlight()
        self._pages = asyncio.Semaphore(PAGES_AT_ONCE)
        self._wheels = asyncio.Semaphore(WHEELS_AT_ONCE)
        self._started: TTLCache[tuple[object, ...], int] = TTLCache(20_000, REMEMBERED_FOR)
        self._unused: TTLCache[str, bool] = TTLCache(20_000, 10 * REMEMBERED_FOR)
        self._downloaders: TTLCache[int, bool] = TTLCache(1000, REMEMBERED_FOR)
        self._minute, self._spent = 0, 0
        self._metadata_read_at = -RESOLVING_FOR

    def page_read(self, index: str, page: Page, user_agent: str) -> None:
        if not self._record_use(page.name) and (
            traversal := self._traversal(index, page.files, user_agent)
        ):
            self._start(
                ("page", index, page.name, traversal.machine, traversal.installs),
                partial(self._choose_wheel, traversal, page, None, 0),
            )

    def metadata_read(
        self, index: str, project: NormalizedName, file: File, user_agent: str
    ) -> None:
        self._record_use(file.filename + METADATA)
        if traversal := self._traversal(index, [file], user_agent):
            self._metadata_read_at = time.monotonic()
            self._want_wheel(traversal, project, file)
            self._fetch_dependencies(traversal, project, file, frozenset(), 0)

    def expects_download(
        self, index: str, project: NormalizedName, file: File, user_agent: str
    ) -> bool:
        """Whether uv, reading metadata that the upstream lacks, is about to want the wheel."""
        traversal = self._traversal(index, [file], user_agent) if file.metadata is None else None
        if not (traversal and traversal.installs and traversal.is_parallel):
            return False
        if not (file.filename.endswith(".whl") and traversal.machine.rank(file.filename)):
            return False
        count = self._started["expected", project] = self._started.get(("expected", project), 0) + 1
        return count <= WHEELS_PER_PROJECT

    def file_read(self, file: File, user_agent: str) -> None:
        self._record_use(file.filename)
        self._downloaders[hash(user_agent)] = True

    async def close(self) -> None:
        self._public = set()
        await self._tasks.finish(0)

    def _traversal(self, index: str, files: list[File], user_agent: str) -> _Traversal | None:
        """Only from public files: what a private one requires may be a private name."""
        if not (files and files[-1].layer in self._public and "{" in user_agent):
            return None
        from wheelgate.formats.installers import machine_of, will_install

        machine = machine_of(user_agent)
        if (installs := will_install(user_agent)) is None:
            installs = hash(user_agent) in self._downloaders
        return machine and _Traversal(index, machine, installs, user_agent.startswith("uv/"))

    def _record_use(self, name: str) -> bool:
        if was_ready := self._unused.pop(name, False):
            self._counters["read_ahead", "used"] += 1
        return was_ready

    def _record_fetch(self, name: str) -> None:
        if name not in self._unused:
            self._unused[name] = True
            self._counters["read_ahead", "fetched"] += 1

    def _start(self, key: tuple[object, ...], work: Callable[[], Awaitable[None]]) -> None:
        async def quietly() -> None:
            with suppress(WheelgateError):  # A real request will meet the failure and report it.
                await work()

        if self._public and key not in self._started and len(self._tasks) < MAX_WAITING:
            self._started[key] = 1
            self._tasks.start(key, quietly)

    def _is_busy(self) -> bool:
        is_resolving = time.monotonic() < self._metadata_read_at + RESOLVING_FOR
        return self._real_requests() >= (BUSY_RESOLVING if is_resolving else BUSY)

    def _reserve_bytes(self, file: File) -> bool:
        if (minute := int(time.monotonic() // 60)) != self._minute:
            self._minute, self._spent = minute, 0
        if file.size is None or file.size > min(SMALL_WHEEL, BYTES_PER_MINUTE - self._spent):
            return False
        self._spent += file.size
        return True

    def _wheels_must_wait(self) -> bool:
        downloads = sum(each.awaited_downloads() for each in self._indexes.cached_files.values())
        return self._real_requests() + downloads >= BUSY

    def _want_wheel(self, traversal: _Traversal, project: NormalizedName, file: File) -> None:
        # A universal lock reads the metadata of other machines' wheels too.
        is_wheel = file.filename.endswith(".whl")
        if traversal.installs and is_wheel and traversal.machine.rank(file.filename):
            self._start(
                ("wheel", file.layer, file.filename), partial(self._fetch_wheel, project, file)
            )

    async def _fetch_wheel(self, project: NormalizedName, file: File) -> None:
        files, count = self._indexes.cached_files[file.layer], ("wheels", project)
        if self._started.get(count, 0) < WHEELS_PER_PROJECT and not await files.stored(
            project, file
        ):
            self._started[count] = self._started.get(count, 0) + 1
            if self._reserve_bytes(file):
                self._record_fetch(file.filename)
                async with self._wheels:
                    while self._wheels_must_wait():  # noqa: ASYNC110
                        await asyncio.sleep(0.02)
                    await files.fetch(project, file)

    async def _choose_wheel(
        self, traversal: _Traversal, page: Page, requirement: "Requirement | None", depth: int
    ) -> None:
        from packaging.specifiers import SpecifierSet

        from wheelgate.formats.installers import likely_wheel

        if self._is_busy():
            return
        versions = requirement.specifier if requirement else SpecifierSet()
        file = await compute(
            len(page.files) / 4, partial(likely_wheel, page.files, traversal.machine, versions)
        )
        if file and file.layer in self._public:
            if file.metadata is None:
                # A lock may read any wheel of a release, and a wrong guess here costs ranged reads.
                if not (traversal.installs or file.filename.endswith("-none-any.whl")):
                    return
                if traversal.installs and traversal.is_parallel:
                    return  # It asks at once, and its wheel's download then gives the metadata.
                self._want_wheel(traversal, page.name, file)
            self._record_fetch(file.filename + METADATA)
            self._fetch_dependencies(
                traversal,
                page.name,
                file,
                frozenset(requirement.extras if requirement else ()),
                depth,
            )

    def _fetch_dependencies(
        self,
        traversal: _Traversal,
        project: NormalizedName,
        file: File,
        extras: frozenset[str],
        depth: int,
    ) -> None:
        async def follow() -> None:
            from wheelgate.formats.installers import needed

            files = self._indexes.cached_files[file.layer]
            async with self._pages:
                body = await files.cheap_metadata(project, file)
            if body is None and traversal.installs:  # The upstream serves no ranges.
                await self._tasks.wait_for(("wheel", file.layer, file.filename))
                if await files.stored(project, file):
                    body = await files.metadata(project, file)
            if body is None:
                return
            requires = parse_fields(body).get("requires_dist", []) if depth < MAX_DEPTH else []
            for requirement in await compute(
                len(requires) * 10, lambda: list(needed(requires, traversal.machine, extras))
            ):
                if traversal.projects_left > 0:
                    traversal.projects_left -= 1
                    key = (
                        "need",
                        traversal.index,
                        requirement.name,
                        str(requirement.specifier),
                        *sorted(requirement.extras),
                    )
                    self._start(
                        (*key, traversal.machine, traversal.installs),
                        partial(self._fetch_dependency, traversal, requirement, depth + 1),
                    )

        self._start(
            (
                "metadata",
                traversal.index,
                file.filename,
                extras,
                traversal.machine,
                traversal.installs,
            ),
            follow,
        )

    async def _fetch_dependency(
        self, traversal: _Traversal, requirement: "Requirement", depth: int
    ) -> None:
        project = normalise(requirement.name)
        async with self._pages:
            if self._is_busy():
                return
            # The same decision as a request gets, so an owned or denied name goes no further.
            found = await self._indexes[traversal.index].look_up(Query(project))
        if found.page and not found.blocked and not self._public.isdisjoint(found.layers):
            if ("seen", project) not in self._started:
                self._started["seen", project] = 1
                self._record_fetch(project)
            await self._choose_wheel(traversal, found.page, requirement, depth)

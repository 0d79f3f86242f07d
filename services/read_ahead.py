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
class _Trail:
    """Everything that follows from one miss."""

    index: str
    machine: "Target"
    projects_left: int = MAX_PROJECTS


class ReadAhead:
    def __init__(
        self, enabled: bool, indexes: Indexes, counters: Counters, real_requests: Callable[[], int]
    ) -> None:
        self._public = {
            name
            for name, index in indexes.cached.items()
            if enabled and not index.offline and not index.mirrors.is_private
        }
        self._indexes = indexes
        self._counters = counters
        self._real_requests = real_requests
        self._tasks: SingleFlight[None] = SingleFlight()
        self._pages = asyncio.Semaphore(PAGES_AT_ONCE)
        self._wheels = asyncio.Semaphore(WHEELS_AT_ONCE)
        self._begun: TTLCache[tuple[object, ...], int] = TTLCache(20_000, REMEMBERED_FOR)
        self._unused: TTLCache[str, bool] = TTLCache(20_000, 10 * REMEMBERED_FOR)
        self._minute, self._spent = 0, 0
        self._metadata_read_at = -RESOLVING_FOR

    def page_read(self, index: str, page: Page, user_agent: str) -> None:
        if not self._was_ready(page.name) and (trail := self._trail(index, page.files, user_agent)):
            self._start(
                ("page", index, page.name, trail.machine),
                partial(self._choose, trail, page, None, 0),
            )

    def metadata_read(
        self, index: str, project: NormalizedName, file: File, user_agent: str
    ) -> None:
        self._was_ready(file.filename + METADATA)
        if trail := self._trail(index, [file], user_agent):
            self._metadata_read_at = time.monotonic()
            self._start(
                ("wheel", file.layer, file.filename), partial(self._fetch_wheel, project, file)
            )
            self._follow(trail, project, file, frozenset(), 0)

    def file_read(self, file: File) -> None:
        self._was_ready(file.filename)

    async def close(self) -> None:
        self._public = set()
        await self._tasks.finish(0)

    def _trail(self, index: str, files: list[File], user_agent: str) -> _Trail | None:
        """Only from public files: what a private one requires may be a private name."""
        if not (files and files[-1].layer in self._public and "{" in user_agent):
            return None
        from wheelgate.formats.installers import machine_of

        machine = machine_of(user_agent)
        return machine and _Trail(index, machine)

    def _was_ready(self, name: str) -> bool:
        if was_ready := self._unused.pop(name, False):
            self._counters["read_ahead", "used"] += 1
        return was_ready

    def _note(self, name: str) -> None:
        if name not in self._unused:
            self._unused[name] = True
            self._counters["read_ahead", "fetched"] += 1

    def _start(self, key: tuple[object, ...], work: Callable[[], Awaitable[None]]) -> None:
        async def quietly() -> None:
            with suppress(WheelgateError):  # A real request will meet the failure and report it.
                await work()

        if self._public and key not in self._begun and len(self._tasks) < MAX_WAITING:
            self._begun[key] = 1
            self._tasks.start(key, quietly)

    def _must_yield(self) -> bool:
        is_resolving = time.monotonic() < self._metadata_read_at + RESOLVING_FOR
        return self._real_requests() >= (BUSY_RESOLVING if is_resolving else BUSY)

    def _can_afford(self, file: File) -> bool:
        if (minute := int(time.monotonic() // 60)) != self._minute:
            self._minute, self._spent = minute, 0
        if file.size is None or file.size > min(SMALL_WHEEL, BYTES_PER_MINUTE - self._spent):
            return False
        self._spent += file.size
        return True

    async def _fetch_wheel(self, project: NormalizedName, file: File) -> None:
        files, count = self._indexes.cached_files[file.layer], ("wheels", project)
        if self._begun.get(count, 0) < WHEELS_PER_PROJECT and not await files.stored(project, file):
            self._begun[count] = self._begun.get(count, 0) + 1
            if self._can_afford(file):
                self._note(file.filename)
                async with self._wheels:
                    while self._real_requests() >= BUSY:  # noqa: ASYNC110
                        await asyncio.sleep(0.02)
                    await files.fetch(project, file)

    async def _choose(
        self, trail: _Trail, page: Page, wanted: "Requirement | None", depth: int
    ) -> None:
        from packaging.specifiers import SpecifierSet

        from wheelgate.formats.installers import likely_wheel

        if self._must_yield():
            return
        versions = wanted.specifier if wanted else SpecifierSet()
        file = await compute(
            len(page.files) / 4, partial(likely_wheel, page.files, trail.machine, versions)
        )
        if file and file.layer in self._public:
            # Without separate metadata, it is the wheel itself that gets fetched.
            if file.metadata is None and not self._can_afford(file):
                return
            self._note(file.filename if file.metadata is None else file.filename + METADATA)
            self._follow(trail, page.name, file, frozenset(wanted.extras if wanted else ()), depth)

    def _follow(
        self, trail: _Trail, project: NormalizedName, file: File, extras: frozenset[str], depth: int
    ) -> None:
        async def follow() -> None:
            from wheelgate.formats.installers import needed

            async with self._pages:
                body = await self._indexes.sources[file.layer].metadata(project, file)
            requires = parse_fields(body).get("requires_dist", []) if depth < MAX_DEPTH else []
            for wanted in await compute(
                len(requires) * 10, lambda: list(needed(requires, trail.machine, extras))
            ):
                if trail.projects_left > 0:
                    trail.projects_left -= 1
                    key = (
                        "need",
                        trail.index,
                        wanted.name,
                        str(wanted.specifier),
                        *sorted(wanted.extras),
                    )
                    self._start(
                        (*key, trail.machine), partial(self._visit, trail, wanted, depth + 1)
                    )

        self._start(("metadata", trail.index, file.filename, extras, trail.machine), follow)

    async def _visit(self, trail: _Trail, wanted: "Requirement", depth: int) -> None:
        project = normalise(wanted.name)
        async with self._pages:
            if self._must_yield():
                return
            # The same decision as a request gets, so an owned or denied name goes no further.
            found = await self._indexes[trail.index].look_up(Query(project))
        if found.page and not found.blocked and not self._public.isdisjoint(found.layers):
            if ("seen", project) not in self._begun:
                self._begun["seen", project] = 1
                self._note(project)
            await self._choose(trail, found.page, wanted, depth)

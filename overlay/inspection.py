"""What the rules share that must fetch something to judge a file.

A page costs a few fetches however long it is, and each file is judged before it is served.
"""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import ClassVar, NamedTuple

from wheelgate.config.rules import parse_rule
from wheelgate.core.errors import StorageError, WheelgateError
from wheelgate.core.invalidation import CacheDependency, Dependencies
from wheelgate.core.model import File, Index, Lookup, Query
from wheelgate.core.names import NormalizedName, version_of, version_order
from wheelgate.overlay.registry import Indexes
from wheelgate.overlay.rules import first_match
from wheelgate.store.store import Store
from wheelgate.store.tables import file_facts
from wheelgate.store.tables.file_facts import FACTS, Fact, Kind

log = logging.getLogger(__name__)
NEWEST_RELEASES = 5
AT_ONCE = 8
RETRIED_AFTER = 60.0


class PerFile(NamedTuple):
    """A fact about each file, or the rule against it, and how long that holds."""

    of_file: Callable[[File], str | None]
    dependencies: Dependencies


class InspectingRule(ABC):
    """A policy rule about a fact that is learnt once for each file, and then remembered."""

    kind: ClassVar[Kind]

    def __init__(self, indexes: Indexes, store: Store) -> None:
        self._indexes = indexes
        self._store = store

    @abstractmethod
    async def judge(self, inner: Index, query: Query, found: Lookup) -> PerFile:
        """Raises Unavailable if a file that the query names cannot be judged."""

    @abstractmethod
    async def _learn(self, project: NormalizedName, file: File, is_needed: bool) -> str | None:
        """None if it is not needed yet, and would cost too much."""

    @abstractmethod
    def _stamp(self, file: File) -> str:
        """Changes whenever the fact could."""

    async def _known(
        self, project: NormalizedName, needed: list[File], ahead: list[File]
    ) -> PerFile:
        """Learns what is not remembered. A failure is raised only for a file that is `needed`."""
        db = self._store.db
        facts: dict[tuple[str, str], Fact] = {}
        slots = asyncio.Semaphore(AT_ONCE)

        def of_file(file: File) -> str | None:
            fact = facts.get((file.layer, file.filename))
            return fact.value if fact and fact.stamp == self._stamp(file) else None

        async def recall() -> CacheDependency:
            dependency = db.watch(FACTS, project)
            stored = await db.read(file_facts.of_project, project, self.kind)
            facts.update({(fact.index_name, fact.filename): fact for fact in stored})
            return dependency

        async def learn(file: File, is_needed: bool) -> Fact | None:
            async with slots:
                value = await self._learn(project, file, is_needed)
            place = project, self.kind, file.layer, file.filename
            return None if value is None else Fact(*place, self._stamp(file), value)

        dependency = await recall()
        pairs = [*((file, False) for file in ahead), *((file, True) for file in needed)]
        unknown = {(f.layer, f.filename): (f, must) for f, must in pairs if of_file(f) is None}
        work = (learn(*pair) for pair in unknown.values())
        results = await asyncio.gather(*work, return_exceptions=True)
        if learnt := [each for each in results if isinstance(each, Fact)]:
            with suppress(StorageError):
                await db.write_nondurable(file_facts.save, learnt)
                dependency = await recall()
            facts.update({(fact.index_name, fact.filename): fact for fact in learnt})
        retry: Dependencies = ()
        for (file, is_needed), result in zip(unknown.values(), results, strict=True):
            if isinstance(result, BaseException):
                if is_needed or not isinstance(result, WheelgateError):
                    raise result
                log.info("Could not learn the %s of %s yet: %s", self.kind, file.filename, result)
                retry = (CacheDependency(time.time() + RETRIED_AFTER),)
        return PerFile(of_file, (dependency, *retry))


def unwaived(query: Query) -> Callable[[File], bool]:
    rules = list(map(parse_rule, query.waived or ()))
    return lambda f: (
        not (rules and first_match(rules, version_of(f.filename, query.project), False))
    )


def to_inspect(query: Query, files: Iterable[File]) -> tuple[list[File], list[File]]:
    """The files that must be judged, and one of each of the newest releases for a whole page."""
    files = list(filter(unwaived(query), files))
    named = {*query.filenames, *query.inspected}
    needed = [file for file in files if file.filename in named]
    if query.filenames or query.stored_only:
        return needed, []
    # The last of a release stands for it, so the cheapest to read go last.
    files.sort(key=lambda file: (file.metadata is not None, file.filename.endswith(".whl")))
    releases = {version_of(file.filename, query.project): file for file in files}
    return needed, [releases[v] for v in sorted(releases, key=version_order)[-NEWEST_RELEASES:]]


def every_file(found: Lookup) -> list[File]:
    return [*(found.page.files if found.page else ()), *(each.file for each in found.excluded)]

"""The decorator that applies an index's policy, hidden files and yanks."""

import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from wheelgate.core.batches import yielding
from wheelgate.core.cpu import compute
from wheelgate.core.invalidation import CacheDependency
from wheelgate.core.model import Exclusion, File, Index, ListQuery, Lookup, Page, ProjectList, Query
from wheelgate.formats.osv import Advisory
from wheelgate.overlay.advisories import Advisories
from wheelgate.overlay.policy import PolicyEvaluator
from wheelgate.store.db.cached_query import CachedQuery
from wheelgate.store.db.changes import LOCAL
from wheelgate.store.db.database import Database
from wheelgate.store.tables.overrides import ByProject, Override


class FilteredIndex:
    """Wraps an index, and filters its pages by policy and by overrides."""

    def __init__(
        self,
        inner: Index,
        db: Database,
        overrides: CachedQuery[ByProject],
        evaluator: PolicyEvaluator | None,
        advisories: Advisories | None,
    ) -> None:
        self.name = inner.name
        self.domain = inner.domain
        self._inner = inner
        self._db = db
        self._overrides = overrides
        self._evaluator = evaluator
        self._advisories = advisories

    async def look_up(self, query: Query) -> Lookup:
        dependency = self._db.watch(LOCAL, query.project)
        if self._evaluator and (refusal := self._evaluator.refusal(query.project)):
            rule, reach = refusal
            found = await self._inner.look_up(replace(query, reach=min(query.reach, reach)))
            if found.page:
                found = _filter_files(found, found.page, lambda file: Exclusion(file, rule))
            return replace(found, blocked=rule, inputs=found.inputs and (*found.inputs, rule))
        found = await self._inner.look_up(query)
        if dependency not in found.dependencies:
            found = replace(found, dependencies=(*found.dependencies, dependency))
        overrides = (await self._overrides.get()).get((self.name, query.project))
        if found.page is None or not (overrides or self._evaluator):
            return found
        advisories: list[Advisory] = []
        if self._advisories:
            advisories, current = await self._advisories.of(query.project)
            found = replace(found, dependencies=(*found.dependencies, current))
        assert found.page is not None
        apply = partial(self._apply, found, found.page, overrides or {}, advisories)
        return await compute(len(found.page.files) + 10 * len(advisories), apply)

    def _apply(
        self, found: Lookup, page: Page, overrides: dict[str, Override], advisories: list[Advisory]
    ) -> Lookup:
        evaluate = self._evaluator and self._evaluator.file_filter(
            page.name, page.files, advisories, time.time()
        )

        def decide(file: File) -> File | Exclusion:
            override = overrides.get(file.filename)
            if override and override.hidden:
                return Exclusion(file, f"hidden in {self.name}")
            excluded = evaluate(file) if evaluate else None
            return excluded or (replace(file, yanked=override.yanked or True) if override else file)

        if found.inputs is not None:
            rules = f"{self.name} {sorted(overrides.items())} {advisories}"
            found = replace(found, inputs=(*found.inputs, rules))
        return _filter_files(found, page, decide)

    async def projects(self, query: ListQuery) -> ProjectList:
        listed = await self._inner.projects(query)
        return listed.without(self._evaluator.refusal) if self._evaluator else listed


def _filter_files(found: Lookup, page: Page, decide: Callable[[File], File | Exclusion]) -> Lookup:
    decided = list(map(decide, yielding(page.files)))
    excluded = [each for each in decided if isinstance(each, Exclusion)]
    files = [each for each in decided if isinstance(each, File)]
    dependencies = found.dependencies
    if returns := [each.until for each in excluded if each.until]:
        dependencies += (CacheDependency(min(returns)),)
    page = replace(page, files=files, versions=None if excluded else page.versions)
    return replace(
        found, dependencies=dependencies, page=page, excluded=(*found.excluded, *excluded)
    )

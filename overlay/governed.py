"""Any index, as seen after its policy and what was hidden or yanked through it."""

import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from overlay.advisories import Advisories
from overlay.policy import Judge
from protocol.batches import paced
from protocol.cpu import compute
from protocol.freshness import Stamp
from protocol.model import Exclusion, File, Index, ListQuery, Lookup, Page, ProjectList, Query
from protocol.osv import Advisory
from store.changes import LOCAL
from store.database import Database
from store.overrides import ByProject, Override
from store.watched import Watched


class Governed:
    def __init__(
        self,
        inner: Index,
        db: Database,
        overrides: Watched[ByProject],
        judge: Judge | None,
        advisories: Advisories | None,
    ) -> None:
        self.name = inner.name
        self.domain = inner.domain
        self._inner = inner
        self._db = db
        self._overrides = overrides
        self._judge = judge
        self._advisories = advisories

    async def look_up(self, query: Query) -> Lookup:
        stamp = self._db.watch(LOCAL, query.project)
        if self._judge and (refusal := self._judge.refusal(query.project)):
            rule, reach = refusal
            found = await self._inner.look_up(replace(query, reach=min(query.reach, reach)))
            if found.page:
                found = _sift(found, found.page, lambda file: Exclusion(file, rule))
            return replace(found, blocked=rule)
        found = await self._inner.look_up(query)
        if stamp not in found.lease:
            found = replace(found, lease=(*found.lease, stamp))
        overrides = (await self._overrides.get()).get((self.name, query.project))
        if found.page is None or not (overrides or self._judge):
            return found
        advisories: list[Advisory] = []
        if self._advisories:
            advisories, current = await self._advisories.of(query.project)
            found = replace(found, lease=(*found.lease, current))
        assert found.page is not None
        apply = partial(self._apply, found, found.page, overrides or {}, advisories)
        return await compute(len(found.page.files) + 10 * len(advisories), apply)

    def _apply(
        self, found: Lookup, page: Page, overrides: dict[str, Override], advisories: list[Advisory]
    ) -> Lookup:
        examine = self._judge and self._judge.examiner(
            page.name, page.files, advisories, time.time()
        )

        def decide(file: File) -> File | Exclusion:
            override = overrides.get(file.filename)
            if override and override.hidden:
                return Exclusion(file, f"hidden in {self.name}")
            excluded = examine(file) if examine else None
            return excluded or (replace(file, yanked=override.yanked or True) if override else file)

        return _sift(found, page, decide)

    async def projects(self, query: ListQuery) -> ProjectList:
        listed = await self._inner.projects(query)
        return listed.without(self._judge.refusal) if self._judge else listed


def _sift(found: Lookup, page: Page, decide: Callable[[File], File | Exclusion]) -> Lookup:
    decided = list(map(decide, paced(page.files)))
    excluded = [each for each in decided if isinstance(each, Exclusion)]
    files = [each for each in decided if isinstance(each, File)]
    lease = found.lease
    if returns := [each.until for each in excluded if each.until]:
        lease += (Stamp(min(returns)),)
    page = replace(page, files=files, versions=None if excluded else page.versions)
    return replace(found, lease=lease, page=page, excluded=(*found.excluded, *excluded))

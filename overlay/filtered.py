"""The decorator that applies blocks, and an index's policy, waivers, hidden files and yanks."""

import asyncio
import time
from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from wheelgate.config.rules import parse_rule
from wheelgate.core.batches import yielding
from wheelgate.core.cpu import compute
from wheelgate.core.invalidation import CacheDependency
from wheelgate.core.model import (
    Exclusion,
    File,
    Index,
    LayerScope,
    ListQuery,
    Lookup,
    Page,
    ProjectList,
    Query,
)
from wheelgate.core.names import NormalizedName
from wheelgate.formats.osv import Advisory
from wheelgate.overlay.admin_rules import AdminRules, Origins, ProjectBlocks, citation
from wheelgate.overlay.advisories import Advisories
from wheelgate.overlay.inspection import InspectingRule, every_file
from wheelgate.overlay.policy import PolicyEvaluator
from wheelgate.store.db.cached_query import CachedQuery
from wheelgate.store.db.changes import LOCAL, RULES
from wheelgate.store.db.database import Database
from wheelgate.store.tables.overrides import ByProject, Override


class FilteredIndex:
    """Wraps an index, and filters its pages by blocks, policy and overrides."""

    def __init__(
        self,
        inner: Index,
        db: Database,
        overrides: CachedQuery[ByProject],
        rules: CachedQuery[AdminRules],
        origins: Origins,
        evaluator: PolicyEvaluator | None,
        advisories: Advisories | None,
        inspecting: Sequence[InspectingRule] = (),
    ) -> None:
        self.name = inner.name
        self.domain = inner.domain
        self._inner = inner
        self._db = db
        self._overrides = overrides
        self._rules = rules
        self._origins = origins
        self._evaluator = evaluator
        self._advisories = advisories
        self._inspecting = inspecting

    async def look_up(self, query: Query) -> Lookup:
        dependency = self._db.watch(LOCAL, query.project)
        rules, dependencies = await self._rules.get(), [dependency]
        if query.waived is None:
            waivers = rules.waivers(self.name, query.project)
            query = replace(query, waived=tuple(waiver.rule for waiver in waivers))
            dependencies += (CacheDependency(waiver.expires_at) for waiver in waivers)
        found = await self._filtered(query, rules)
        for rule in self._inspecting:  # Last, so that nothing is fetched for a file already out.
            found = await self._inspected(rule, query, found)
        added = (each for each in dependencies if each not in found.dependencies)
        return replace(found, dependencies=(*found.dependencies, *added))

    async def _inspected(self, rule: InspectingRule, query: Query, found: Lookup) -> Lookup:
        if (page := found.page) is None:
            return found
        found = replace(found, inputs=None)
        if not (files := every_file(found)):
            return found
        verdicts = await rule.judge(self._inner, query, found)

        def decide(file: File) -> File | Exclusion:
            reason = verdicts.of_file(file)
            return Exclusion(file, f"{reason} (policy of {self.name})") if reason else file

        found = replace(found, dependencies=(*found.dependencies, *verdicts.dependencies))
        return await compute(len(files), partial(_filter_files, found, page, decide))

    async def _filtered(self, query: Query, rules: AdminRules) -> Lookup:
        evaluator = self._evaluator
        if evaluator and (refusal := evaluator.refusal(query.project, bool(query.waived))):
            rule, reach = refusal
            found = await self._inner.look_up(replace(query, reach=min(query.reach, reach)))
            if found.page:
                found = _filter_files(found, found.page, lambda file: Exclusion(file, rule))
            return replace(found, blocked=rule, inputs=found.inputs and (*found.inputs, rule))
        found = await self._inner.look_up(query)
        origins = Origins(public=True) if self.name in found.public_copies else self._origins
        blocks = rules.blocks(query.project, origins)
        overrides = (await self._overrides.get()).get((self.name, query.project))
        if (page := found.page) is None or not (overrides or evaluator or blocks):
            return found
        advisories: list[Advisory] = []
        if self._advisories:
            advisories, current = await self._advisories.of(query.project)
            found = replace(found, dependencies=(*found.dependencies, current))
        waived = query.waived or ()
        apply = partial(self._apply, found, page, overrides or {}, advisories, blocks, waived)
        return await compute(len(page.files) + 10 * len(advisories), apply)

    def _apply(
        self,
        found: Lookup,
        page: Page,
        overrides: dict[str, Override],
        advisories: list[Advisory],
        blocks: ProjectBlocks | None,
        waived: tuple[str, ...],
    ) -> Lookup:
        files = every_file(found)
        evaluate = self._evaluator and self._evaluator.file_filter(
            page.name,
            files,
            advisories,
            list(map(parse_rule, waived)),
            time.time(),
            found.public_copies,
        )

        def decide(file: File) -> File | Exclusion:
            excluded = evaluate(file) if evaluate else None
            override = overrides.get(file.filename)
            if override and override.hidden:
                excluded = _before(Exclusion(file, f"hidden in {self.name}"), excluded)
            if blocks and (block := blocks.of_file(file)):
                excluded = _before(Exclusion(file, citation(block)), excluded)
            return excluded or (replace(file, yanked=override.yanked or True) if override else file)

        if found.inputs is not None:
            made_from = sorted(overrides.items()), advisories, blocks and blocks.fingerprint, waived
            found = replace(found, inputs=(*found.inputs, f"{self.name} {made_from}"))
        return _filter_files(found, page, decide)

    async def projects(self, query: ListQuery) -> ProjectList:
        evaluator, waived = self._evaluator, query.waived
        if waived is None:
            changed = self._db.watch(RULES)
            has_waiver, ends = (await self._rules.get()).waived_names(self.name)
            waived = has_waiver, (changed, *map(CacheDependency, ends))
        listed = await self._inner.projects(replace(query, waived=waived))
        if evaluator is None or not evaluator.may_refuse:
            return listed
        is_waived, dependencies = waived
        listed = replace(listed, dependencies=(*listed.dependencies, *dependencies))

        def refusal(name: NormalizedName) -> tuple[str, LayerScope] | None:
            return evaluator.refusal(name) and evaluator.refusal(name, is_waived(name))

        def withheld() -> frozenset[NormalizedName]:
            return listed.withheld.union(
                name
                for scope, owner in listed.owners
                for name, _ in yielding(owner.entries())
                if (refused := refusal(name)) and scope <= refused[1]
            )

        return replace(listed.without(refusal), withheld=await asyncio.to_thread(withheld))


def _before(first: Exclusion, second: File | Exclusion | None) -> Exclusion:
    return first.joined(second) if isinstance(second, Exclusion) else first


def _filter_files(found: Lookup, page: Page, decide: Callable[[File], File | Exclusion]) -> Lookup:
    """Files that a layer left out are judged too, or a cooldown there would seem to be all."""
    earlier = [_before(each, decide(each.file)) for each in yielding(found.excluded)]
    decided = list(map(decide, yielding(page.files)))
    excluded = [each for each in decided if isinstance(each, Exclusion)]
    files = [each for each in decided if isinstance(each, File)]
    dependencies = found.dependencies
    if returns := [each.until for each in (*earlier, *excluded) if each.until]:
        dependencies += (CacheDependency(min(returns)),)
    page = replace(page, files=files, versions=None if excluded else page.versions)
    return replace(found, dependencies=dependencies, page=page, excluded=(*earlier, *excluded))

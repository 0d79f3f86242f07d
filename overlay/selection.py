"""Choosing a follower's files by its rules, targets and policy, before any is downloaded."""

import re
import time
from collections.abc import Iterable

from packaging.specifiers import SpecifierSet

from wheelgate.config.indexes import FollowerSettings, Policy
from wheelgate.config.rules import parse_rule
from wheelgate.core.cpu import compute
from wheelgate.core.errors import ConfigError, Invalid
from wheelgate.core.model import File
from wheelgate.core.names import (
    VALID_NAME,
    NormalizedName,
    fold,
)
from wheelgate.formats.targets import Target
from wheelgate.hosted.replication.selection import (
    NEVER,
    Choice,
    Closure,
    Needs,
    Releases,
    digest,
)
from wheelgate.overlay.candidates import Candidates
from wheelgate.overlay.policy import PolicyEvaluator
from wheelgate.overlay.registry import Indexes
from wheelgate.overlay.rules import Rules
from wheelgate.store.db.database import Database
from wheelgate.store.tables import rules

_ANY = SpecifierSet()


class RuleSelection:
    """The selection that a follower's settings describe."""

    def __init__(
        self, name: str, settings: FollowerSettings, indexes: Indexes, db: Database
    ) -> None:
        try:
            targets = {text: Target.parse(text) for text in settings.targets}
        except Invalid as error:
            raise ConfigError(f"index.{name}.targets: {error}") from error
        self.targets: dict[str, Target | None] = {**targets} or {"": None}
        globs = [parse_rule(text).glob for text in settings.projects]
        self.exact = frozenset(NormalizedName(fold(g)) for g in globs if VALID_NAME.fullmatch(g))
        self.has_globs = not all(map(VALID_NAME.fullmatch, globs))
        self.is_everything = not globs
        self.has_dependencies = settings.dependencies
        self.is_plain = not settings.dependencies and all(
            map(VALID_NAME.fullmatch, settings.projects)
        )
        projects, policy = sorted(settings.projects), settings.policy
        self.files_digest = digest(
            projects, settings.keep_latest, settings.dependencies, sorted(targets), policy
        )
        self.names_digest = self.files_digest if settings.dependencies else digest(projects)
        self._name = name
        self._settings = settings
        self._indexes = indexes
        self._db = db
        self._rules = Rules(settings.projects or ["*"])
        self._policy = PolicyEvaluator(name, policy, True) if policy != Policy() else None
        self._takes_whole = not (targets or settings.keep_latest or settings.dependencies)

    def matches(self, project: NormalizedName) -> bool:
        return bool(self._rules.of(project))

    async def waivers_digest(self) -> str:
        if self._policy is None:
            return ""
        return digest(sorted(await self._db.read(rules.waivers_after, time.time())))

    async def choose(self, project: NormalizedName, files: list[File], needs: Needs) -> Choice:
        allowed = await self.allowed(project, files)
        if self._takes_whole and any(rule.versions is None for rule in self._rules.of(project)):
            return allowed

        def narrow() -> list[File]:
            chosen: set[str] = set()
            for label, target in self.targets.items():
                candidates = Candidates(project, allowed.files, target)
                specifiers = {need.specifier for need in needs if need.target == label}
                releases = [each for each, _ in self.named(project, candidates)]
                releases += (each for each, _ in self.needed(specifiers, candidates))
                chosen.update(file.filename for release in releases for file in release)
            return [file for file in allowed.files if file.filename in chosen]

        return allowed._replace(files=await compute(len(files) * len(self.targets), narrow))

    def named(
        self, project: NormalizedName, candidates: Candidates
    ) -> Iterable[tuple[list[File], list[str]]]:
        """The releases that `projects` selects, each with the extras of its rule."""
        for rule in self._rules.of(project):
            extras = re.findall(r"[\w.-]+", rule.text.partition("[")[2].partition("]")[0])
            for release in candidates.newest(rule.versions or _ANY, self._settings.keep_latest):
                yield release, extras

    def needed(
        self, specifiers: set[str], candidates: Candidates
    ) -> Iterable[tuple[list[File], set[str]]]:
        """The releases that requirements select, each with the specifiers that it is there for.

        Also the newest that meets them all, which is what one environment would install.
        """
        groups = [{each} for each in specifiers] + ([specifiers] if len(specifiers) > 1 else [])
        for group in groups:
            wanted = SpecifierSet(",".join(group))
            for release in candidates.newest(wanted, self._settings.keep_latest or 1):
                yield release, group

    async def allowed(self, project: NormalizedName, files: list[File]) -> Choice:
        """By the policy's rules that need only the page. A waiver on any index above counts."""
        if (policy := self._policy) is None or not files:
            return Choice(files)
        in_force, now = await self._indexes.rules.get(), time.time()
        waived = [
            parse_rule(waiver.rule)
            for index in self._indexes.graph.containing(self._name)
            for waiver in in_force.waivers(index, project)
        ]
        if policy.refusal(project, bool(waived)):
            return Choice([], NEVER)
        source = self._indexes.advisories.get(self._name)
        advisories = (await source.of(project))[0] if source else []

        def judge() -> Choice:
            evaluate = policy.file_filter(project, files, advisories, waived, now)
            verdicts = list(map(evaluate, files))
            times = [each.until or NEVER for each in verdicts if each]
            if times and advisories:  # One may be withdrawn.
                times.append(now + self._settings.policy.advisories_refresh)
            kept = [file for file, verdict in zip(files, verdicts, strict=True) if not verdict]
            waiting = tuple(each.file.filename for each in verdicts if each and each.until)
            return Choice(kept, min(times, default=None), waiting)

        return await compute(len(files), judge)

    async def closure(self, roots: Iterable[NormalizedName], releases: Releases) -> Closure:
        from wheelgate.overlay.closure import ClosureWalk  # It loads the parser of requirements.

        return await ClosureWalk(self, releases).run(roots)

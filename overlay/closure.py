"""The dependency closure of a follower's projects, from core metadata."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from packaging.requirements import Requirement

from wheelgate.core.cpu import compute, pace
from wheelgate.core.errors import Invalid
from wheelgate.core.model import File
from wheelgate.core.names import VALID_NAME, NormalizedName, fold
from wheelgate.formats.core_metadata import parse_fields
from wheelgate.formats.requirements import parse_requirement
from wheelgate.formats.targets import Target
from wheelgate.hosted.replication.selection import Closure, Need, Releases
from wheelgate.overlay.candidates import Candidates
from wheelgate.store.blobs.copying import for_each

if TYPE_CHECKING:
    from wheelgate.overlay.selection import RuleSelection

AT_ONCE = 16
_EXTRA = re.compile(r'\bextra == "([^"]*)"|"([^"]*)" == extra\b')


@lru_cache(maxsize=8192)
def _parse(text: str) -> Requirement | None:
    try:
        requirement = parse_requirement(text)
    except Invalid:
        return None
    return requirement if VALID_NAME.fullmatch(requirement.name) else None


@lru_cache(maxsize=8192)
def applies(requirement: Requirement, extra: str, target: Target | None) -> bool:
    """With no target, whether it might on some machine. One that cannot be judged does."""
    if (marker := requirement.marker) is None:
        return True
    if target is None:
        text = str(marker)
        extras = {fold(left or right) for left, right in _EXTRA.findall(text)}
        # With "or", the extra may be only one of the ways in.
        is_optional = bool(extras) and not _has_other_way(text)
        return extra in extras or not is_optional
    try:
        environments = (target.environment(each) | {"extra": extra} for each in target.versions)
        return any(map(marker.evaluate, environments))
    except (ValueError, KeyError):
        return True


def _has_other_way(marker: str) -> bool:
    """Whether the marker can be true with no extra, taking every other comparison as true."""
    text = re.sub(r'"[^"]*"', "", _EXTRA.sub("\0", marker))

    def is_true(flat: str) -> bool:
        return any("\0" not in alternative for alternative in flat.split(" or "))

    count = 1
    while count:
        text, count = re.subn(r"\(([^()]*)\)", lambda m: "" if is_true(m[1]) else "\0", text)
    return is_true(text)


class ClosureWalk:
    """One walk, a level at a time, so that the result does not depend on what answers first."""

    def __init__(self, selection: "RuleSelection", releases: Releases) -> None:
        self._selection = selection
        self._releases = releases
        self._extras: defaultdict[NormalizedName, dict[Need, set[str]]] = defaultdict(dict)
        self._filenames: defaultdict[NormalizedName, set[str]] = defaultdict(set)
        self._found: list[tuple[Requirement, str]] = []
        self._seen: set[tuple[NormalizedName, str, str, str]] = set()
        self._unmet: set[str] = set()

    async def run(self, roots: Iterable[NormalizedName]) -> Closure:
        level = set(roots)
        while level:
            await for_each(sorted(level), self._visit, AT_ONCE)
            level = set()
            for requirement, label in self._found:
                project = NormalizedName(fold(requirement.name))
                need = Need(str(requirement.specifier), label)
                extras = self._extras[project].setdefault(need, set())
                if new := {"", *map(fold, requirement.extras)} - extras:
                    extras |= new
                    level.add(project)
            self._found.clear()
        needs = {project: frozenset(each) for project, each in self._extras.items()}
        return Closure(needs, dict(self._filenames), sorted(self._unmet))

    async def _visit(self, project: NormalizedName) -> None:
        selection, needs = self._selection, self._extras[project]
        files = (await selection.allowed(project, await self._releases.files(project))).files
        for label, target in selection.targets.items():
            candidates = await compute(len(files), partial(Candidates, project, files, target))
            for release, extras in selection.named(project, candidates):
                await self._expand(project, release, {"", *map(fold, extras)}, label)
            specifiers = {need.specifier for need in needs if need.target == label}
            unmet = set(specifiers)
            for release, group in selection.needed(specifiers, candidates):
                unmet -= group
                wanted = set().union(*(needs[Need(each, label)] for each in group))
                await self._expand(project, release, wanted, label)
            where = f" for {label}" if label else ""
            self._unmet.update(f"No allowed release meets {project}{each}{where}" for each in unmet)

    async def _expand(
        self, project: NormalizedName, release: list[File], extras: set[str], label: str
    ) -> None:
        self._filenames[project].update(file.filename for file in release)
        target = self._selection.targets[label]
        for file in [each for each in release if each.filename.endswith(".whl")] or release:
            new = [e for e in extras if (project, file.filename, label, e) not in self._seen]
            if not new:
                continue
            self._seen.update((project, file.filename, label, extra) for extra in new)
            metadata = await self._releases.metadata(project, file)
            if not metadata:
                self._unmet.add(f"The dependencies of {file.filename} are not known")
                continue
            await pace()
            for text in parse_fields(metadata).get("requires_dist", ()):
                requirement = _parse(text)
                if requirement is None:
                    self._unmet.add(f"{file.filename} has a requirement that cannot be read")
                elif not any(applies(requirement, extra, target) for extra in new):
                    continue
                elif requirement.url:
                    self._unmet.add(f"{file.filename} takes {requirement.name} from a URL")
                else:
                    self._found.append((requirement, label))

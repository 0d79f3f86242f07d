"""Prefetching: fetching and pinning the files that each target needs."""

import asyncio
import platform
import sys
from collections.abc import Awaitable, Iterable, Sequence
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, field

from wheelgate.airgap.prefetch.inputs import (
    Input,
    TargetRequirements,
    read_inputs,
)
from wheelgate.airgap.prefetch.local_projects import build_requirement_set
from wheelgate.airgap.prefetch.resolver import Resolver, Unresolvable, open_resolver
from wheelgate.airgap.prefetch.source import PrefetchSource
from wheelgate.airgap.prefetch.universal import Universal, lacking_newer
from wheelgate.config.graph import IndexGraph
from wheelgate.core.errors import Blocked, Invalid, NotFound, WheelgateError
from wheelgate.core.model import METADATA, File
from wheelgate.core.names import NormalizedName, file_type, same_version, version_of
from wheelgate.formats.requirements import Hashes, Pin, RequirementSet, redact_variables
from wheelgate.formats.selection import Selection
from wheelgate.formats.targets import Target
from wheelgate.overlay.registry import Indexes
from wheelgate.store.blobs.copying import Progress
from wheelgate.store.store import Store


class FileRef(NamedTuple):
    """A file's layer, project and name."""

    layer: str
    project: NormalizedName
    filename: str


class TargetReport(Struct):
    """The files that are stored for one target, and what is missing."""

    target: str
    files: list[FileRef] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What cannot be known without building, and what in the input was not applied."""


class Report(Struct):
    """The report of a prefetch."""

    targets: list[TargetReport]
    fetched_files: int
    fetched_bytes: int
    universal: TargetReport | None = None
    """What locking for all platforms needs besides. Its files are mostly core metadata."""

    @property
    def parts(self) -> list[TargetReport]:
        return [*self.targets, *filter(None, [self.universal])]

    @property
    def missing_lines(self) -> list[str]:
        return [f"Missing for {t.target}: {gap}" for t in self.parts for gap in t.missing]


def parse_targets(pythons: Sequence[str], platforms: Sequence[str]) -> list[Target]:
    """Every pairing of a Python and a platform. The defaults are this machine's."""
    is_musl = sys.platform == "linux" and platform.libc_ver()[0] != "glibc"
    here = f"{'musl' if is_musl else sys.platform}-{platform.machine()}"
    pythons = pythons or [f"3.{sys.version_info.minor}"]
    return list(dict.fromkeys(Target.parse(v, p) for v in pythons for p in platforms or [here]))


def chosen_index(graph: IndexGraph, index: str | None) -> str:
    if chosen := index or graph.default:
        return chosen
    raise Invalid(f"There is no default index; choose one of {', '.join(graph)}")


async def prefetch(
    store: Store,
    indexes: Indexes,
    index: str | None,
    paths: Sequence[Path],
    targets: list[Target],
    progress: Progress,
    selection: Selection | None = None,
    universal: bool = False,
) -> Report:
    """Fetch and pin what the input files need. On an offline gateway, only check."""
    selection = selection or Selection()
    inputs = _read_all(paths, targets, selection)
    index = chosen_index(indexes.graph, index)
    source = PrefetchSource(store, indexes, index, not indexes.offline, progress)
    try:
        async with open_resolver(source, targets) as resolver:
            plans = [_Plan(source, resolver, target) for target in targets]
            await _all(
                plan.fetch(needs, each.name)
                for each in inputs
                for plan, needs in zip(plans, each.needs, strict=True)
            )
            rest = None
            if universal:
                # A lock covers every extra and group, whichever of them are installed.
                whole = inputs if selection.is_all else _read_all(paths, targets, Selection())
                rest = await _lock_everywhere(Universal(source, resolver, targets), whole, plans)
            await _all(plan.fetch_newer(rest.files if rest else []) for plan in plans)
    finally:
        await source.close()
    reports = [plan.report() for plan in plans]
    return Report(reports, len(source.fetched), sum(source.fetched), rest)


def _read_all(paths: Sequence[Path], targets: list[Target], selection: Selection) -> list[Input]:
    inputs = [each for path in paths for each in read_inputs(path, targets, selection)]
    # A lock that is not for these targets offers no names, and says so itself.
    if not any(s.unreachable for each in inputs for n in each.needs for s in n.unlocked):
        selection.extras.check()
        selection.groups.check()
    return inputs


async def _lock_everywhere(
    universal: Universal, inputs: list[Input], plans: list["_Plan"]
) -> TargetReport:
    await universal.fetch(inputs)
    # Only its own build tells an sdist's dependencies, and uv runs that wherever it locks.
    await _all(plan.add_file(*each) for each in universal.sdists for plan in plans)
    variables = {k: v for each in inputs for n in each.needs for k, v in n.variables.items()}
    missing = sorted(redact_variables(line, variables) for line in universal.missing)
    return TargetReport("all platforms", sorted(map(FileRef._make, universal.metadata)), missing)


async def _all(work: Iterable[Awaitable[object]]) -> None:
    await asyncio.gather(*work)


class _Plan:
    """The prefetch for one target. A missing file is recorded, and the rest goes on."""

    def __init__(self, source: PrefetchSource, resolver: Resolver, target: Target) -> None:
        self._source = source
        self._resolver = resolver
        self._target = target
        self._files: dict[FileRef, set[str]] = {}
        """With the names of the inputs that asked for each."""
        self._missing: set[str] = set()
        self._notes: set[str] = set()
        self._variables: dict[str, str] = {}

    def report(self) -> TargetReport:
        missing, notes = (
            sorted(redact_variables(line, self._variables) for line in lines)
            for lines in (self._missing, self._notes)
        )
        return TargetReport(str(self._target), sorted(self._files), missing, notes)

    async def fetch(self, needs: TargetRequirements, asked_by: str) -> None:
        self._variables |= needs.variables
        resolutions = (self._resolve(each, needs.label, asked_by) for each in needs.unlocked)
        await _all([*(self._fetch_pin(pin, asked_by) for pin in needs.pins), *resolutions])

    async def fetch_newer(self, described: list[FileRef]) -> None:
        """Fetch the wheels, listed for their metadata alone, that an installer would prefer."""

        async def complete(layer: str, project: NormalizedName) -> None:
            pinned = await self._source.pinned(project, layer)
            stored = {version_of(name, project) for name in pinned if self._target.choices([name])}
            for version, filename in lacking_newer(project, pinned, self._target):
                pin = Pin(project, version)
                try:
                    file = await self._source.file(project, filename)
                except (NotFound, Blocked):
                    continue  # Then it is not listed either.
                except WheelgateError as error:
                    self._missing.add(f"{pin}: {error}")
                    continue
                if self._target.runs(file.requires_python):
                    for name in await self._source.asked_by(project, layer, filename + METADATA):
                        await self.add_file(pin, file, name)
                        if version not in stored:  # Its dependencies may differ too.
                            await self._resolve(RequirementSet([str(pin)]), str(pin), name)

        done: set[FileRef] = set()
        while new := {*self._files, *described} - done:
            done |= new
            await _all(starmap(complete, {ref[:2] for ref in new}))

    async def add_file(self, pin: Pin, file: File, asked_by: str) -> None:
        try:
            await self._add_file(pin, file, asked_by)
        except WheelgateError as error:
            self._missing.add(f"{pin}: {error}")

    async def _resolve(self, requirement_set: RequirementSet, label: str, asked_by: str) -> None:
        self._missing.update(f"{label}: {why}" for why in requirement_set.unreachable)
        self._notes.update(f"{label}: {note}" for note in requirement_set.notes)
        if not requirement_set.requirements or not (
            whole := await self._try_resolve(
                requirement_set.requirements, requirement_set, asked_by
            )
        ):
            return
        # Taken apart, so that every gap is named and the rest is still fetched.
        parts = requirement_set.alternatives or [[each] for each in requirement_set.requirements]
        failures = await asyncio.gather(
            *(self._try_resolve(part, requirement_set, asked_by) for part in parts)
        )
        if any(failures) or not requirement_set.alternatives:
            self._missing.update(f"{label}: {why}" for why in [*filter(None, failures)] or [whole])

    async def _try_resolve(
        self, requirements: list[str], requirement_set: RequirementSet, asked_by: str
    ) -> str | None:
        """Returns why they cannot be resolved, if they cannot."""
        try:
            pins = await self._resolver.resolve(requirements, requirement_set, self._target)
        except Unresolvable as error:
            return str(error)
        await _all(
            self._fetch_pin(pin._replace(hashes=_hashes_of(pin, requirement_set)), asked_by)
            for pin in pins
        )
        return None

    async def _fetch_pin(self, pin: Pin, asked_by: str) -> None:
        try:
            fetch = self._fetch_release if pin.files is None else self._fetch_locked
            await fetch(pin, asked_by)
        except WheelgateError as error:
            self._missing.add(f"{pin}: {error}")

    async def _fetch_locked(self, pin: Pin, asked_by: str) -> None:
        hashes = pin.files or {}

        async def fetch_file(filename: str) -> None:
            try:
                file = await self._source.file(pin.project, filename)
                if not await self._source.matches(pin.project, file, hashes[filename]):
                    raise Invalid(f"{filename} does not have the hash that the lock gives it")
                await self._add_file(pin, file, asked_by)
            except WheelgateError as error:
                self._missing.add(f"{pin}: {error}")

        if tiers := self._target.choices(hashes):
            await _all(map(fetch_file, tiers[0]))
        else:
            (self._missing if pin.is_certain else self._notes).add(f"{pin}: no locked file fits")

    async def _fetch_release(self, pin: Pin, asked_by: str) -> None:
        choices = await self._resolver.choices(pin.project, self._target)
        tiers = [t for v, each in choices.items() if same_version(v, pin.version) for t in each]
        if not tiers:
            if pin.is_certain:
                raise NotFound("no file fits")
            self._notes.add(f"{pin}: no file fits")
            return
        for tier in tiers:
            if files := [f for f in tier if await self._source.matches(pin.project, f, pin.hashes)]:
                await _all(self._add_file(pin, file, asked_by) for file in files)
                return
        raise Invalid("no file that fits has one of the hashes given")

    async def _add_file(self, pin: Pin, file: File, asked_by: str) -> None:
        await self._source.fetch_and_pin(pin.project, file, asked_by)
        ref = FileRef(file.layer, pin.project, file.filename)
        inputs = self._files.setdefault(ref, set())
        is_new = asked_by not in inputs  # Also ends a cycle of build requirements.
        inputs.add(asked_by)
        if file_type(file.filename) != "sdist":
            return
        sdist = await self._source.sdist(pin.project, file)
        if pin.files is None and not sdist.requires_are_known:
            self._notes.add(f"{file.filename}: only building it can confirm its dependencies")
        if not sdist.build_is_known:
            self._notes.add(f"{file.filename}: its setup.py may ask for more build requirements")
        if is_new:
            await self._resolve(
                build_requirement_set(sdist.build_requires), f"to build {file.filename}", asked_by
            )


def _hashes_of(pin: Pin, requirement_set: RequirementSet) -> Hashes:
    return frozenset(
        each
        for (project, version), hashes in requirement_set.hashes.items()
        # `==1.0` also takes `1.0+local`.
        if project == pin.project
        and any(same_version(version, v) for v in (pin.version, pin.version.partition("+")[0]))
        for each in hashes
    )

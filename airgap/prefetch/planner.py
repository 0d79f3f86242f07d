"""From requirements and locks to the files that each target needs, held and pinned."""

import asyncio
import platform
import sys
from collections.abc import Awaitable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, field

from wheelgate.airgap.prefetch.inputs import Needs, build_wants, read_needs
from wheelgate.airgap.prefetch.resolver import Resolver, Unresolvable, resolving
from wheelgate.airgap.prefetch.source import PrefetchSource
from wheelgate.config.graph import IndexGraph
from wheelgate.core.errors import Invalid, NotFound, WheelgateError
from wheelgate.core.model import File
from wheelgate.core.names import NormalizedName, file_type, same_version
from wheelgate.formats.requirements import Hashes, Pin, Wants, conceal
from wheelgate.formats.targets import Target
from wheelgate.overlay.registry import Indexes
from wheelgate.store.blobs.copying import Progress
from wheelgate.store.store import Store


class FileRef(NamedTuple):
    layer: str
    project: NormalizedName
    filename: str


class TargetReport(Struct):
    target: str
    files: list[FileRef] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What cannot be known without building, and what in the input was not applied."""


class Report(Struct):
    targets: list[TargetReport]
    fetched_files: int
    fetched_bytes: int

    @property
    def gaps(self) -> list[str]:
        return [f"Missing for {t.target}: {gap}" for t in self.targets for gap in t.missing]


def parse_targets(pythons: Sequence[str], platforms: Sequence[str]) -> list[Target]:
    """Every pairing. What is not given is as on this machine."""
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
) -> Report:
    """On an offline gateway this only checks."""
    needs = [read_needs(path, targets) for path in paths]
    index = chosen_index(indexes.graph, index)
    shelf = PrefetchSource(store, indexes, index, not indexes.offline, progress)
    try:
        async with resolving(shelf, targets) as resolver:
            plans = [_Plan(shelf, resolver, target) for target in targets]
            await _all(p.meet(n) for each in needs for p, n in zip(plans, each, strict=True))
    finally:
        await shelf.close()
    return Report([plan.report() for plan in plans], len(shelf.fetched), sum(shelf.fetched))


async def _all(work: Iterable[Awaitable[object]]) -> None:
    await asyncio.gather(*work)


class _Plan:
    """One target's needs. A gap is noted, and holds back nothing else."""

    def __init__(self, shelf: PrefetchSource, resolver: Resolver, target: Target) -> None:
        self._shelf = shelf
        self._resolver = resolver
        self._target = target
        self._files: set[FileRef] = set()
        self._missing: set[str] = set()
        self._notes: set[str] = set()
        self._variables: dict[str, str] = {}

    def report(self) -> TargetReport:
        missing, notes = (
            sorted(conceal(line, self._variables) for line in lines)
            for lines in (self._missing, self._notes)
        )
        return TargetReport(str(self._target), sorted(self._files), missing, notes)

    async def meet(self, needs: Needs) -> None:
        self._variables |= needs.variables
        resolutions = (self._resolve(wants, needs.label) for wants in needs.unlocked)
        await _all([*map(self._take, needs.pins), *resolutions])

    async def _resolve(self, wants: Wants, label: str) -> None:
        self._missing.update(f"{label}: {why}" for why in wants.unreachable)
        self._notes.update(f"{label}: {note}" for note in wants.notes)
        if not wants.requirements or not (whole := await self._try(wants.requirements, wants)):
            return
        # Taken apart, so that every gap is named and the rest is still fetched.
        parts = wants.alternatives or [[each] for each in wants.requirements]
        failures = await asyncio.gather(*(self._try(part, wants) for part in parts))
        if any(failures) or not wants.alternatives:
            self._missing.update(f"{label}: {why}" for why in [*filter(None, failures)] or [whole])

    async def _try(self, requirements: list[str], wants: Wants) -> str | None:
        """Returns why they cannot be resolved, if they cannot."""
        try:
            pins = await self._resolver.resolve(requirements, wants, self._target)
        except Unresolvable as error:
            return str(error)
        await _all(self._take(pin._replace(hashes=_hashes_of(pin, wants))) for pin in pins)
        return None

    async def _take(self, pin: Pin) -> None:
        try:
            await (self._take_release(pin) if pin.files is None else self._take_locked(pin))
        except WheelgateError as error:
            self._missing.add(f"{pin}: {error}")

    async def _take_locked(self, pin: Pin) -> None:
        hashes = pin.files or {}

        async def take(filename: str) -> None:
            try:
                file = await self._shelf.file(pin.project, filename)
                if not await self._shelf.matches(pin.project, file, hashes[filename]):
                    raise Invalid(f"{filename} does not have the hash that the lock gives it")
                await self._keep(pin, file)
            except WheelgateError as error:
                self._missing.add(f"{pin}: {error}")

        if tiers := self._target.choices(hashes):
            await _all(map(take, tiers[0]))
        else:
            (self._missing if pin.is_certain else self._notes).add(f"{pin}: no locked file fits")

    async def _take_release(self, pin: Pin) -> None:
        choices = await self._resolver.choices(pin.project, self._target)
        tiers = [t for v, each in choices.items() if same_version(v, pin.version) for t in each]
        if not tiers:
            raise NotFound("no file fits")
        for tier in tiers:
            if files := [f for f in tier if await self._shelf.matches(pin.project, f, pin.hashes)]:
                await _all(self._keep(pin, file) for file in files)
                return
        raise Invalid("no file that fits has one of the hashes given")

    async def _keep(self, pin: Pin, file: File) -> None:
        await self._shelf.keep(pin.project, file)
        held = FileRef(file.layer, pin.project, file.filename)
        is_new = held not in self._files  # Also ends a cycle of build requirements.
        self._files.add(held)
        if file_type(file.filename) != "sdist":
            return
        sdist = await self._shelf.sdist(pin.project, file)
        if pin.files is None and not sdist.requires_are_known:
            self._notes.add(f"{file.filename}: only building it can confirm its dependencies")
        if not sdist.build_is_known:
            self._notes.add(f"{file.filename}: its setup.py may ask for more build requirements")
        if is_new:
            await self._resolve(build_wants(sdist.build_requires), f"to build {file.filename}")


def _hashes_of(pin: Pin, wants: Wants) -> Hashes:
    return frozenset(
        each
        for (project, version), hashes in wants.hashes.items()
        # `==1.0` also takes `1.0+local`.
        if project == pin.project
        and any(same_version(version, v) for v in (pin.version, pin.version.partition("+")[0]))
        for each in hashes
    )

"""Prefetching the core metadata that locking for all platforms reads."""

import asyncio
from collections.abc import Iterator

from wheelgate.airgap.prefetch.inputs import Input
from wheelgate.airgap.prefetch.resolver import Everywhere, Resolver, Unresolvable
from wheelgate.airgap.prefetch.source import PrefetchSource
from wheelgate.core.errors import NotFound, WheelgateError
from wheelgate.core.model import METADATA, File
from wheelgate.core.names import NormalizedName, file_type, same_version, version_of, version_order
from wheelgate.formats.requirements import Pin, RequirementSet
from wheelgate.formats.targets import Target

OLDEST_MINOR = 8
"""uv locks for no older Python."""


class Universal:
    """Pins the metadata of every wheel of the releases that any platform needs.

    An offline page lists such wheels, so a lock that is made from it has them too.
    """

    def __init__(self, source: PrefetchSource, resolver: Resolver, targets: list[Target]) -> None:
        self.metadata: set[tuple[str, NormalizedName, str]] = set()
        self.sdists: list[tuple[Pin, File, str]] = []
        """Of releases with no wheel, each with the input that asked for it."""
        self.missing: set[str] = set()
        self._source = source
        self._resolver = resolver
        self._oldest = min(targets, key=lambda target: target.minor)

    async def fetch(self, inputs: list[Input]) -> None:
        # What one input delivers may be added to the project of another, with its older Pythons.
        lowest = min(self._floor(each.needs[0].requires_python) for each in inputs)
        await asyncio.gather(*(self._fetch(each, lowest) for each in inputs))

    def _floor(self, requires_python: str) -> int:
        """The oldest Python that a project is locked for."""
        minors = range(OLDEST_MINOR, 100) if requires_python else ()
        allowed = (
            n for n in minors if Target(n, None, self._oldest.platform).runs(requires_python)
        )
        return next(allowed, self._oldest.minor)

    async def _fetch(self, each: Input, lowest: int) -> None:
        pins = list(each.needs[0].releases)
        sets = {id(s): s for n in each.needs for s in n.unlocked if s not in n.builds}
        floor = self._floor(each.needs[0].requires_python)
        for wanted in sets.values():
            if wanted.requirements:
                pins += await self._resolve(wanted, floor, each.needs[0].label)
                if lowest < floor:
                    pins += await self._resolve(wanted, lowest, None)
        distinct = {str(pin): pin for pin in pins}
        await asyncio.gather(*(self._describe(pin, each.name) for pin in distinct.values()))

    async def _resolve(self, wanted: RequirementSet, minor: int, label: str | None) -> list[Pin]:
        """With no `label`, a failure is no gap: the input does not claim to suit that Python."""
        try:
            return await self._resolver.resolve(wanted.requirements, wanted, Everywhere(minor))
        except Unresolvable as error:
            failures = [] if wanted.alternatives else [error]
        pins = []
        for part in wanted.alternatives or [[text] for text in wanted.requirements]:
            try:
                pins += await self._resolver.resolve(part, wanted, Everywhere(minor))
            except Unresolvable as error:
                failures.append(error)
        if label:
            self.missing.update(f"{label}: {error}" for error in failures)
        return pins

    async def _describe(self, pin: Pin, asked_by: str) -> None:
        try:
            releases = await self._resolver.choices(pin.project, Everywhere(OLDEST_MINOR))
            files = next((t[0] for v, t in releases.items() if same_version(v, pin.version)), None)
            if files is None:
                raise NotFound("the index lists no file of it")
        except WheelgateError as error:
            self.missing.add(f"{pin}: {error}")
            return
        if file_type(files[0].filename) == "sdist":
            self.sdists.append((pin, files[0], asked_by))
        else:
            await asyncio.gather(*(self._describe_wheel(pin, file, asked_by) for file in files))

    async def _describe_wheel(self, pin: Pin, file: File, asked_by: str) -> None:
        try:
            if await self._source.pin_metadata(pin.project, file, asked_by):
                self.metadata.add((file.layer, pin.project, file.filename + METADATA))
        except WheelgateError as error:
            self.missing.add(f"{pin}: {error}")


def lacking_newer(
    project: NormalizedName, pinned: set[str], target: Target
) -> Iterator[tuple[str, str]]:
    """The version and name of each wheel that is only listed, and would displace a stored file."""
    described = {name.removesuffix(METADATA) for name in pinned if name.endswith(METADATA)} - pinned
    whole = [name for name in pinned if target.choices([name])] if described else []
    oldest = min((version_order(version_of(name, project)) for name in whole), default=None)
    for name in sorted(filter(target.fits, described)):
        if oldest is not None and version_order(version := version_of(name, project)) >= oldest:
            yield version, name

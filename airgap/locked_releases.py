"""The stored releases that some lock files need, on any common machine."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from packaging.requirements import Requirement

from wheelgate.airgap.prefetch.inputs import read_requirements
from wheelgate.core.errors import Invalid
from wheelgate.core.model import METADATA
from wheelgate.core.names import NormalizedName, fold, parse_version, version_of, version_order
from wheelgate.formats.core_metadata import parse_fields
from wheelgate.formats.requirements import parse_requirement
from wheelgate.formats.targets import Target
from wheelgate.overlay.closure import applies
from wheelgate.store.blobs.content import read_whole
from wheelgate.store.blobs.metadata import metadata_of_content
from wheelgate.store.store import Store
from wheelgate.store.tables import holdings

_PLATFORMS = ("linux", "linux-aarch64", "macos", "macos-x86_64", "windows", "windows-aarch64")
_TARGETS = (
    *(f"3.{minor}-{platform}" for minor in range(7, 17) for platform in _PLATFORMS),
    *(f"pypy3.{minor}-{platform}" for minor in (9, 10, 11) for platform in _PLATFORMS[::2]),
    *(
        f"3.{minor}-linux-{machine}"
        for minor in (10, 12, 14)
        for machine in ("i686", "armv7l", "ppc64le", "s390x", "riscv64")
    ),
)


class LockedReleases:
    """Says whether a file is one that the locks need."""

    def __init__(self) -> None:
        self._releases: set[tuple[str, object]] = set()
        self._filenames: set[tuple[str, str]] = set()

    def needs(self, project: NormalizedName, filename: str) -> bool:
        filename = filename.removesuffix(METADATA)
        release = project, version_order(version_of(filename, project))
        return release in self._releases or (project, filename) in self._filenames

    async def add(self, store: Store, paths: Sequence[Path]) -> None:
        """What is not pinned, such as a build back end, keeps every stored release that fits."""
        targets, texts = list(map(Target.parse, _TARGETS)), set()
        for path in paths:
            read = await asyncio.to_thread(read_requirements, path, targets)
            pins = [pin for each in read for pin in each.pins]
            loose = {text for each in read for s in each.unlocked for text in s.requirements}
            if not (pins or loose):
                raise Invalid(f"{path} names no package, so nothing was freed")
            self._releases.update((pin.project, version_order(pin.version)) for pin in pins)
            self._filenames.update((pin.project, f) for pin in pins for f in pin.files or ())
            texts |= loose
        waiting = list(map(parse_requirement, texts))
        seen = set(waiting)
        while waiting:
            found = await self._keep(store, waiting.pop()) - seen
            seen |= found
            waiting += found

    async def _keep(self, store: Store, wanted: Requirement) -> set[Requirement]:
        """Keep the stored releases that meet a requirement, and return their own."""
        project, found = NormalizedName(fold(wanted.name)), set()
        extras = {"", *map(fold, wanted.extras)}
        for filename, sha256, size in await store.db.read(holdings.of_project, project):
            text = version_of(filename.removesuffix(METADATA), project)
            version = parse_version(text)
            if version and not wanted.specifier.contains(version, prereleases=True):
                continue
            self._releases.add((project, version_order(text)))
            metadata = b""
            if content := await store.blobs.open(sha256, size):
                with suppress(Invalid):
                    metadata = await (
                        read_whole(content, size, filename)
                        if filename.endswith(METADATA)
                        else metadata_of_content(content, filename, store.temp_dir)
                    )
            for line in parse_fields(metadata).get("requires_dist", ()):
                with suppress(Invalid):
                    requirement = parse_requirement(line)
                    if any(applies(requirement, extra, None) for extra in extras):
                        found.add(requirement)
        return found

"""The known vulnerabilities of a project's releases, whether or not a policy blocks them."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from wheelgate.core.batches import yielding
from wheelgate.core.cpu import compute
from wheelgate.core.invalidation import Dependencies
from wheelgate.core.model import NO_FILE, Lookup, Query
from wheelgate.core.names import NameSet, NormalizedName, version_of, version_order
from wheelgate.formats.osv import SEVERITIES, Advisory, with_aliases
from wheelgate.overlay.registry import Indexes
from wheelgate.store.db.changes import LOCAL
from wheelgate.store.tables import transfers


class Vulnerability(Struct, frozen=True):
    """One flaw in a release. Records that are aliases of each other make one."""

    id: str
    aliases: list[str]
    severity: str
    """unrated, low, medium, high, critical or malware."""
    summary: str
    fixed_in: list[str]
    """The later versions that fix it, lowest first."""


class ProjectVulnerability(Vulnerability, frozen=True):
    """One flaw in a project, with the releases that have it."""

    versions: list[str]


class Findings(NamedTuple):
    """The advisories that name each version of a project."""

    by_version: dict[str, list[Advisory]]
    """Lacks a version that no source covers."""
    dependencies: Dependencies

    def of(self, version: str) -> list[Vulnerability] | None:
        """The most severe first. None when it is not known."""
        if version not in self.by_version:
            return None
        return [_vulnerability(group, version) for group in _groups(self.by_version[version])]

    def across_versions(self) -> list[ProjectVulnerability]:
        named: dict[Advisory, list[str]] = {}
        for version, advisories in self.by_version.items():
            for advisory in yielding(advisories):
                named.setdefault(advisory, []).append(version)
        found = []
        for group in yielding(_groups(named)):
            versions = sorted({v for advisory in group for v in named[advisory]}, key=version_order)
            fields = asdict(_vulnerability(group, versions[0]))
            found.append(ProjectVulnerability(**fields, versions=versions))
        return found


def sources(indexes: Indexes, index: str) -> list[str]:
    """The index and those of its layers that have advisories."""
    return [name for name in indexes.graph.tree(index) if name in indexes.advisories]


async def delivered_layers(indexes: Indexes, index: str) -> list[str]:
    """The layers of an index that bundles have brought advisories for."""
    advised = (await indexes.rules.get()).advised
    return [name for name in indexes.graph.tree(index) if name in advised] if advised else []


async def has_source(indexes: Indexes, index: str) -> bool:
    return bool(sources(indexes, index) or await delivered_layers(indexes, index))


async def with_id(indexes: Indexes, index: str, name: str) -> list[Advisory]:
    """A record's advisories, from every source of an index."""
    found: list[Advisory] = []
    for source in sources(indexes, index):
        found += await indexes.advisories[source].with_id(name)
    for layer in await delivered_layers(indexes, index):
        found += await indexes.rules.db.read(transfers.advisories_with_id, layer, name)
    return found


async def known(
    indexes: Indexes, index: str, project: NormalizedName, versions: Iterable[str]
) -> dict[str, list[Vulnerability]] | None:
    """Each version's vulnerabilities, or None unless a source covers them all.

    Asks no upstream. Raises Unavailable when a source has never been readable.
    """
    wanted = set(versions)
    findings = await find(indexes, index, project, wanted)
    if not await has_source(indexes, index) or len(findings.by_version) < len(wanted):
        return None
    weight = sum(map(len, findings.by_version.values()))
    return await compute(weight, lambda: {each: findings.of(each) or [] for each in wanted})


async def find(
    indexes: Indexes, index: str, project: NormalizedName, versions: set[str]
) -> Findings:
    """Like `known`, with the records themselves and what the answer depends on."""
    if not await has_source(indexes, index):
        return Findings({}, ())
    found = await indexes[index].look_up(Query(project, (NO_FILE,), stored_only=True))
    if len(found.layers) > 1:
        found = await indexes[index].look_up(Query(project, stored_only=True))
    dependencies = found.dependencies
    by_version: dict[str, list[Advisory]] = {}
    size = len(found.page.files if found.page else ()) + len(found.excluded)
    for layers, part in (await compute(size, partial(_by_layers, found, versions))).items():
        advisories, current = await records(indexes, index, project, layers)
        dependencies += current
        if advisories is None:
            continue
        by_version |= await compute(len(advisories) * len(part), partial(_match, advisories, part))
    return Findings(by_version, dependencies)


async def records(
    indexes: Indexes, index: str, project: NormalizedName, layers: frozenset[str]
) -> tuple[list[Advisory] | None, Dependencies]:
    """The advisories about any version of these layers' project. None if nothing covers it."""
    layers = layers or _possible_layers(indexes, index, project)
    names = sources(indexes, index)
    public = {name for name in layers if (await indexes.origins_of(name, project)).public}
    applying = _applying(indexes, names, layers, public) if names else None
    advisories: list[Advisory] = []
    dependencies: Dependencies = ()
    for name in applying or ():
        listed, current = await indexes.advisories[name].every(project)
        advisories += listed
        dependencies += (current,)
    covered = set()
    for layer in sorted(layers.intersection(await delivered_layers(indexes, index))):
        dependencies += (indexes.rules.db.watch(LOCAL, project),)
        delivered = await indexes.rules.db.read(transfers.advisories, layer, project)
        advisories += delivered or ()
        # A connected cache moves on from what a bundle said.
        if delivered is not None and (layer not in indexes.cached or indexes.cached[layer].offline):
            covered.add(layer)
    is_known = applying is not None or (covered and public <= covered)
    return advisories if is_known else None, dependencies


def findings_in(advisories: list[Advisory], versions: set[str]) -> Findings:
    return Findings(_match(advisories, versions), ())


def _by_layers(found: Lookup, versions: set[str]) -> dict[frozenset[str], set[str]]:
    """Versions by the layers that have them, which differ only for a merged name."""
    holders: dict[object, set[str]] = {}
    if found.page and len(found.layers) > 1:
        for file in yielding([*found.page.files, *(each.file for each in found.excluded)]):
            release = version_order(version_of(file.filename, found.page.name))
            holders.setdefault(release, set()).add(file.layer)
    parts: dict[frozenset[str], set[str]] = {}
    for version in versions:
        layers = holders.get(version_order(version), found.layers)
        parts.setdefault(frozenset(layers), set()).add(version)
    return parts


def _possible_layers(indexes: Indexes, index: str, project: NormalizedName) -> frozenset[str]:
    """For a project that has not been fetched: whatever its name would lead to."""
    is_reserved = project in NameSet(indexes.graph.reserved(index))
    return frozenset(
        name
        for name in indexes.graph.tree(index)
        if name in indexes.sources and (indexes.origins(name).hosted or not is_reserved)
    )


def _applying(
    indexes: Indexes, names: list[str], layers: frozenset[str], public: set[str]
) -> list[str] | None:
    """The sources that speak of what these layers hold. None if a public release has none."""
    graph = indexes.graph
    over_public = [name for name in names if not public.isdisjoint(graph.tree(name))]
    if public and not over_public:
        return None
    # Only a hosted index's own source speaks of its projects; any other means their namesakes.
    return [name for name in names if name in over_public or name in layers]


def _match(advisories: list[Advisory], versions: set[str]) -> dict[str, list[Advisory]]:
    matched: dict[str, list[Advisory]] = {version: [] for version in versions}
    for advisory in yielding(with_aliases(advisories)):
        for version in advisory.affected(versions):
            matched[version].append(advisory)
    return matched


def _groups(advisories: Iterable[Advisory]) -> list[list[Advisory]]:
    """Aliases together, and the most severe first."""
    groups: dict[frozenset[str], list[Advisory]] = {}
    for advisory in sorted(advisories, key=lambda a: (-SEVERITIES.index(a.severity), a.id)):
        groups.setdefault(frozenset(advisory.names), []).append(advisory)
    return list(groups.values())


def _vulnerability(group: list[Advisory], version: str) -> Vulnerability:
    first = group[0]
    fixes = {fix for advisory in group for fix in advisory.fixes_after(version)}
    return Vulnerability(
        first.id,
        first.other_names,
        first.rating,
        next((advisory.summary for advisory in group if advisory.summary), ""),
        sorted(fixes, key=version_order),
    )

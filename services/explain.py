"""Explaining which layer answers for a project, and which rule leaves each file out."""

from msgspec import Struct

from wheelgate.auth.access import Access
from wheelgate.auth.principals import Principal
from wheelgate.config.indexes import LOCAL_KINDS
from wheelgate.core.cpu import compute
from wheelgate.core.model import Exclusion, File, Lookup, Query
from wheelgate.core.names import NormalizedName, version_of
from wheelgate.core.times import iso
from wheelgate.overlay.registry import Indexes
from wheelgate.services import vulnerabilities
from wheelgate.services.vulnerabilities import ProjectVulnerability
from wheelgate.store.db.database import Database
from wheelgate.store.tables import cached_files
from wheelgate.store.tables.cached_files import CachedFile, is_cached


class LayerVerdict(Struct):
    """Whether one layer answers for the project, and why."""

    name: str
    kind: str
    answers: bool
    note: str


class FileVerdict(Struct):
    """One file, and the rule that leaves it out, if any."""

    filename: str
    version: str
    layer: str
    size: int | None
    upload_time: str | None
    yanked: bool | str
    held: bool
    """Whether its bytes are here."""
    left_out: str | None
    """The first of `rules`."""
    until: str | None
    """When it will be listed, if all of them lapse by themselves."""
    rules: list[str]
    """Every rule that keeps it off the page, the lasting ones first."""
    sha256: str | None


class Explanation(Struct):
    """How an index answers for a project, by layer and by file."""

    index: str
    project: NormalizedName
    blocked: str | None
    layers: list[LayerVerdict]
    files: list[FileVerdict]
    vulnerabilities: list[ProjectVulnerability] | None = None
    """Of any severity, blocking or not. Null unless a source of advisories covers the project."""


class Explainer:
    """The service behind `explain`, and the project page."""

    def __init__(self, db: Database, indexes: Indexes, access: Access) -> None:
        self._db = db
        self._indexes = indexes
        self._access = access

    async def explain(
        self,
        principal: Principal,
        index: str,
        project: NormalizedName,
        with_vulnerabilities: bool = True,
    ) -> tuple[Explanation, Lookup]:
        """Explain a project's page, with no upstream call that the page would not make."""
        indexes = self._indexes
        self._access.require_by_name(principal, indexes[index].name, project)
        found = await indexes[index].look_up(Query(project))
        layers, left_out = [], list(found.excluded)
        cached: dict[str, dict[str, CachedFile]] = {}
        for name in indexes.graph.layers_of_kind(index, *LOCAL_KINDS, "cached"):
            if name in indexes.cached:
                cached[name] = await self._db.read(cached_files.of_project, name, project)
            if name in found.layers:
                note = "has the project" if len(found.layers) > 1 else "owns the name"
            else:
                own = await indexes[name].look_up(Query(project, stored_only=True))
                note = _why_not(name, own, found, is_cached=name in indexes.cached)
                left_out += (Exclusion(file, note) for file in (own.page.files if own.page else ()))
            layers.append(LayerVerdict(name, indexes.graph[name].kind, name in found.layers, note))

        def verdict(file: File, exclusion: Exclusion | None = None) -> FileVerdict:
            return FileVerdict(
                file.filename,
                version_of(file.filename, project),
                file.layer,
                file.size,
                file.upload_time,
                file.yanked,
                held=not file.url or is_cached(file, cached[file.layer].get(file.filename)),
                left_out=exclusion.rule if exclusion else None,
                until=iso(exclusion.until) if exclusion and exclusion.until else None,
                rules=exclusion.rules if exclusion else [],
                sha256=file.sha256,
            )

        listed = found.page.files if found.page else []
        files = await compute(
            len(listed) + len(left_out),
            lambda: [*map(verdict, listed), *(verdict(e.file, e) for e in left_out)],
        )
        why = Explanation(index, project, found.blocked, layers, files)
        if with_vulnerabilities:
            # The files after these are those of namesakes in other layers.
            versions = {file.version for file in files[: len(listed) + len(found.excluded)]}
            findings = await vulnerabilities.find(indexes, index, project, versions)
            if versions and len(findings.by_version) == len(versions):
                weight = sum(map(len, findings.by_version.values()))
                why.vulnerabilities = await compute(weight, findings.across_versions)
        return why, found


def _why_not(name: str, own: Lookup, found: Lookup, is_cached: bool) -> str:
    if own.blocked:
        return own.blocked
    if name in found.asked or not (is_cached or own.page):
        return "does not have it"
    if found.layers:
        return f"shadowed by {found.layers[0]}"
    return found.blocked or "not asked: the name is reserved"

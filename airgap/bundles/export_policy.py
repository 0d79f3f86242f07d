"""Which files an export may carry: the indexes' own answers, read with no call to an upstream.

A bundle holds layers, but policy and ownership often sit on the overlays above them. So a layer's
files are judged through each index by which clients reach that layer.
"""

from collections.abc import Sequence

from wheelgate.core.model import Lookup, Query
from wheelgate.core.names import NormalizedName
from wheelgate.formats.osv import Advisory
from wheelgate.overlay.inspection import every_file
from wheelgate.overlay.registry import Indexes
from wheelgate.services import vulnerabilities
from wheelgate.upstream.index import NOT_CACHED


class _IndexVerdict:
    """What one index says of one layer's files of a project."""

    def __init__(self, index: str, layer: str, is_cached: bool, found: Lookup) -> None:
        self.index = index
        self.served = {file.filename: file.layer for file in found.page.files} if found.page else {}
        self.rules = {e.file.filename: e.rule for e in found.excluded if e.file.layer == layer}
        self.files = {file.filename: file for file in every_file(found)}
        self.has_page = bool(found.page or found.excluded)
        self.refusal = found.blocked
        if is_cached and not self.refusal and layer not in found.asked:
            owner = ", ".join(found.layers)
            self.refusal = f"{owner} owns the name in {index}" if owner else f"reserved in {index}"
        self._layer = layer
        # A hosted file that an earlier layer shadows is still ours, and no rule is against it.
        self._may_be_shadowed = not is_cached and index != layer

    def serves(self, filename: str) -> bool:
        return not self.refusal and self.served.get(filename) == self._layer

    def reason(self, filename: str) -> str | None:
        """Why it does not serve the file, if it does not."""
        source, rule = self.served.get(filename), self.rules.get(filename)
        if self.refusal:
            return self.refusal
        if source == self._layer or rule == NOT_CACHED:
            return None
        if self._may_be_shadowed and (source or not rule):
            return None
        return rule or f"not listed in {self.index}"


class Decision:
    """The verdicts on one layer's files of a project."""

    def __init__(self, own: _IndexVerdict, views: list[_IndexVerdict], chosen: list[str]) -> None:
        self.files = own.files
        self._own = own
        self._views = views
        self._chosen = [view for view in views if view.index in chosen]

    @property
    def is_refused(self) -> bool:
        """Whether no index lets the name reach this layer."""
        return all(view.refusal for view in self._views)

    @property
    def can_judge(self) -> bool:
        """False when the page has been dropped, and the name is not refused."""
        return self._own.has_page or self.is_refused

    def left_out(self, filename: str) -> str | None:
        """Why none of the indexes being exported serves the file."""
        return self._reason(self._chosen, filename)

    def blocked(self, filename: str) -> str | None:
        """Why no index at all serves the file."""
        return self._reason(self._views, filename)

    def blocking(self, filename: str) -> list[str]:
        """The indexes that serve nothing under this filename."""
        verdicts = {verdict.index: verdict for verdict in (*self._views, self._own)}.values()
        return [v.index for v in verdicts if v.reason(filename) and filename not in v.served]

    def is_unchecked(self, filename: str) -> bool:
        """Offline, a file that is not cached is left off the page before policy sees it."""
        return self._own.rules.get(filename) == NOT_CACHED

    def is_removed(self, filename: str) -> bool:
        """Whether the layer leaves the file out because the upstream stopped listing it."""
        return not self.is_refused and "(on_removal of " in self._own.rules.get(filename, "")

    def _reason(self, views: list[_IndexVerdict], filename: str) -> str | None:
        if any(view.serves(filename) for view in views):
            return None  # A waiver on an overlay can lift the layer's own rule.
        reasons = [view.reason(filename) for view in views]
        return reasons[0] if all(reasons) else self._own.reason(filename)


class ExportPolicy:
    """Decides which files are exported. `named` are the indexes it is limited to, if any."""

    def __init__(self, indexes: Indexes, named: Sequence[str]) -> None:
        graph = indexes.graph
        self.trees = {name: graph.tree(name) for name in graph}
        self.indexes = indexes
        self._named = [name for name in named if graph.layers(name)]
        self._entrances = [
            name
            for name in graph
            if (graph.layers(name) and graph[name].exposed) or name in (graph.default, *self._named)
        ]

    def views(self, layer: str) -> list[str]:
        """The indexes that judge a layer's files."""
        return [name for name in self._entrances if layer in self.trees[name]] or [layer]

    def path(self, index: str, layer: str) -> list[str]:
        """The indexes through which `index` first asks a layer, with both ends."""
        below = (name for name in self.indexes.graph.layers(index) if layer in self.trees[name])
        return [index] if index == layer else [index, *self.path(next(below), layer)]

    def chosen(self, layer: str) -> list[str]:
        """Those of them that are being exported."""
        return [name for name in self._named if layer in self.trees[name]] or self.views(layer)

    async def look_up(self, index: str, project: NormalizedName, *inspected: str) -> Lookup:
        query = Query(project, stored_only=True, inspected=inspected)
        return await self.indexes[index].look_up(query)

    async def advisories(self, layer: str, project: NormalizedName) -> list[Advisory] | None:
        """From every source that speaks of the layer's project. None if there is none."""
        found: set[Advisory] | None = None
        for view in {layer, *self.views(layer)}:
            listed, _ = await vulnerabilities.records(
                self.indexes, view, project, frozenset([layer])
            )
            if listed is not None:
                found = {*(found or ()), *listed}
        return None if found is None else sorted(found)

    async def decide(self, layer: str, project: NormalizedName, *filenames: str) -> Decision:
        """`filenames` may be exported, so they are judged as if they were being served."""
        views, is_cached = self.views(layer), layer in self.indexes.cached
        answers = {
            name: _IndexVerdict(
                name, layer, is_cached, await self.look_up(name, project, *filenames)
            )
            for name in {layer, *views}
        }
        return Decision(answers[layer], [answers[name] for name in views], self.chosen(layer))

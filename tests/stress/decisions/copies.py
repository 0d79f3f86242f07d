"""A follower, a bundle's far side and a static export, each held to the model.

They last for a whole history, so each has to take away what it was given earlier.
"""

import json
from contextlib import asynccontextmanager

from msgspec.structs import replace

from tests.stress.decisions import settings
from tests.stress.decisions.checks import between, in_html, in_json, summary
from tests.stress.decisions.files import PROJECTS
from tests.stress.decisions.settings import INDEXES, OVERLAYS, PRIVATE
from tests.stress.decisions.world import reload
from tests.support.gateway import Gateway
from wheelgate.airgap.bundles import exporter
from wheelgate.airgap.bundles.importer import import_bundle
from wheelgate.airgap.bundles.keys import create_key
from wheelgate.services.static_export.exporter import export_index


def _quiet(*progress):
    pass


@asynccontextmanager
async def _app(gate, offline):
    """What a command would work on, beside the running server."""
    app = gate.running.app.with_settings(replace(gate.settings, offline=offline))
    try:
        yield app
    finally:
        await app.indexes.close()


class Copies:
    def __init__(self, world):
        self.world, self.model = world, world.model
        self.bundles = []
        self.owned = {name: set() for name in INDEXES}
        """The names that were private at some sync of each follower."""

    async def start(self, stack):
        world = self.world
        self.by_name = {name for name in INDEXES if world.random.random() < 0.3}
        """The followers that list their projects. The others copy what the origin has stored."""
        # Its server is offline so that it never syncs by itself.
        tables = {"": {"offline": True}}
        for name in INDEXES:
            tables[f"index.{name}"] = {
                "follow": f"{world.gate.base}/{name}/",
                "token": world.gate.admin,
                "not_found_grace": "0s",
            } | ({"projects": PROJECTS} if name in self.by_name else {})
        self.mirror = Gateway(world.folder / "mirror", settings.toml(tables))
        self.far = Gateway(world.folder / "far", self._far_config())
        for gate in (self.mirror, self.far):
            stack.push_async_callback(gate.stop)
            await gate.start()
        self.key, self.trusted, _ = create_key(str(world.folder / "transfer"))

    def _far_config(self):
        """The bundle has to carry every decision but `allow`, which can change a name's owner."""
        indexes = {}
        for name, index in self.model.indexes.items():
            kept = {"allow"} & index["policy"].keys() if PRIVATE in self.model.tree(name) else ()
            indexes[name] = index | {"policy": {key: index["policy"][key] for key in kept}}
        return settings.toml(
            {"": {"offline": True}} | settings.index_tables(indexes, self.world.urls)
        )

    def _stored(self, answer):
        return {name: file for name, file in answer.files.items() if self.model.is_stored(file)}

    def _public(self, index):
        return [name for name in PROJECTS if self.model.answer(index, name).asks_public]

    async def _compare(self, kind, gate, index, least, unhidden=()):
        for project in PROJECTS:
            answer, reply = self.model.answer(index, project), await gate.simple(project, index)
            what = f"{project} in the {kind} of {index} ({reply.status} {reply.reason})"
            if gate is self.far and f"{PRIVATE} may own" in reply.reason:
                # Offline, a private upstream cannot be asked, and that stops the search.
                assert reply.status == 503, what
                self.world.counts[f"{kind}'s page: owner not known"] += 1
                continue
            found = in_json(reply.json()["files"]) if reply.status == 200 else set()
            found = {each for each in found if each[0] not in unhidden}
            between(summary(least(answer)), found, summary(answer.files), what)
            listed = {name for name, _, _ in found}
            for name, file in (answer.files | answer.left_out).items():
                if name in unhidden:
                    continue
                got = await gate.get(file.dist.path(index))
                assert (got.body == file.dist.data) == (name in listed), (
                    f"{what}: {name} got {got.status} {got.reason}"
                )
                self.world.counts[f"{kind}'s file: {got.status}"] += 1
                self.world.counts["requests"] += 1
            self.world.counts[f"{kind}'s page: {reply.status}"] += 1
            self.world.counts["requests"] += 1

    async def follower(self, index):
        with self.world.sending_upstream(self._public(index), f"the follower of {index}"):
            async with _app(self.mirror, offline=False) as app:
                report = await app.indexes.follower(index).sync(_quiet, False)
        assert not report.setbacks, f"the follower of {index}: {report.setbacks}"
        answers = {name: self.model.answer(index, name) for name in PROJECTS}
        owned = self.owned[index]
        owned |= {name for name, answer in answers.items() if answer.is_private}
        released = {
            file.dist.project
            for layer in self.model.leaves(index)
            for file in self.model.released.get(layer, {}).values()
        }

        def least(answer):
            if index in self.by_name:
                return answer.files
            # A private name stays owned until the origin releases it.
            files = self._stored(answer)
            kept = set() if answer.is_private else owned - released
            return {name: file for name, file in files.items() if file.dist.project not in kept}

        await self._compare("follower", self.mirror, index, least)

    async def bundle(self, index):
        world, path = self.world, self.world.folder / f"{len(self.bundles)}.tar"
        if index not in OVERLAYS:
            index = world.random.choice(OVERLAYS)  # A layer is judged by the overlays above it.
        since = self.bundles[-1] if self.bundles and world.random.random() < 0.5 else None
        world.history.append(f"(the bundle is of {index}, since {since and since.name})")
        app, to = world.gate.running.app, exporter.Destination(path, self.key)
        public = {name for each in self.model.tree(index) for name in self._public(each)}
        with world.sending_upstream(public if since is None else PROJECTS, f"a bundle of {index}"):
            async with _app(world.gate, offline=True) as stored:
                options = exporter.ExportOptions(since, [index])
                done = await exporter.export(
                    app.store, app.indexes, stored.indexes, options, to, _quiet
                )
        self.bundles.append(path)
        if (config := self._far_config()) != self.far.file.read_text():
            await reload(self.far, config)
        far = self.far.running.app
        await import_bundle(far.store, far.indexes, path, [self.trusted], _quiet)
        # An index cannot hide what an overlay above it serves, and the export has to say so.
        start = f"{index} blocks "
        unhidden = {w.removeprefix(start).split(",")[0] for w in done.warnings if start in w}
        await self._compare("far side", self.far, index, self._stored, unhidden)

    async def export(self, index):
        app, folder = self.world.gate.running.app, self.world.folder / f"static-{index}"
        with self.world.sending_upstream([], f"the export of {index}"):
            report = await export_index(app.settings, app.store, app.access, index, folder, _quiet)
        for project in PROJECTS:
            answer, what = self.model.answer(index, project), f"{project} in {index}'s export"
            if any(project in problem for problem in report.problems):
                assert PRIVATE in self.model.tree(index), f"{what}: {report.problems}"
                self.world.counts["export: owner not known"] += 1
                continue
            page, found = folder / "simple" / project / "index.v1_json", set()
            if page.exists():
                found = in_json(json.loads(page.read_text())["files"])
                between(found, in_html(page.with_name("index.html").read_text()), found, what)
            between(summary(self._stored(answer)), found, summary(answer.files), what)
            on_disk = [
                (path.name, path.read_bytes())
                for path in folder.glob(f"packages/*/*/*/{project}-*")
                if path.suffix in (".whl", ".gz")
            ]
            listed = [(name, answer.files[name].dist.data) for name, _, _ in found]
            assert sorted(on_disk) == sorted(listed), f"{what}: the files are not the page's"
            self.world.counts[f"export: {'listed' if found else 'absent'}"] += 1

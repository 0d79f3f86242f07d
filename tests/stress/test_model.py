"""Random histories, checked at every step against a model small enough to trust."""

import asyncio
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.dists import wheel
from tests.support.gateway import Gateway, standard
from tests.support.upstream import Upstream

PRIVATE, PUBLIC, HOSTED = ("acme", "tool"), "lib", ("local", "stable")
versions = st.sampled_from(["1.0", "2.0"])
hosted_file = st.tuples(st.sampled_from(HOSTED), st.sampled_from(PRIVATE), versions)
steps = st.one_of(
    st.tuples(st.just("upload"), hosted_file),
    st.tuples(
        st.sampled_from(["upload", "yank", "unyank", "delete", "restore", "promote"]), hosted_file
    ),
    st.tuples(
        st.sampled_from(["release", "stale", "unnumbered", "outage", "restart"]), st.just(())
    ),
)


class World:
    def __init__(self, gate, upstream):
        self.gate, self.upstream = gate, upstream
        self.files = {}
        """By index, project and version: whether it is `yanked` and `deleted`."""
        self.rows = 0
        self.public = None
        """The versions and serial of the newest page that the gateway has been given."""
        self.released = 0
        self.serials = {}

    async def upload(self, index, project, version):
        await self.gate.publish(wheel(project, version), index=index)
        self._add((index, project, version), yanked=False)

    async def promote(self, index, project, version):
        target, source = HOSTED[index == "local"], self.files.get((index, project, version))
        reply = await self.gate.act("promote", project, index, to=target, version=version)
        assert reply.status == (200 if source and not source["deleted"] else 404)
        if reply.status == 200:
            self._add((target, project, version), source["yanked"])

    def _add(self, key, yanked):
        file = self.files.setdefault(key, {"yanked": yanked, "deleted": True})
        self.rows += file["deleted"]
        file["deleted"] = False

    async def change(self, verb, index, project, version):
        reply = await self.gate.act(verb, project, index, version=version)
        file = self.files.get((index, project, version))
        assert reply.status == (200 if file else 404)
        flag = "yanked" if "yank" in verb else "deleted"
        if file:
            self.rows += file[flag] != (verb in ("yank", "delete"))
            file[flag] = verb in ("yank", "delete")

    def _publish_upstream(self, count, serial):
        self.upstream.always = None
        self.upstream.projects[PUBLIC].clear()
        self.upstream.add(*(wheel(PUBLIC, f"{n}.0") for n in range(count + 1)))
        self.upstream.serials[PUBLIC] = serial

    async def release(self):
        self.released += 1
        self._publish_upstream(self.released, 10 + self.released)
        self.public = [f"{n}.0" for n in range(self.released + 1)], 10 + self.released

    async def stale(self):
        self._publish_upstream(0, 9 + self.released)

    async def unnumbered(self):
        self._publish_upstream(0, None)

    async def outage(self):
        self.upstream.always = 403  # Not retried, which keeps the test quick.

    async def restart(self):
        await self.gate.restart()

    def expected(self, index, project):
        stored = {key[2]: file for key, file in self.files.items() if key[:2] == (index, project)}
        listed = {
            wheel(project, v).filename: f["yanked"] for v, f in stored.items() if not f["deleted"]
        }
        return listed if stored else None

    async def check(self):
        page = (await self.gate.simple(PUBLIC, "pypi")).json()
        assert (page["versions"], page["meta"]["_last-serial"]) == self.public
        assert await self.gate.rpc("changelog_last_serial") == self.rows
        for index in HOSTED:
            rows = await self.gate.rpc("changelog_since_serial", 0, path=f"/{index}/pypi")
            for project in PRIVATE:
                await self._check_project(
                    index, project, [row for row in rows if row[0] == project]
                )
        for project in PRIVATE:
            owners = [
                files for index in HOSTED if (files := self.expected(index, project)) is not None
            ]
            if owners:
                assert set(await self.gate.files(project, "all")) == set(owners[0])
        assert not any(self.upstream.asked(project) for project in PRIVATE)

    async def _check_project(self, index, project, rows):
        expected, reply = self.expected(index, project), await self.gate.simple(project, index)
        if expected is None:
            assert (reply.status, rows) == (404, [])
            return
        assert {f["filename"]: f["yanked"] for f in reply.json()["files"]} == expected
        serial = int(reply.headers["X-PyPI-Last-Serial"])
        assert serial >= max(rows[-1][4], self.serials.get((index, project), 0))
        self.serials[index, project] = serial
        api = await self.gate.get(f"/{index}/pypi/{project}/json")
        if expected:
            files = [file for release in api.json()["releases"].values() for file in release]
            assert {f["filename"]: f["yanked"] for f in files} == expected
            assert api.json()["last_serial"] == serial
        replayed = set()
        for verb, _, filename in (row[3].rpartition(" ") for row in rows):
            replayed |= {filename} if verb in ("add file", "restore") else set()
            replayed -= {filename} if verb == "remove file" else set()
        assert replayed == set(expected)


async def live_through(history, folder):
    upstream = await Upstream().start()
    more = '[index.stable]\nhosted = true\n[index.all]\nlayers = ["local", "stable", "pypi"]'
    gate = await Gateway(folder, standard(upstream.url, pypi='ttl = "0s"', more=more)).start()
    world = World(gate, upstream)
    upstream.add(*(wheel(project, "99.0") for project in PRIVATE))
    try:
        for verb, arguments in [("release", ()), *history]:
            step = getattr(world, verb, None)
            await (step(*arguments) if step else world.change(verb, *arguments))
            await world.check()
    finally:
        await gate.stop()
        await upstream.stop()


@settings(max_examples=12)
@given(st.lists(steps, min_size=15, max_size=40))
def test_any_history_agrees_with_the_model(history):
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(live_through(history, Path(folder)))

"""A gateway, its upstreams and its model, for one seed."""

import json
import re
from contextlib import contextmanager
from datetime import UTC, datetime
from random import Random

from pytest import MonkeyPatch

from tests.stress.decisions import settings
from tests.stress.decisions.files import (
    PROJECTS,
    SHAPES,
    UPSTREAM_YEARS,
    File,
    dist_of,
    osv_records,
)
from tests.stress.decisions.model import Model, Token
from tests.stress.decisions.settings import CACHED, PRIVATE, PUBLIC
from tests.support.attestations import add_attested, skip_signatures
from tests.support.gateway import Gateway
from tests.support.upstream import Upstream
from wheelgate.config.loading import load

FIRST_UPSTREAM = {PUBLIC: ("acme", "lib", "util"), PRIVATE: ("tool",)}


async def reload(gate, config):
    gate.file.write_text(config)
    gate.settings = load(gate.file, {"port": gate.settings.port}, {})
    await gate.running.reload(gate.settings)


class World:
    def __init__(self, seed, folder, counts):
        self.random, self.folder, self.counts = Random(seed), folder, counts
        roles = {"team": settings.random_grants(self.random)}
        self.model = Model(settings.random_indexes(self.random), roles)
        self.upstreams = {name: Upstream() for name in CACHED}
        self.history = []
        self._set = {}

    async def start(self, stack):
        skip_signatures(stack.enter_context(MonkeyPatch.context()))
        for upstream in self.upstreams.values():
            stack.push_async_callback((await upstream.start()).stop)
        namesakes = {PUBLIC: ("tool",), PRIVATE: self.random.choice(((), (), ("lib",)))}
        for layer, projects in FIRST_UPSTREAM.items():
            for project in (*projects, *namesakes[layer]):
                for shape in self.random.sample(SHAPES, 3):
                    self.list_upstream(layer, project, shape)
        self.gate = Gateway(self.folder / "origin", self.config())
        (self.gate.folder / "osv.json").write_text(json.dumps(osv_records()))
        stack.push_async_callback(self.gate.stop)
        await self.gate.start()
        self.model.tokens["admin"] = Token(self.gate.admin, ["admin:*:*"])
        secret = await self.gate.token(name="member", roles=["team"])
        self.model.tokens["member"] = Token(secret, role="team")

    @property
    def urls(self):
        return {name: upstream.url for name, upstream in self.upstreams.items()}

    def config(self):
        self.counts["configurations"] += 1
        now = self.model.indexes | self.model.roles
        self.history += [f"set {k} = {v}" for k, v in now.items() if self._set.get(k) != v]
        self._set = now
        roles = {f"role.{name}": {"grants": grants} for name, grants in self.model.roles.items()}
        top = {"": {"default_index": "main"}, "rate_limit": {"failed_auth": ""}}
        return settings.toml(top | roles | settings.index_tables(self.model.indexes, self.urls))

    def list_upstream(self, layer, project, shape, yanked=False):
        dist, year = dist_of(layer, project, shape), UPSTREAM_YEARS[shape]
        when = f"{year}-06-01" if year else datetime.now(UTC).date()
        fields = {"upload_time": f"{when}T00:00:00Z", "yanked": yanked}
        if shape == "attested":
            add_attested(self.upstreams[layer], dist, **fields)
        else:
            self.upstreams[layer].add(dist, **fields)
        files = self.model.held[layer].setdefault(project, {})
        files[dist.filename] = File(dist, shape, layer, year, yanked)

    @contextmanager
    def sending_upstream(self, allowed, what):
        """Fails if the public upstream hears of any project but these."""
        requests = self.upstreams[PUBLIC].requests
        requests.clear()
        yield
        for path in (request.path for request in requests):
            named = set(re.split("[/-]", path)) & set(PROJECTS)
            assert named <= set(allowed), f"{what} sent {path} upstream"
        self.counts["public upstream requests"] += len(requests)
        self.upstreams[PRIVATE].requests.clear()

    async def settle(self):
        """A client has a file's last byte a moment before the cache has recorded it."""
        for files in self.gate.running.app.indexes.cached_files.values():
            await files._running.finish(30)

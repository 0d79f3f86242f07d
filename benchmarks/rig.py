"""The servers of one run, and everything that a row needs to measure them."""

from dataclasses import dataclass, field
from pathlib import Path

import aiohttp

from benchmarks.catalog import Catalog
from benchmarks.projects import ProjectSet
from benchmarks.servers import SERVERS, Server
from benchmarks.upstream import Upstream


@dataclass
class Rig:
    projects: ProjectSet
    synthetic: Catalog
    upstream: Upstream
    session: aiohttp.ClientSession
    scratch: Path
    seconds: int
    installed: set[Server] = field(default_factory=set)
    """The servers that have served a whole install."""
    _running: dict[str, Server] = field(default_factory=dict)

    async def fresh(self, name: str) -> Server:
        """Replace the server of this name by one with an empty data directory."""
        self.drop(name)
        server = self._running[name] = SERVERS[name](self.scratch, self.upstream.simple)
        await server.start()
        await server.daemon.settle()
        return server

    async def server(self, name: str) -> Server:
        return self._running.get(name) or await self.fresh(name)

    async def settle(self, name: str) -> None:
        if server := self._running.get(name):
            await server.daemon.settle()

    def drop(self, name: str) -> None:
        if server := self._running.pop(name, None):
            server.close()

    def close(self) -> None:
        for name in list(self._running):
            self.drop(name)

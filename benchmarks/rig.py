"""The servers of one run, and everything that a row needs to measure them."""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp

from benchmarks.catalog import Catalog
from benchmarks.client import Answer
from benchmarks.projects import ProjectSet
from benchmarks.servers import SERVERS, Certificate, Server, Wheelgate
from benchmarks.upstream import Upstream


@dataclass
class Rig:
    projects: ProjectSet
    synthetic: Catalog
    upstream: Upstream
    session: aiohttp.ClientSession
    scratch: Path
    seconds: int
    certificate: Certificate
    installed: set[Server] = field(default_factory=set)
    """The servers that have served a whole install."""
    answers: dict[Server, list[Answer]] = field(default_factory=dict)
    """Checked answers that several rows ask for again."""
    _extras: dict[str, Wheelgate] = field(default_factory=dict)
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

    async def extra(self, label: str, settings: str = "") -> Wheelgate:
        """A further wheelgate, for rows that need their own settings or their own cache."""
        if label not in self._extras:
            self._extras[label] = Wheelgate(self.scratch, self.upstream.simple, settings)
            await self._extras[label].start()
        return self._extras[label]

    async def settle(self, name: str) -> None:
        servers = [*self._extras.values(), self._running.get(name)]
        await asyncio.gather(*(server.daemon.settle() for server in servers if server))

    def drop(self, name: str) -> None:
        if server := self._running.pop(name, None):
            server.close()

    def close(self) -> None:
        for name in list(self._running):
            self.drop(name)
        for server in self._extras.values():
            server.close()

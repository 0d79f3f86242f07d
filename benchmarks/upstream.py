"""Starting and steering the loopback upstream."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from benchmarks.catalog import Catalog
from benchmarks.paths import ROOT
from benchmarks.processes import UPSTREAM_CORE, Daemon, free_port


@dataclass(frozen=True)
class Upstream:
    origin: str

    @property
    def simple(self) -> str:
        return f"{self.origin}/simple/"

    @asynccontextmanager
    async def delayed(self, seconds: float) -> AsyncIterator[None]:
        await self._set_delay(seconds)
        try:
            yield
        finally:
            await self._set_delay(0)

    async def _set_delay(self, seconds: float) -> None:
        async with aiohttp.request("PUT", f"{self.origin}/-/delay", data=str(seconds)) as response:
            response.raise_for_status()


@asynccontextmanager
async def run_upstream(scratch: Path, *catalogs: Catalog) -> AsyncIterator[Upstream]:
    port = free_port()
    command = (sys.executable, "-m", "benchmarks.upstream_server", port)
    folders = (catalog.folder for catalog in catalogs)
    daemon = Daemon(*command, *folders, core=UPSTREAM_CORE, log=scratch / "upstream.log", cwd=ROOT)
    try:
        await daemon.answering(port)
        yield Upstream(f"http://127.0.0.1:{port}")
    finally:
        daemon.stop()

"""The first release's own code, taken from the repository's history."""

import subprocess
import sys
from pathlib import Path

import aiohttp
import pytest

from tests.support.gateway import Gateway
from tests.support.programs import Service, eventually, free_port, run

COMMIT = "0cf963b"
PROGRAM = sys.executable, "-c", "from gateway.cli import main; main()"


def check_out(folder):
    archive = subprocess.run(
        ["git", "archive", COMMIT], cwd=Path(__file__).parents[2], capture_output=True, check=False
    )
    if archive.returncode:
        pytest.skip(f"This checkout's history does not reach {COMMIT}")
    subprocess.run(["tar", "x"], cwd=folder, input=archive.stdout, check=True)
    return folder


class FirstRelease(Gateway):
    """A gateway whose server and commands are that release's."""

    def __init__(self, code, folder, config):
        super().__init__(folder, config, env={"PYTHONPATH": str(code)})
        self.port = free_port()

    async def start(self):
        command = *PROGRAM, "serve", "--port", self.port
        self._stack.enter_context(Service(self.port, *command, cwd=self.folder, env=self._env))
        self.session = await self._stack.enter_async_context(aiohttp.ClientSession())
        file = self.data / "admin-token"
        self.admin = await eventually(lambda: file.exists() and file.read_text().strip())
        await eventually(lambda: self.is_ok("/-/api/tokens"))
        return self

    async def command(self, *arguments, check=True):
        return await run(*PROGRAM, *arguments, cwd=self.folder, env=self._env, check=check)

    def upgraded(self):
        """This version, not yet started, on the same settings, store and port."""
        gate = Gateway(self.folder, self.file.read_text())
        gate.port, gate.admin = self.port, self.admin
        return gate

"""Each server on its default settings, as an overlay of a hosted index and a cache."""

import base64
import secrets
import shutil
import tempfile
from pathlib import Path
from typing import ClassVar

import aiohttp

from benchmarks.environments import programs
from benchmarks.paths import WORK
from benchmarks.processes import SERVER_CORE, Daemon, free_port, isolated, run

LOGS = WORK / "logs"


def basic(user: str, password: str) -> dict[str, str]:
    return {"Authorization": f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"}


class Server:
    name: ClassVar[str]
    simple_path: ClassVar[str] = "/main/simple/"
    upload_path: ClassVar[str] = "/main/"
    lacks: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, scratch: Path, upstream: str) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix=f"{self.name}-", dir=scratch))
        self.data = self.folder / "data"
        self.upstream = upstream
        self.port = free_port()
        self.origin = f"http://127.0.0.1:{self.port}"
        self.simple = self.origin + self.simple_path
        self.upload_url = self.origin + self.upload_path
        self.bin = programs(self.name)
        self.daemon: Daemon | None = None
        self.startup_seconds = 0.0

    async def start(self) -> None:
        raise NotImplementedError

    async def credentials(self) -> dict[str, str]:
        """The headers of a client that may upload."""
        raise NotImplementedError

    def page(self, project: str) -> str:
        return f"{self.simple}{project}/"

    async def _launch(self, program: str, *arguments: object, **env: str) -> None:
        LOGS.mkdir(exist_ok=True)
        log = LOGS / f"{self.name}.log"
        log.unlink(missing_ok=True)
        self.daemon = Daemon(
            self.bin / program, *arguments, core=SERVER_CORE, log=log, cwd=self.folder, **env
        )
        self.startup_seconds = await self.daemon.answering(self.port)

    def close(self) -> None:
        if self.daemon:
            self.daemon.stop()
        shutil.rmtree(self.folder, ignore_errors=True)


class Wheelgate(Server):
    name = "wheelgate"

    def __init__(self, scratch: Path, upstream: str, settings: str = "", tables: str = "") -> None:
        """`settings` are top-level lines of TOML, and `tables` follow the three indexes."""
        super().__init__(scratch, upstream)
        self.config = self.folder / "wheelgate.toml"
        self.config.write_text(
            f'data_dir = "data"\n{settings}\n'
            f'[index.pypi]\nupstream = "{upstream}"\n'
            "[index.local]\nhosted = true\nanonymous_read = true\n"
            f'[index.main]\nlayers = ["local", "pypi"]\n{tables}\n'
        )

    async def start(self) -> None:
        await self._launch("wheelgate", "serve", "--port", self.port)

    async def command(self, *arguments: object) -> str:
        return await run(
            self.bin / "wheelgate", *arguments, "--config", self.config, env=isolated()
        )

    async def credentials(self) -> dict[str, str]:
        name = f"bench-{secrets.token_hex(4)}"
        token = await self.command("token", "create", name, "--grant", "write:*:*")
        return basic("__token__", token.strip())


class Peryx(Server):
    name = "peryx"

    async def start(self) -> None:
        self._secret = secrets.token_hex(24)
        index = '[[index]]\necosystem = "pypi"\n'
        (self.folder / "peryx.toml").write_text(
            f'{index}name = "pypi"\n[[index.upstream]]\nname = "up"\nurl = "{self.upstream}"\n'
            f'{index}name = "local"\nhosted = true\n[[index.access_token]]\n'
            f'name = "bench"\nsecret = "{self._secret}"\nactions = ["write"]\n'
            f'{index}name = "main"\nlayers = ["local", "pypi"]\n'
        )
        options = ("--host", "127.0.0.1", "--port", self.port, "--data-dir", self.data)
        await self._launch("peryx", "serve", "-c", "peryx.toml", *options)

    async def credentials(self) -> dict[str, str]:
        return basic("__token__", self._secret)


class Devpi(Server):
    name = "devpi"
    simple_path = "/root/main/+simple/"
    upload_path = "/root/main/"
    lacks = frozenset({"metadata"})

    async def start(self) -> None:
        folder = ("--serverdir", self.data)
        await run(self.bin / "devpi-init", *folder, "--no-root-pypi", env=isolated())
        await self._launch("devpi-server", *folder, "--host", "127.0.0.1", "--port", self.port)
        headers = await self.credentials() | {"Accept": "application/json"}
        async with aiohttp.ClientSession(headers=headers, raise_for_status=True) as session:
            mirror = {"type": "mirror", "mirror_url": self.upstream}
            await session.put(f"{self.origin}/root/mirror", json=mirror)
            await session.put(f"{self.origin}/root/main", json={"bases": ["root/mirror"]})

    async def credentials(self) -> dict[str, str]:
        # A token, as devpi's own client sends: a password is hashed anew for every request.
        login = {"user": "root", "password": ""}
        async with aiohttp.request("POST", f"{self.origin}/+login", json=login) as response:
            response.raise_for_status()
            return basic("root", (await response.json())["result"]["password"])


class Proxpi(Server):
    name = "proxpi"
    simple_path = "/index/"
    lacks = frozenset({"hosting"})

    async def start(self) -> None:
        self.data.mkdir()
        options = ("--threads", 8, "--bind", f"127.0.0.1:{self.port}", "proxpi.server:app")
        env = {"PROXPI_INDEX_URL": self.upstream, "PROXPI_CACHE_DIR": str(self.data)}
        await self._launch("gunicorn", *options, HOME=str(self.folder), **env)


SERVERS = {server.name: server for server in (Wheelgate, Peryx, Devpi, Proxpi)}

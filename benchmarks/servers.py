"""Each server on its default settings, as an overlay of a hosted index and a cache."""

import base64
import secrets
import shutil
import ssl
import tempfile
from pathlib import Path
from typing import ClassVar

import aiohttp
import trustme

from benchmarks.environments import programs
from benchmarks.paths import WORK
from benchmarks.processes import SERVER_CORE, Daemon, free_port, isolated, run

LOGS = WORK / "logs"


def basic(user: str, password: str) -> dict[str, str]:
    return {"Authorization": f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"}


class Certificate:
    """A certificate for loopback, its key, and a client's context that trusts it."""

    def __init__(self, folder: Path) -> None:
        authority = trustme.CA()
        issued = authority.issue_cert("127.0.0.1")
        self.cert, self.key = folder / "cert.pem", folder / "key.pem"
        issued.cert_chain_pems[0].write_to_path(self.cert)
        issued.private_key_pem.write_to_path(self.key)
        self.trust = ssl.create_default_context()
        authority.configure_trust(self.trust)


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
        self.certificate: Certificate | None = None
        self.bin = programs(self.name)
        self.daemon: Daemon | None = None
        self.startup_seconds = 0.0

    @property
    def origin(self) -> str:
        return f"{'https' if self.certificate else 'http'}://127.0.0.1:{self.port}"

    @property
    def simple(self) -> str:
        return self.origin + self.simple_path

    @property
    def upload_url(self) -> str:
        return self.origin + self.upload_path

    async def start(self) -> None:
        raise NotImplementedError

    async def restart(self, certificate: Certificate | None = None) -> None:
        """With the same data. Only wheelgate and peryx are set up for it."""
        await self.daemon.shut_down()
        self.certificate = certificate
        await self.start()
        await self.daemon.settle()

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
        trust = self.certificate and self.certificate.trust
        self.startup_seconds = await self.daemon.answering(self.port, trust)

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
        tls = self.certificate
        env = (
            {"WHEELGATE_TLS_CERT": str(tls.cert), "WHEELGATE_TLS_KEY": str(tls.key)} if tls else {}
        )
        await self._launch("wheelgate", "serve", "--port", self.port, **env)

    async def command(self, *arguments: object) -> str:
        return await run(
            self.bin / "wheelgate", *arguments, "--config", self.config, env=isolated()
        )

    async def credentials(self, grant: str = "write:*:*") -> dict[str, str]:
        name = f"bench-{secrets.token_hex(4)}"
        token = await self.command("token", "create", name, "--grant", grant)
        return basic("__token__", token.strip())


class Peryx(Server):
    name = "peryx"

    async def start(self) -> None:
        self._secret = secrets.token_hex(24)
        index = '[[index]]\necosystem = "pypi"\n'
        tls = self.certificate
        (self.folder / "peryx.toml").write_text(
            f'{index}name = "pypi"\n[[index.upstream]]\nname = "up"\nurl = "{self.upstream}"\n'
            f'{index}name = "local"\nhosted = true\n[[index.access_token]]\n'
            f'name = "bench"\nsecret = "{self._secret}"\nactions = ["write"]\n'
            f'{index}name = "main"\nlayers = ["local", "pypi"]\n'
            + (f'[tls]\ncert = "{tls.cert}"\nkey = "{tls.key}"\n' if tls else "")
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

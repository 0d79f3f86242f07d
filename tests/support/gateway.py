"""A gateway under test, in this process or in one of its own."""

import asyncio
import json
import re
import xmlrpc.client
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass

import aiohttp
from yarl import URL

from tests.support.programs import WHEELGATE, environment, eventually, run
from tests.support.upstream import JSON
from wheelgate.auth.people import Identity
from wheelgate.auth.principals import OPERATOR
from wheelgate.auth.roles import Roles
from wheelgate.auth.tokens import Tokens
from wheelgate.config.loading import load
from wheelgate.gateway.server.instance import serving
from wheelgate.gateway.server.listening import listen
from wheelgate.store.store import open_store


def standard(url, *, top="", pypi="", local="", main="", more=""):
    """The default indexes, with lines added to each."""
    return (
        f'{top}\n[index.pypi]\nupstream = "{url}"\n{pypi}\n[index.local]\nhosted = true\n{local}\n'
        f'[index.main]\nlayers = ["local", "pypi"]\n{main}\n{more}\n'
    )


@dataclass
class Reply:
    status: int
    reason: str
    headers: object
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        assert self.status < 300, self.reason
        return json.loads(self.body)


class Gateway:
    """Requests carry an admin token unless they pass `token=`, with None for no token."""

    def __init__(self, folder, config, *, process=False, env=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.file = folder / "wheelgate.toml"
        self.file.write_text(config)
        self.data = folder / "wheelgate-data"
        self.port = 0
        self.scheme = "http"
        self.ssl = True
        self.admin = None
        self.process = None
        self.running = None
        self._as_process = process
        self._env = env or {}
        self._stack = AsyncExitStack()

    @property
    def base(self):
        return f"{self.scheme}://127.0.0.1:{self.port}"

    @property
    def log(self):
        """Of a gateway in its own process."""
        return (self.folder / "log").read_text()

    def index_url(self, index="main", token=...):
        token = self.admin if token is ... else token
        credentials = f"__token__:{token}@" if token else ""
        return f"{self.scheme}://{credentials}127.0.0.1:{self.port}/{index}/simple/"

    async def start(self):
        self.settings = load(self.file, {"port": self.port}, self._env)
        self.admin = self.admin or await self.token("admin:*:*")
        if self._as_process:
            await self._start_process()
        else:
            listener = self._stack.enter_context(listen(self.settings))
            self.port = listener.getsockname()[1]
            self.running = await self._stack.enter_async_context(
                serving(self.settings, listener, 0.1)
            )
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
        )
        self.session = await self._stack.enter_async_context(session)
        return self

    async def _start_process(self):
        with (self.folder / "log").open("wb") as log:
            self.process = await asyncio.create_subprocess_exec(
                *(WHEELGATE, "serve", "--port", str(self.port)),
                cwd=self.folder,
                env=environment(self.folder, **self._env),
                stdout=log,
                stderr=log,
            )
        self._stack.push_async_callback(self._end_process)
        await eventually(
            lambda: "serving on" in self.log or self.process.returncode is not None, 60
        )
        assert self.process.returncode is None, self.log
        self.port = int(re.search(r"serving on \S+:(\d+)", self.log)[1])

    async def _end_process(self):
        if self.process.returncode is None:
            self.process.terminate()
        await self.process.wait()

    async def stop(self):
        await self._stack.aclose()

    async def kill(self):
        self.process.kill()
        await self.process.wait()
        await self.stop()

    async def restart(self, config=None):
        await self.stop()
        if config is not None:
            self.file.write_text(config)
        await self.start()

    async def token(self, *grants, name=None, lifetime=None, roles=()):
        """Made as the command would make it, through a store of its own."""
        self._made = getattr(self, "_made", 0) + 1
        name = name or f"{self.folder.name}-{self._made}"
        with closing(open_store(self.settings)) as store:
            tokens = Tokens(store.db, self.settings.graph, Roles(self.settings))
            return (await tokens.create(OPERATOR, name, grants, lifetime, roles)).secret

    async def person(self, name, *groups):
        """Someone who has signed in, as their browser's principal."""
        app = self.running.app
        person_id = await app.people.sign_in(Identity("sso", name, name, list(groups)))
        return await app.resolver.person(person_id)

    async def command(self, *arguments, check=True):
        return await run(WHEELGATE, *arguments, cwd=self.folder, env=self._env, check=check)

    def open(self, method, path, *, token=..., headers=None, **options):
        token = self.admin if token is ... else token
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        url = URL(self.base + path, encoded=True)
        options = {"allow_redirects": False, "ssl": self.ssl} | options
        return self.session.request(method, url, headers=headers, **options)

    async def request(self, method, path, **options):
        async with self.open(method, path, **options) as response:
            return Reply(response.status, response.reason, response.headers, await response.read())

    async def get(self, path, **options):
        return await self.request("GET", path, **options)

    async def simple(self, project, index="main", *, headers=None, **options):
        path = f"/{index}/simple/{project}/" if project else f"/{index}/simple/"
        return await self.get(path, headers={"Accept": JSON} | (headers or {}), **options)

    async def files(self, project, index="main", **options):
        """The page's files, by filename."""
        page = (await self.simple(project, index, **options)).json()
        return {file["filename"]: file for file in page["files"]}

    async def versions(self, project, index="main"):
        return (await self.simple(project, index)).json()["versions"]

    async def upload(self, dist, index="local", *, path=None, token=..., **fields):
        given = {":action": "file_upload", "name": dist.name, "version": dist.version}
        form = aiohttp.FormData(quote_fields=False)
        for name, value in (given | {"sha256_digest": dist.sha256} | fields).items():
            if value is not None:
                form.add_field(name, value)
        form.add_field("content", dist.data, filename=dist.filename)
        return await self.request("POST", path or f"/{index}/", data=form, token=token)

    async def publish(self, *dists, index="local"):
        for dist in dists:
            reply = await self.upload(dist, index)
            assert reply.status == 200, reply.reason

    async def act(self, verb, project, index="local", *, token=..., **body):
        """A call of the management API."""
        path = f"/-/api/indexes/{index}/projects/{project}/{verb}"
        return await self.request("POST", path, json=body, token=token)

    async def is_ok(self, path, **options):
        return (await self.get(path, **options)).status == 200

    async def rpc(self, method, *arguments, path="/pypi", **options):
        body = xmlrpc.client.dumps(arguments, method)
        headers = {"Content-Type": "text/xml"} | options.pop("headers", {})
        reply = await self.request("POST", path, data=body, headers=headers, **options)
        assert reply.status == 200, reply.reason
        return xmlrpc.client.loads(reply.body)[0][0]

"""A scriptable upstream index on loopback."""

import asyncio
import hashlib
import json
from collections import defaultdict
from html import escape
from urllib.parse import quote

from aiohttp import web
from aiohttp.test_utils import TestServer

JSON = "application/vnd.pypi.simple.v1+json"


async def _start_server(app, *, port, **options):
    """What the `aiohttp_server` fixture does, for use outside pytest."""
    server = TestServer(app, port=port)
    await server.start_server(**options)
    return server


class Upstream:
    """Behaves like PyPI until a test says otherwise.

    `script(path, *steps)` answers the next requests for a path, and `always` all of them. A step
    is a status, a function of the request, or None for the usual answer.
    """

    def __init__(self, start_server=_start_server):
        self.projects = defaultdict(dict)
        self.serials = {}
        self.extra = {}
        self.blobs = {}
        self.requests = []
        self.html = False
        self.always = None
        self.delay = 0
        self.port = 0
        self._scripts = defaultdict(list)
        self._start_server = start_server
        self._server = None
        self._scheme = "http"

    async def start(self, ssl_context=None):
        """After `stop`, it starts again on the same port."""

        @web.middleware
        async def answer(request, handler):  # No route would match a proxy's CONNECT.
            return await self._handle(request)

        app = web.Application(middlewares=[answer])
        self._server = await self._start_server(
            app, port=self.port, ssl=ssl_context, shutdown_timeout=0.01
        )
        self.port, self._scheme = self._server.port, self._server.scheme
        return self

    async def stop(self):
        if self._server:
            await self._server.close()

    @property
    def base(self):
        return f"{self._scheme}://127.0.0.1:{self.port}"

    @property
    def url(self):
        return f"{self.base}/simple/"

    @staticmethod
    def path(dist):
        digest = hashlib.blake2b(dist.data, digest_size=32).hexdigest()
        return f"/packages/{digest[:2]}/{digest[2:4]}/{digest[4:]}/{dist.filename}"

    def add(self, *dists, serial=None, **fields):
        """`fields` replace those of the files' JSON entries; None leaves one out."""
        for dist in dists:
            entry = {
                "filename": dist.filename,
                "url": self.base + quote(self.path(dist)),
                "hashes": {"sha256": dist.sha256},
                "size": len(dist.data),
                "upload-time": "2020-01-02T03:04:05.000006Z",
                "yanked": False,
            }
            self.blobs[self.path(dist)] = dist.data
            if dist.filename.endswith(".whl"):
                entry["core-metadata"] = {"sha256": hashlib.sha256(dist.metadata).hexdigest()}
                self.blobs[self.path(dist) + ".metadata"] = dist.metadata
            entry |= {key.replace("_", "-"): value for key, value in fields.items()}
            entry = {key: value for key, value in entry.items() if value is not None}
            self.projects[dist.project][dist.filename] = entry
            self.serials[dist.project] = serial or (self.serials.get(dist.project) or 0) + 1

    def remove(self, dist):
        del self.projects[dist.project][dist.filename]
        self.serials[dist.project] += 1

    def script(self, path, *steps):
        self._scripts[path] += steps

    def asked(self, fragment=""):
        return [request for request in self.requests if fragment in request.path]

    def count(self, path):
        return sum(request.path == path for request in self.requests)

    async def _handle(self, request):
        self.requests.append(request)
        await asyncio.sleep(self.delay)
        steps = self._scripts[request.path]
        step = steps.pop(0) if steps else self.always
        if isinstance(step, int):
            return web.Response(status=step)
        response = await step(request) if step else None
        return self.usual(request) if response is None else response

    def usual(self, request):
        project = request.path.removeprefix("/simple/").rstrip("/")
        if request.path in self.blobs:
            return self._file(request, self.blobs[request.path])
        if request.path == "/simple/":
            names = [{"name": n, "_last-serial": self.serials.get(n)} for n in self.projects]
            listing = {"meta": {"api-version": "1.4"}, "projects": names}
            return web.json_response(listing, content_type=JSON)
        if project not in self.projects:
            return web.Response(status=404)
        files, serial = list(self.projects[project].values()), self.serials.get(project)
        page = {"meta": {"api-version": "1.4"}, "name": project, "files": files}
        text = _html(files) if self.html else json.dumps(page | self.extra.get(project, {}))
        headers = {"ETag": f'"{hashlib.sha256(f"{serial}{text}".encode()).hexdigest()}"'}
        if serial is not None:
            headers["X-PyPI-Last-Serial"] = str(serial)
        if request.headers.get("If-None-Match") == headers["ETag"]:
            return web.Response(status=304, headers=headers)
        content_type = "text/html" if self.html else JSON
        return web.Response(text=text, content_type=content_type, headers=headers)

    @staticmethod
    def _file(request, data):
        if "Range" not in request.headers:
            return web.Response(body=data)
        start, stop, _ = request.http_range.indices(len(data))
        headers = {"Content-Range": f"bytes {start}-{stop - 1}/{len(data)}"}
        return web.Response(status=206, body=data[start:stop], headers=headers)


def _html(files):
    links = []
    for file in files:
        fragment = "".join(f"#{name}={digest}" for name, digest in file["hashes"].items())
        attributes = f'href="{file["url"]}{fragment}"'
        if "requires-python" in file:
            attributes += f' data-requires-python="{escape(file["requires-python"])}"'
        if file["yanked"] is not False:
            reason = file["yanked"]
            attributes += " data-yanked" if reason is True else f' data-yanked="{escape(reason)}"'
        if "core-metadata" in file:
            attributes += f' data-core-metadata="sha256={file["core-metadata"]["sha256"]}"'
        links.append(f"<a {attributes}>{file['filename']}</a>")
    return f"<html><body><h1>Links for a project</h1>{'<br>'.join(links)}</body></html>"


def reply(**response):
    async def step(request):
        return web.Response(**response)

    return step


async def never(request):
    await asyncio.sleep(60)


def sending(data, *, upto=None, gate=None):
    """Sends `upto` bytes, and then hangs up, or waits for the `gate` and sends the rest."""

    async def step(request):
        response = web.StreamResponse(headers={"Content-Length": str(len(data))})
        await response.prepare(request)
        await response.write(data[:upto])
        if gate:
            await gate.wait()
            await response.write(data[upto:])
        elif upto is not None:
            await asyncio.sleep(0.05)
            request.transport.close()
        return response

    return step

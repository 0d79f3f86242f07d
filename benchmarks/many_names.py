"""An origin of very many made-up projects, with a changelog. Arguments: a port, how many names.

One name in a hundred has a small wheel, and the rest are empty.
"""

import hashlib
import sys
import xmlrpc.client

import msgspec
from aiohttp import web

from benchmarks.synthetic import wheel_bytes, wheel_name

JSON = "application/vnd.pypi.simple.v1+json"


class ManyNames:
    def __init__(self, count: int) -> None:
        self._count = count
        self._changes: dict[str, int] = {}
        self._pages = 0

    def _versions(self, name: str) -> list[str]:
        return ["1.0"] * name.endswith("00") + ["2.0"] * (name in self._changes)

    async def answer(self, request: web.BaseRequest) -> web.Response:
        first, _, rest = request.path.strip("/").partition("/")
        if first == "simple":
            return self._page(rest) if rest else self._list()
        if first == "files":
            return web.Response(body=wheel_bytes(*rest.split("/")[:2], 100))
        if first == "pypi":
            return self._changelog(await request.read())
        if rest == "change":
            for number in range(1, 11):
                self._changes[f"project-{number:07}"] = number + 1
        if rest == "pages":
            return web.Response(text=str(self._pages))
        return web.Response()

    def _list(self) -> web.Response:
        names = (f"project-{number:07}" for number in range(self._count))
        projects = [{"name": name, "_last-serial": self._changes.get(name, 1)} for name in names]
        document = {"meta": {"api-version": "1.1"}, "projects": projects}
        return web.Response(body=msgspec.json.encode(document), content_type=JSON)

    def _page(self, name: str) -> web.Response:
        self._pages += 1
        files = []
        for version in self._versions(name):
            body, filename = wheel_bytes(name, version, 100), wheel_name(name, version)
            url, sha256 = f"/files/{name}/{version}/{filename}", hashlib.sha256(body).hexdigest()
            files.append(
                {"filename": filename, "url": url, "hashes": {"sha256": sha256}, "size": len(body)}
            )
        document = {"meta": {"api-version": "1.1"}, "name": name, "files": files}
        headers = {"X-PyPI-Last-Serial": str(self._changes.get(name, 1))}
        return web.Response(body=msgspec.json.encode(document), content_type=JSON, headers=headers)

    def _changelog(self, call: bytes) -> web.Response:
        arguments, method = xmlrpc.client.loads(call)
        result: object = max(self._changes.values(), default=1)
        if method == "changelog_since_serial":
            rows = ((name, "2.0", 0, "add file", n) for name, n in self._changes.items())
            result = [row for row in rows if row[-1] > arguments[0]]
        return web.Response(text=xmlrpc.client.dumps((result,), methodresponse=True))


if __name__ == "__main__":
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", ManyNames(int(sys.argv[2])).answer)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, print=None)

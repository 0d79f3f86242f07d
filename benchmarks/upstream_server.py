"""A stand-in for PyPI that answers from prepared bytes. Arguments: a port, then catalogs."""

import asyncio
import hashlib
import sys
from html import escape
from pathlib import Path

import msgspec
from aiohttp import web
from isal import igzip

from benchmarks import generated
from benchmarks.catalog import Catalog, Entry

JSON = "application/vnd.pypi.simple.v1+json"
HTML = "text/html"


class Prepared:
    def __init__(self, body: bytes, form: str, serial: int) -> None:
        self._plain, self._packed = body, igzip.compress(body, 2)
        self._headers = {
            "Content-Type": form,
            "Cache-Control": "max-age=600, public",
            "ETag": f'"{hashlib.sha256(self._packed).hexdigest()[:22]}"',
            "Vary": "Accept, Accept-Encoding",
            "X-PyPI-Last-Serial": str(serial),
        }

    def response(self, request: web.BaseRequest) -> web.Response:
        if request.headers.get("If-None-Match") == self._headers["ETag"]:
            return web.Response(status=304, headers=self._headers)
        if "gzip" in request.headers.get("Accept-Encoding", ""):
            headers = self._headers | {"Content-Encoding": "gzip"}
            return web.Response(body=self._packed, headers=headers)
        return web.Response(body=self._plain, headers=self._headers)


def link(file: Entry) -> str:
    attributes = f'href="{file["url"]}#sha256={file["hashes"]["sha256"]}"'
    if python := file.get("requires-python"):
        attributes += f' data-requires-python="{escape(python)}"'
    if yanked := file.get("yanked"):
        attributes += f' data-yanked="{"" if yanked is True else escape(yanked)}"'
    if metadata := file["core-metadata"]:
        for name in ("data-dist-info-metadata", "data-core-metadata"):
            attributes += f' {name}="sha256={metadata["sha256"]}"'
    return f"<a {attributes}>{file['filename']}</a><br />"


def both_forms(document: dict, links: list[str]) -> dict[str, Prepared]:
    serial = document["meta"]["_last-serial"]
    head = '<!DOCTYPE html><html><head><meta name="pypi:repository-version" content="1.1"></head>'
    html = "\n".join([head, "<body>", *links, "</body></html>", f"<!--SERIAL {serial}-->"])
    return {
        JSON: Prepared(msgspec.json.encode(document), JSON, serial),
        HTML: Prepared(html.encode(), HTML, serial),
    }


class Index:
    def __init__(self, origin: str, catalogs: list[Catalog]) -> None:
        self._origin = origin
        self._delay = 0.0
        self._files = {path.name: path for each in catalogs for path in each.files.iterdir()}
        names = sorted(name for each in catalogs for name in each.names())
        root = {
            "meta": {"_last-serial": 2_000_000, "api-version": "1.1"},
            "projects": [{"_last-serial": 1_000_000, "name": name} for name in names],
        }
        links = [f'<a href="/simple/{name}/">{name}</a>' for name in names]
        self._pages = {"/simple/": both_forms(root, links)}
        for path in (path for each in catalogs for path in each.pages.iterdir()):
            page = msgspec.json.decode(path.read_bytes())
            for file in page["files"]:
                file["url"] = origin + file["url"]
            self._pages[f"/simple/{path.stem}/"] = both_forms(page, list(map(link, page["files"])))

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.path == "/-/delay":
            self._delay = float(await request.text())
            return web.Response()
        await asyncio.sleep(self._delay)
        if forms := self._pages.get(request.path):
            form = JSON if JSON in request.headers.get("Accept", "") else HTML
            return forms[form].response(request)
        if page := generated.page(request.path, self._origin):
            return Prepared(page, JSON, 1_000_000).response(request)
        if f"{request.path}/" in self._pages:
            return web.Response(status=301, headers={"Location": f"{request.path}/"})
        if path := self._files.get(request.path.rpartition("/")[2]):
            headers = {
                "Content-Type": "application/octet-stream",
                "Cache-Control": "max-age=365000000, immutable, public",
            }
            return web.FileResponse(path, headers=headers)
        return web.Response(status=404, text="Not Found")


async def serve(port: int, catalogs: list[Catalog]) -> None:
    index = Index(f"http://127.0.0.1:{port}", catalogs)
    runner = web.ServerRunner(web.Server(index.handle, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port, backlog=1024).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), [Catalog(Path(folder)) for folder in sys.argv[2:]]))

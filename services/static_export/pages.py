"""The pages of a static tree, at the paths where bandersnatch keeps its own."""

from msgspec.structs import replace
from packaging.metadata import RawMetadata

from wheelgate.core.model import ProjectList, PublicPage
from wheelgate.core.times import iso
from wheelgate.formats import json_api
from wheelgate.formats.pep381 import ServerKey
from wheelgate.formats.simple_render import list_html, list_json, page_html, page_json

FILES = "../../packages/"


def _simple(folder: str, html: bytes, json: bytes) -> dict[str, bytes]:
    bodies = {"index.v1_json": json, "index.v1_html": html, "index.html": html}
    return {f"{folder}/{name}": body for name, body in bodies.items()}


def simple_pages(page: PublicPage, key: ServerKey) -> dict[str, bytes]:
    html = b"".join(page_html(page, FILES))
    pages = _simple(f"simple/{page.name}", html, b"".join(page_json(page, FILES)))
    return pages | {f"serversig/{page.name}": key.sign(html)}


def api_pages(page: PublicPage, version: str, metadata: RawMetadata) -> dict[str, bytes]:
    # bandersnatch fails a project in which a file has no time.
    files = [replace(f, upload_time=f.upload_time or iso(f.first_seen)) for f in page.files]
    releases = json_api.releases_of(replace(page, files=files))
    body = b"".join(json_api.document(page, releases, version, metadata, page.files_url, True))
    return {f"json/{page.name}": body, f"pypi/{page.name}/json": body}


def root_pages(projects: ProjectList) -> dict[str, bytes]:
    return _simple("simple", b"".join(list_html(projects, "")), b"".join(list_json(projects)))

"""Writing Simple API pages, in JSON and HTML, a piece at a time."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from html import escape
from urllib.parse import quote

import msgspec
from msgspec import Struct

from wheelgate.core.batches import batches, yielding
from wheelgate.core.model import UPLOADED, File, Page, ProjectList, PublicPage
from wheelgate.core.names import version_of, version_order

JSON = "application/vnd.pypi.simple.v1+json"
HTML = "application/vnd.pypi.simple.v1+html"
LEGACY_HTML = "text/html"
PROVENANCE = ".provenance"
"""Added to a file's name in a static tree, it names that file's provenance."""

_NEEDS_QUOTING = re.compile(r"[^A-Za-z0-9._+!-]")
# uv fails a whole page on a fragment that names any other hash.
_FRAGMENT_HASHES = ("sha256", "sha512", "sha384", "md5")
_encode = msgspec.json.Encoder().encode
_escape_repeated = lru_cache(maxsize=1024)(escape)


class _JsonFile(Struct, rename="kebab", omit_defaults=True, gc=False):
    """Unknown values are omitted, because uv fails a page on a null."""

    filename: str
    url: str
    hashes: dict[str, str]
    yanked: bool | str
    size: int | None = None
    upload_time: str | None = None
    requires_python: str | None = None
    core_metadata: bool | dict[str, str] | None = None
    provenance: str | None = None


class StaticFile(File, frozen=True):
    """A file in a static tree, where nothing is made on demand and a file is no folder."""

    folder: str = ""

    @property
    def key(self) -> str:
        return self.folder


class PlacedFile(File, frozen=True):
    """A file that is linked in a folder of its own, and not in its project's."""

    folder: str = ""


def url_segment(filename: str) -> str:
    # A literal "+": bandersnatch's mirror and verify disagree about "%2B".
    return quote(filename, safe="+!") if _NEEDS_QUOTING.search(filename) else filename


def file_url(folder: str, file: File) -> str:
    if type(file) is PlacedFile:
        return file.folder + url_segment(file.filename)
    return f"{folder}{file.key}/{url_segment(file.filename)}"


def _provenance_url(page: Page, folder: str, file: File) -> str:
    """Absolute, as PEP 740 asks, wherever the gateway knows its address."""
    folder = page.files_url if isinstance(page, PublicPage) else folder
    url = f"{folder}{file.key}/{url_segment(file.filename)}"
    return url + (PROVENANCE if isinstance(file, StaticFile) else "/provenance")


def listed_hashes(file: File) -> dict[str, str]:
    return {**file.hashes, "sha256": file.learned_sha256} if file.learned_sha256 else file.hashes


def offers_metadata(file: File) -> bool:
    """Every wheel does: where its upstream has no metadata file, one is made on demand."""
    return file.metadata is not None or (
        file.filename.endswith(".whl") and not isinstance(file, StaticFile)
    )


def versions_of(page: Page) -> list[str]:
    if page.versions is not None:
        return page.versions
    found = {version_of(file.filename, page.name) for file in yielding(page.files)}
    return sorted(found - {""}, key=lambda version: (version_order(version), version))


def _api_version(page: Page) -> str:
    # From 1.1 on, every file must have a size.
    return "1.0" if None in [file.size for file in page.files] else "1.4"


def _json_document(head: dict[str, object], key: str, items: Iterable[object]) -> Iterator[bytes]:
    yield _encode({**head, key: []})[:-2]
    for number, batch in enumerate(batches(items)):
        yield (b"," if number else b"") + _encode(batch)[1:-1]
    yield b"]}"


def _meta(api_version: str, serial: int | None) -> dict[str, object]:
    return {"api-version": api_version} | ({} if serial is None else {"_last-serial": serial})


def page_json(page: Page, folder: str) -> Iterator[bytes]:
    """Render a page as JSON. `folder` is the URL of its files, relative to the page."""
    head: dict[str, object] = {"meta": _meta(_api_version(page), page.serial), "name": page.name}
    if page.status:
        reason = {"reason": page.status_reason} if page.status_reason else {}
        head["project-status"] = {"status": page.status, **reason}
    head["versions"] = versions_of(page)
    files = (
        _JsonFile(
            file.filename,
            file_url(folder, file),
            listed_hashes(file),
            file.yanked,
            file.size,
            file.upload_time,
            file.requires_python,
            file.metadata or offers_metadata(file) or None,
            file.provenance and _provenance_url(page, folder, file),
        )
        for file in page.files
    )
    return _json_document(head, "files", files)


def _html_document(
    title: str, metas: dict[str, str | None], links: Iterable[str]
) -> Iterator[bytes]:
    head = "".join(
        f'<meta name="pypi:{name}" content="{escape(value)}">'
        for name, value in metas.items()
        if value
    )
    yield (
        f'<!DOCTYPE html>\n<html><head><meta charset="utf-8">{head}<title>{title}</title></head>'
        f"<body><h1>{title}</h1>\n"
    ).encode()
    for batch in batches(links):
        yield "".join(batch).encode()
    yield b"</body></html>\n"


def _named_hash(hashes: dict[str, str]) -> str:
    for name in _FRAGMENT_HASHES:
        if name in hashes:
            return f"{name}={hashes[name]}"
    return ""


def _link(page: Page, file: File, folder: str) -> str:
    fragment = _named_hash(listed_hashes(file))
    url = file_url(folder, file)
    link = f'<a href="{url}{"#" if fragment else ""}{fragment}"'
    if file.requires_python:
        link += f' data-requires-python="{_escape_repeated(file.requires_python)}"'
    if file.yanked:
        link += f' data-yanked="{"" if file.yanked is True else escape(file.yanked)}"'
    if file.metadata:
        value = _named_hash(file.metadata) or "true"
        link += f' data-dist-info-metadata="{value}" data-core-metadata="{value}"'
    elif offers_metadata(file):
        link += ' data-dist-info-metadata="true" data-core-metadata="true"'
    # A follower must serve a hosted page's signed HTML byte for byte, and has no attestations.
    if file.provenance and file.provenance != UPLOADED:
        link += f' data-provenance="{escape(_provenance_url(page, folder, file))}"'
    if file.size is not None:
        link += f' data-size="{file.size}"'
    if file.upload_time:
        link += f' data-upload-time="{file.upload_time}"'
    text = file.filename if url.endswith(file.filename) else escape(file.filename)
    return f"{link}>{text}</a><br>\n"


def page_html(page: Page, folder: str) -> Iterator[bytes]:
    """Render a page as HTML, with no serial, so that a mirror can serve the same bytes."""
    metas = {
        "repository-version": _api_version(page),
        "project-status": page.status,
        "project-status-reason": page.status_reason,
    }
    return _html_document(
        f"Links for {page.name}", metas, (_link(page, f, folder) for f in page.files)
    )


def list_json(projects: ProjectList) -> Iterator[bytes]:
    entries = (
        {"name": name} if serial is None else {"name": name, "_last-serial": serial}
        for name, serial in projects.entries()
    )
    return _json_document({"meta": _meta("1.4", projects.serial)}, "projects", entries)


def list_html(projects: ProjectList, folder: str) -> Iterator[bytes]:
    links = (f'<a href="{folder}{name}/">{name}</a>\n' for name, _ in projects.entries())
    return _html_document("Simple index", {"repository-version": "1.4"}, links)

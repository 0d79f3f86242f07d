"""Reading an upstream's Simple API pages, in JSON or HTML.

One odd field never costs a file, and one odd file never costs the page. A body that is not a
project page at all raises UpstreamError.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

import msgspec
from msgspec import Struct, field

from wheelgate.core.batches import yielding
from wheelgate.core.errors import UpstreamError
from wheelgate.core.model import HASH_LENGTHS, File, Page
from wheelgate.core.names import (
    SUFFIXES,
    VALID_NAME,
    NormalizedName,
    fold,
    parse_version,
    possible_projects,
    version_of,
)
from wheelgate.core.serials import parse_serial
from wheelgate.core.times import normalise_time

_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?=\{)")
_HEX = re.compile(r"[0-9a-f]+")
_HASH_NAME = re.compile(r"[a-z0-9_]{1,20}")
_SERIAL_COMMENT = re.compile(rb"<!--\s*SERIAL\s+(\d+)\s*-->")
_INDEX_HEADING = re.compile(rb"pypi:repository-version|links for|simple index", re.IGNORECASE)
_OTHER_TAG = re.compile(rb"<(?!(?:a|br|base|meta)[\s/>])[a-z][^\s/<>]*", re.IGNORECASE)
_HARMLESS_TAGS = 500
_LIST_HEADING = re.compile(_INDEX_HEADING.pattern + rb"|index of /", re.IGNORECASE)
_ANCHOR = re.compile(rb"<[aA](\s[^<>]*)>\s*([^<>\s/]+)/?\s*</[aA]>")
_HREF = re.compile(rb"""\shref\s*=\s*["']?([^"'\s?#]*)""", re.IGNORECASE)
_BETWEEN_OBJECTS = re.compile(rb"\}\s*,")
_LIST_SLICE = 32 * 1024


class _Entry(Struct, rename="kebab", gc=False):
    """A file as the upstream wrote it, with no type relied upon."""

    filename: Any = None
    url: Any = None
    hashes: Any = None
    size: Any = None
    upload_time: Any = None
    requires_python: Any = None
    yanked: Any = False
    core_metadata: Any = None
    dist_info_metadata: Any = None
    data_dist_info_metadata: Any = None
    provenance: Any = None


class _Document(Struct, rename="kebab"):
    files: list[msgspec.Raw]
    """Decoded one by one, so that only one is in memory beside the files made of them."""
    meta: dict[str, Any] | None = None
    name: Any = None
    versions: Any = None
    project_status: Any = None


class _Listed(Struct, gc=False):
    name: Any = None
    serial: Any = field(name="_last-serial", default=None)


class _List(Struct):
    projects: msgspec.Raw
    meta: dict[str, Any] | None = None


_decode_document = msgspec.json.Decoder(_Document).decode
_decode_entry = msgspec.json.Decoder(_Entry).decode
_decode_list = msgspec.json.Decoder(_List).decode
_decode_listed = msgspec.json.Decoder(list[_Listed | str | float | bool | None]).decode


def parse_page(body: bytes, url: str, project: NormalizedName, layer: str) -> Page:
    """Parse the project page that `url` returned. Its content type is not trusted."""
    try:
        if start := _JSON_START.match(body):
            document = _decode_document(memoryview(body)[start.end() :])
            entries: Iterable[_Entry] = map(_decode_entry, yielding(document.files))
        else:
            document, entries, url = _read_html(body, url)
        files = _files(entries, url, layer)
    except (ValueError, RecursionError) as error:
        raise UpstreamError(f"the page for {project} cannot be read: {error}") from error
    meta = document.meta or {}
    if str(meta.get("api-version", "1")).partition(".")[0] != "1":
        raise UpstreamError(f"the page for {project} has an API version other than 1")
    if isinstance(document.name, str) and fold(document.name) != project:
        raise UpstreamError(f"the page for {project} describes another project")
    status = document.project_status or meta.get("project-status")
    status = status if isinstance(status, dict) else {"status": status}
    versions = document.versions
    listed = isinstance(versions, list) and all(isinstance(item, str) for item in versions)
    return Page(
        name=project,
        files=files,
        versions=versions if listed else None,
        status=_text(status.get("status")),
        status_reason=_text(status.get("reason")),
        serial=parse_serial(meta.get("_last-serial")),
    )


def parse_flat_page(body: bytes, url: str, layer: str) -> dict[NormalizedName, list[File]]:
    """The files of each project on one page of links, as pip's --find-links takes."""
    try:
        _, entries, url = _read_html(body, url, _LIST_HEADING)
    except ValueError as error:
        raise UpstreamError(f"the page of links cannot be read: {error}") from error
    projects: dict[NormalizedName, list[File]] = {}
    for file in yielding(_files(entries, url, layer)):
        for name in reversed(possible_projects(file.filename)):
            if parse_version(version_of(file.filename, name)):
                projects.setdefault(name, []).append(file)
                break
    return projects


def _text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def _files(entries: Iterable[_Entry], base: str, layer: str) -> list[File]:
    files: dict[str, File] = {}
    folders: dict[str, str] = {}
    # Most files of a page share a few of these; one copy of each is kept.
    pythons: dict[str, str] = {}
    for entry in entries:
        filename, url, size, when = entry.filename, entry.url, entry.size, entry.upload_time
        if type(filename) is not str or type(url) is not str or not 0 < len(filename) < 256:
            continue
        if not filename.isprintable() or "/" in filename or "\\" in filename or filename[0] == ".":
            continue
        if not url.startswith(("https://", "http://")):
            url = _absolute(url, base, folders)
        if not url or filename in files:
            continue
        python, yanked = entry.requires_python, entry.yanked
        metadata = entry.core_metadata
        if metadata is None:
            metadata = entry.dist_info_metadata or entry.data_dist_info_metadata
        files[filename] = File(
            filename,
            layer,
            url.partition("#")[0] if "#" in url else url,
            _hashes(entry.hashes),
            size if type(size) is int and 0 <= size < 2**62 else parse_serial(size),
            normalise_time(when) if type(when) is str else None,
            pythons.setdefault(python, python) if python and type(python) is str else None,
            _hashes(metadata) if metadata or metadata == {} else None,
            (yanked or True) if type(yanked) is str else bool(yanked),
            entry.provenance and _provenance(entry.provenance, base) or None,  # noqa: RUF021
        )
    return list(files.values())


def _absolute(link: str, base: str, folders: dict[str, str]) -> str:
    """The http(s) URL that a link names, or "". urljoin is too slow to call for every file."""
    try:
        rest = link.lstrip("./")
        if ":" in rest or "./" in rest or not rest[:1].isalnum() or link.startswith("//"):
            url = urljoin(base, link)
        elif (climb := link[: len(link) - len(rest)]) in folders:
            return folders[climb] + rest
        else:
            folders[climb] = urljoin(base, f"{climb}x")[:-1]
            return folders[climb] + rest
    except ValueError:
        return ""
    return url if url[:8].lower().startswith(("https://", "http://")) else ""


def _provenance(link: object, base: str) -> str | None:
    if not isinstance(link, str):
        return None
    url = link if link.startswith("https://") else _absolute(link, base, {})
    return url if url and "@" not in url.split("/")[2] else None


def _hashes(given: object) -> dict[str, str]:
    if type(given) is not dict:
        return {}
    digest = given.get("sha256")
    if len(given) == 1 and type(digest) is str and len(digest) == 64:
        try:  # The usual case, checked in a third of the time that a pattern takes.
            if bytes.fromhex(digest).hex() == digest:
                return given
        except ValueError:
            return {}
    lowered = ((name.lower(), str(digest).lower()) for name, digest in given.items())
    return {
        name: digest
        for name, digest in lowered
        if _HASH_NAME.fullmatch(name)
        and _HEX.fullmatch(digest)
        and len(digest) == HASH_LENGTHS.get(name, len(digest))
    }


def _read_html(
    body: bytes, url: str, heading: re.Pattern[bytes] = _INDEX_HEADING
) -> tuple[_Document, Iterable[_Entry], str]:
    # Imported late: an upstream that answers in JSON never needs it.
    from selectolax.lexbor import LexborHTMLParser

    # An HTML parser takes quadratic time over deep nesting. Only links matter here, so a page with
    # many other elements has them all turned into one that cannot nest.
    flattened, others = _OTHER_TAG.subn(b"<br", body)
    body = flattened if others > _HARMLESS_TAGS else body
    tree = LexborHTMLParser(body.decode("utf-8-sig", "replace"))
    if base := tree.css_first("base[href]"):
        url = _absolute(base.attributes["href"] or "", url, {}) or url
    entries = [
        entry for link in yielding(tree.css("a[href]")) if (entry := _read_link(link.attributes))
    ]
    if not entries and not heading.search(body):
        raise ValueError("it lists no files and does not look like an index page")
    metas = {m.attributes["name"]: m.attributes.get("content") for m in tree.css("meta[name]")}
    serial = _SERIAL_COMMENT.search(body)
    document = _Document(
        files=[],
        meta={
            "api-version": metas.get("pypi:repository-version") or "1.0",
            "_last-serial": serial and serial[1].decode(),
        },
        project_status={
            "status": metas.get("pypi:project-status"),
            "reason": metas.get("pypi:project-status-reason"),
        },
    )
    return document, yielding(entries), url


def _read_link(attributes: dict[str, str | None]) -> _Entry | None:
    link, _, fragment = (attributes["href"] or "").strip().partition("#")
    # Installers take the filename from the link, not from its text.
    filename = unquote(link.partition("?")[0].rpartition("/")[2])
    if not filename.lower().endswith(SUFFIXES):
        return None
    metadata: dict[str, str] | None = None
    for key in ("data-dist-info-metadata", "data-core-metadata"):
        if key in attributes and attributes[key] != "false":
            metadata = _named_hash(attributes[key] or "")
    return _Entry(
        filename=filename,
        url=link,
        hashes=_named_hash(fragment),
        size=attributes.get("data-size"),
        upload_time=attributes.get("data-upload-time"),
        requires_python=attributes.get("data-requires-python"),
        yanked=(attributes["data-yanked"] or True) if "data-yanked" in attributes else False,
        core_metadata=metadata,
        provenance=attributes.get("data-provenance"),
    )


def _named_hash(text: str) -> dict[str, str]:
    name, equals, digest = text.partition("&")[0].partition("=")
    return {name: digest} if equals and name.lower() != "egg" else {}


def parse_project_list(body: bytes) -> Iterator[tuple[NormalizedName | None, int | None]]:
    """Each name with its serial; the serial of the list itself comes last, with no name."""
    try:
        if start := _JSON_START.match(body):
            yield from _json_list(memoryview(body)[start.end() :])
        else:
            yield from _html_list(body)
    except (ValueError, RecursionError) as error:
        raise UpstreamError(f"the list of projects cannot be read: {error}") from error


def _json_list(body: memoryview) -> Iterator[tuple[NormalizedName | None, int | None]]:
    document = _decode_list(body)
    meta = document.meta or {}
    if str(meta.get("api-version", "1")).partition(".")[0] != "1":
        raise ValueError("it has an API version other than 1")
    for entry in _in_slices(memoryview(document.projects)):
        name, serial = (entry.name, entry.serial) if isinstance(entry, _Listed) else (entry, None)
        if isinstance(name, str) and VALID_NAME.fullmatch(name):
            yield NormalizedName(fold(name)), parse_serial(serial)
    yield None, parse_serial(meta.get("_last-serial"))


def _in_slices(array: memoryview) -> Iterator[object]:
    """The items of a JSON array. All of PyPI's at once would stall other clients.

    A cut is only a guess, which the parser checks: one inside an item leaves it unclosed.
    """
    if array[0] != ord("["):
        raise ValueError("its projects are not a list")
    start, reach = 1, _LIST_SLICE
    while cut := _BETWEEN_OBJECTS.search(array, start + reach):
        try:
            items = _decode_listed(b"".join((b"[", array[start : cut.start() + 1], b"]")))
        except msgspec.DecodeError:
            reach = 2 * (cut.end() - start)
            continue
        yield from items
        start, reach = cut.end(), _LIST_SLICE
    yield from _decode_listed(b"[" + array[start:])


def _html_list(body: bytes) -> Iterator[tuple[NormalizedName | None, int | None]]:
    if b'type="password"' in body:
        raise ValueError("it is a login page")
    is_list = has_heading = bool(_LIST_HEADING.search(body, 0, 4096))
    for anchor in _ANCHOR.finditer(body):
        text = anchor[2].decode("latin-1")
        if VALID_NAME.fullmatch(text) and (has_heading or _leads_to(anchor[1], fold(text))):
            is_list = True
            yield NormalizedName(fold(text)), None
    if not is_list:
        raise ValueError("it lists no projects and does not look like an index page")
    if serial := _SERIAL_COMMENT.search(body[-256:]):
        yield None, parse_serial(serial[1].decode())


def _leads_to(attributes: bytes, name: str) -> bool:
    """Whether a link is to a project's page, unlike a maintenance page's link to /status."""
    href = _HREF.search(attributes)
    link = href[1].decode("latin-1").removesuffix("index.html") if href else ""
    folder, slash, last = link.rstrip("/").rpartition("/")
    if "//" in link:
        return fold(last) == name and folder.count("/") > 2
    return fold(last) == name and bool(folder or not slash or link.endswith("/"))


def is_page_of(url: str, project: NormalizedName) -> bool:
    """Whether a URL is where some index would keep this project's page."""
    return fold(urlsplit(url).path.rstrip("/").rpartition("/")[2]) == project

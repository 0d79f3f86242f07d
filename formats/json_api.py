"""Warehouse's JSON API, built from a page and one file's core metadata."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
from packaging.metadata import RawMetadata

from wheelgate.core.batches import batches, yielding
from wheelgate.core.model import File, Page
from wheelgate.core.names import file_type, parse_version, version_of, version_order
from wheelgate.formats.simple_render import file_url, listed_hashes, offers_metadata

Releases = dict[str, list[File]]

_PACKAGE_TYPES = {
    "wheel": "bdist_wheel",
    "sdist": "sdist",
    "egg": "bdist_egg",
    "other": "bdist_dumb",
}
_COPIED = (
    *("author", "author_email", "description", "description_content_type", "download_url"),
    *("dynamic", "home_page", "license", "license_expression", "license_files", "maintainer"),
    *("maintainer_email", "project_urls", "provides_extra", "requires_dist", "summary"),
)
_encode = msgspec.json.Encoder().encode


def releases_of(page: Page) -> Releases:
    releases: Releases = {}
    for file in yielding(page.files):
        if version := version_of(file.filename, page.name):
            releases.setdefault(version, []).append(file)
    return releases


def latest(releases: Releases) -> str:
    """The latest release, as Warehouse chooses: not yanked, not a pre-release, highest."""

    def rank(version: str) -> tuple[Any, ...]:
        parsed = parse_version(version)
        is_yanked = all(file.yanked for file in releases[version])
        return not is_yanked, bool(parsed and not parsed.is_prerelease), version_order(version)

    return max(releases, key=rank)


def _reason(file: File) -> str | None:
    return file.yanked if isinstance(file.yanked, str) else None


def _entry(file: File, folder: str) -> dict[str, object]:
    kind = file_type(file.filename)
    parts = file.filename.split("-")
    return {
        "filename": file.filename,
        "url": file_url(folder, file),
        "size": file.size,
        "digests": listed_hashes(file),
        "md5_digest": file.hashes.get("md5"),
        "packagetype": _PACKAGE_TYPES[kind],
        "python_version": parts[-3] if kind == "wheel" and len(parts) > 4 else "source",
        "requires_python": file.requires_python,
        "upload_time": file.upload_time and file.upload_time[:19],
        "upload_time_iso_8601": file.upload_time,
        "yanked": bool(file.yanked),
        "yanked_reason": _reason(file),
        "core-metadata": file.metadata or offers_metadata(file),
        "comment_text": None,
        "has_sig": False,
        "downloads": -1,
    }


def _info(
    page: Page, version: str, files: list[File], metadata: RawMetadata, web_page: str | None
) -> dict[str, object]:
    is_yanked = all(file.yanked for file in files)
    return {
        **{key: metadata.get(key) for key in _COPIED},
        "name": metadata.get("name") or page.name,
        "version": version,
        "classifiers": metadata.get("classifiers", []),
        "keywords": ", ".join(metadata.get("keywords", ())) or None,
        "platform": next(iter(metadata.get("platforms", ())), None),
        "requires_python": metadata.get("requires_python") or files[0].requires_python,
        "package_url": web_page,
        "project_url": web_page,
        "release_url": web_page and f"{web_page}?{urlencode({'version': version})}",
        # Warehouse no longer fills these in, but clients still index them.
        "docs_url": None,
        "bugtrack_url": None,
        "downloads": {"last_day": -1, "last_month": -1, "last_week": -1},
        "yanked": is_yanked,
        "yanked_reason": _reason(files[0]) if is_yanked else None,
    }


def vulnerability(
    name: str, aliases: list[str], summary: str, fixed_in: list[str]
) -> dict[str, Any]:
    return {
        "id": name,
        "source": "osv",
        "link": f"https://osv.dev/vulnerability/{quote(name, safe='')}",
        "aliases": aliases,
        "summary": summary or None,
        "details": summary,
        "fixed_in": fixed_in,
        "withdrawn": None,
    }


def document(
    page: Page,
    releases: Releases,
    version: str,
    metadata: RawMetadata,
    folder: str,
    with_releases: bool,
    web_page: str | None = None,
    vulnerabilities: list[dict[str, Any]] | None = None,
) -> Iterator[bytes]:
    """`folder` is the absolute URL of the project's files, and `web_page` that of its page."""
    head = {
        "info": _info(page, version, releases[version], metadata, web_page),
        **({} if page.serial is None else {"last_serial": page.serial}),
        "urls": [_entry(file, folder) for file in releases[version]],
        "vulnerabilities": vulnerabilities,
    }
    if not with_releases:
        yield _encode(head)
        return
    yield _encode({**head, "releases": {}})[:-2]
    for number, batch in enumerate(batches(releases.items(), 20)):
        part = {name: [_entry(file, folder) for file in files] for name, files in batch}
        yield (b"," if number else b"") + _encode(part)[1:-1]
    yield b"}}"

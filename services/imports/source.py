"""The server that an import copies from: any Simple index, or one index of a devpi."""

import re
from collections.abc import Callable
from email.utils import parsedate_to_datetime
from functools import partial
from typing import TypeVar
from urllib.parse import urljoin

import msgspec
from msgspec import Struct, field
from yarl import URL

from wheelgate.core.cpu import decode
from wheelgate.core.errors import UpstreamError
from wheelgate.core.model import HASH_LENGTHS, PYPI_FOLDER, File
from wheelgate.core.names import VALID_NAME, NormalizedName, fold
from wheelgate.core.times import iso
from wheelgate.formats.simple_parse import is_page_of, parse_page, parse_project_list
from wheelgate.formats.simple_render import HTML, JSON, LEGACY_HTML
from wheelgate.services.imports.records import DevpiEvent, uploaded_at
from wheelgate.upstream.http.bodies import read_body
from wheelgate.upstream.http.client import WHOLE, Client
from wheelgate.upstream.http.retries import retry, status_error
from wheelgate.upstream.pages.client import MAX_PAGE

T = TypeVar("T")
_SIMPLE = {"Accept": f"{JSON}, {HTML};q=0.2, {LEGACY_HTML};q=0.01"}
_DEVPI = {"Accept": "application/json"}
_PYPI_PATH = re.compile(f"/packages/{PYPI_FOLDER}/")


async def names_in(body: bytes) -> list[NormalizedName]:
    """Those in an index's list of projects."""
    return await decode(len(body), lambda: sorted({n for n, _ in parse_project_list(body) if n}))


class Source:
    """A Simple index. Its URL ends with a slash, and has no credentials."""

    is_mirror = False
    """It says itself that it only passes on another index's projects."""

    def __init__(self, client: Client, url: str) -> None:
        self.client = client
        self._url = url

    async def _get(
        self, url: str, headers: dict[str, str], follow: Callable[[URL], bool] = lambda _: True
    ) -> tuple[bytes, str] | None:
        """The body and where it came from. None for a redirect that was not followed."""

        async def once() -> tuple[bytes, str] | None:
            async with self.client.request(url, headers, follow=follow) as response:
                if response.status // 100 == 3 and "Location" in response.headers:
                    return None
                if response.status in (401, 403):
                    raise UpstreamError(
                        f"{response.url.raw_host} answered {response.status}; check the credentials"
                    )
                if response.status not in WHOLE:
                    raise status_error(response)
                return await read_body(response, MAX_PAGE), str(response.url)

        return await retry(once)

    async def projects(self) -> list[NormalizedName]:
        listed = await self._get(self._url, _SIMPLE)
        return await names_in(listed[0]) if listed else []

    async def files(self, project: NormalizedName) -> list[File] | None:
        """None if it sends clients to another index for this project, as pypiserver does."""

        def follow(target: URL) -> bool:
            return self.client.is_own(target) or not is_page_of(target.raw_path, project)

        if (answer := await self._get(f"{self._url}{project}/", _SIMPLE, follow)) is None:
            return None
        return (await decode(len(answer[0]), partial(parse_page, *answer, project, ""))).files

    def links_to_pypi(self, file: File) -> bool:
        """Whether the file is on another host, at a path such as PyPI gives."""
        return bool(_PYPI_PATH.search(file.url)) and not self.client.is_own(URL(file.url))

    async def modified_at(self, file: File) -> str | None:
        """For a page that gives no upload time. Servers of plain files have nothing better."""

        async def once() -> str:
            async with self.client.request(file.url, {"Range": "bytes=0-0"}) as response:
                if response.status >= 500:
                    raise status_error(response)
                return response.headers.get("Last-Modified", "") if response.ok else ""

        try:
            return iso(parsedate_to_datetime(await retry(once)).timestamp())
        except (ValueError, OverflowError):
            return None


class _Link(Struct):
    rel: str
    href: str
    hash_spec: str | None = None
    hashes: dict[str, str] = {}
    log: list[DevpiEvent] = []


class _Release(Struct):
    requires_python: str | None = None
    yanked: bool | str | None = None
    links: list[_Link] = field(name="+links", default_factory=list)


class _Project(Struct):
    result: dict[str, _Release]


class _Config(Struct):
    type: str
    projects: list[str] = []


class _Index(Struct):
    result: _Config


class Devpi(Source):
    """One index of a devpi, read through devpi's own API, which can leave out its bases."""

    async def _read(self, url: str, kind: type[T]) -> T:
        answer = await self._get(url, _DEVPI)
        try:
            return msgspec.json.decode(answer[0] if answer else b"", type=kind)
        except (ValueError, RecursionError) as error:
            raise UpstreamError(f"devpi's answer cannot be read: {error}") from error

    async def projects(self) -> list[NormalizedName]:
        index = self._url.rstrip("/")
        # Asked first without its projects, which a mirror would go and fetch.
        self.is_mirror = (await self._read(f"{index}?no_projects", _Index)).result.type == "mirror"
        names = [] if self.is_mirror else (await self._read(index, _Index)).result.projects
        return sorted({NormalizedName(fold(name)) for name in names if VALID_NAME.fullmatch(name)})

    async def files(self, project: NormalizedName) -> list[File]:
        releases = (await self._read(f"{self._url}{project}?ignore_bases", _Project)).result
        try:
            return [
                self._file(release, link)
                for release in releases.values()
                for link in release.links
                if link.rel == "releasefile"
            ]
        except (ValueError, OverflowError) as error:
            raise UpstreamError(f"devpi's answer cannot be read: {error}") from error

    def _file(self, release: _Release, link: _Link) -> File:
        name, _, digest = (link.hash_spec or "").partition("=")
        hashes = {k: v for k, v in ({name: digest} | link.hashes).items() if k in HASH_LENGTHS}
        # Its links name the address that it was told it has, which may not be the one we reach.
        _, found, rest = link.href.partition("/+f/")
        url = f"{self._url}+f/{rest}" if found else urljoin(self._url, link.href)
        return File(
            *(URL(url).name, "", url, hashes),
            upload_time=uploaded_at(link.log),
            requires_python=release.requires_python or None,
            yanked=release.yanked or False,
        )


async def open_source(client: Client, url: str) -> Source:
    if url.endswith("/+simple/"):
        return Devpi(client, url.removesuffix("+simple/"))
    if url.endswith("/simple/"):
        return Source(client, url)

    async def is_devpi() -> bool:
        async with client.request(url, _DEVPI) as response:
            return "X-Devpi-Api-Version" in response.headers

    return (Devpi if await retry(is_devpi) else Source)(client, url)

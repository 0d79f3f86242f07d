"""The index that a follower copies: its changelog, signatures and small files."""

import asyncio
import xmlrpc.client
from contextlib import suppress
from functools import partial
from typing import TypeVar
from urllib.parse import urlencode
from xml.parsers.expat import ExpatError

import msgspec

from wheelgate.core.batches import yielding
from wheelgate.core.cpu import compute
from wheelgate.core.errors import UpstreamError
from wheelgate.core.model import File, Page
from wheelgate.core.names import ROOT, VALID_NAME, NormalizedName, normalise
from wheelgate.core.units import KIB
from wheelgate.formats.changelog import (
    BLOCKED_HEADER,
    CACHED_HEADER,
    ORIGIN_HEADER,
    PAGE_ROWS,
    ChangelogPage,
    OriginState,
    Row,
    call_xml,
    has_dtd,
)
from wheelgate.formats.simple_parse import parse_project_list
from wheelgate.formats.stored import STORED_PATH, StoredList, StoredProject, decode_stored
from wheelgate.store.blobs.temp_files import Digests
from wheelgate.store.tables.followed import Signatures
from wheelgate.upstream.http.bodies import read_body
from wheelgate.upstream.http.client import Client
from wheelgate.upstream.http.retries import retry, status_error
from wheelgate.upstream.pages.client import MAX_PAGE, Fetched, UpstreamPageClient, read_page

T = TypeVar("T")
SMALL_FILE = 256 * KIB
"""Up to this size, a request of its own would cost more than the bytes do."""


class NoChangelog(UpstreamError):
    """The origin has no XML-RPC at all, as opposed to failing."""


class Origin:
    """The client for the index that a follower copies."""

    def __init__(self, client: Client, pages: UpstreamPageClient) -> None:
        self.client = client
        self.pages = pages
        self.state: OriginState | None = None
        """From its last answer; None unless it is a wheelgate."""
        self.has_cached_layer = False
        """From its last answer. If so, its changelog misses most of what it serves."""
        self._base = pages.source.removesuffix("/").rpartition("/")[0] + "/"

    async def last_serial(self) -> int:
        # Warehouse answers nil for an empty journal.
        serial: int | None = await self._call(int | None, "changelog_last_serial")  # type: ignore[arg-type]
        return serial or 0

    async def changes_since(self, serial: int) -> ChangelogPage:
        """Names are normalized, and an invalid one is empty."""
        answer = await self._call(
            list[tuple[str, str | None, int, str, int]], "changelog_since_serial", serial
        )
        rows = [Row(_name(row[0]), *row[1:]) for row in answer]
        # Only a wheelgate sends its head, and not from the same snapshot as the rows.
        head = max(self.state.head if self.state else 0, rows[-1].serial if rows else 0)
        try:
            return ChangelogPage(serial, head, rows)
        except ValueError as error:
            problem = "went backwards" if len(rows) <= PAGE_ROWS else "has too long a page"
            raise UpstreamError(f"The origin's changelog {problem}: {error}") from error

    async def serials(self) -> dict[NormalizedName, int]:
        listed = await self._call(dict[str, int], "list_packages_with_serial")
        return {_name(name): serial for name, serial in listed.items()}

    async def root_list(self) -> tuple[dict[NormalizedName, int | None], int | None]:
        """Each name with its serial, if it has one, and the serial of the list itself."""

        async def parse(body: bytes, _: str) -> tuple[dict[NormalizedName, int | None], int | None]:
            def read() -> tuple[dict[NormalizedName, int | None], int | None]:
                listed = {name or ROOT: n for name, n in yielding(parse_project_list(body))}
                return listed, listed.pop(ROOT, None)

            return await compute(len(body) / 100, read)

        outcome = await self.pages.fetch(ROOT, parse, None, None)
        if not isinstance(outcome, Fetched):
            raise UpstreamError(
                f"The origin has no list of projects at {self.pages.source}, which a glob needs"
            )
        return outcome.value, outcome.serial

    async def stored_list(self) -> StoredList:
        return await self._stored("", StoredList)

    async def stored_project(self, project: NormalizedName) -> tuple[StoredProject, Page | None]:
        answer = await self._stored(f"/{project}", StoredProject)
        if answer.page is None:
            return answer, None
        url = f"{self.pages.source}{STORED_PATH}/{project}"
        return answer, (await read_page(project, "", answer.page.encode(), url))[0]

    async def _stored(self, path: str, expected: type[T]) -> T:
        body = await self.client.read(f"{self.pages.source}{STORED_PATH}{path}", {}, MAX_PAGE)
        if body is None:
            raise UpstreamError(
                "The origin has a cached layer, and does not say what it has stored: upgrade it, "
                "or list the `projects` to copy"
            )
        return decode_stored(body, expected)

    async def blocks(self, project: NormalizedName) -> bool:
        """Whether a rule there refuses the whole project, as opposed to refusing us."""
        url = f"{self.pages.source}{project}/"
        with suppress(UpstreamError):
            async with self.client.request(url, {}, follow=self.client.is_own) as response:
                return response.status == 403 and BLOCKED_HEADER in response.headers
        return False

    async def signatures(self, project: NormalizedName) -> Signatures | None:
        url = f"{self._base}serversig/{project}"
        body = await self.client.read(url, {"Accept": "application/json"}, MAX_PAGE)
        try:
            return msgspec.json.decode(body, type=Signatures) if body else None
        except (ValueError, RecursionError) as error:
            raise UpstreamError(f"The origin's signature for {project} cannot be read") from error

    async def read_small_files(self, files: list[File]) -> dict[str, tuple[bytes, Digests]]:
        """Small files of one project in one request, from a wheelgate. Any may be left out."""
        small = [(f, f.size) for f in files if f.size and f.size <= SMALL_FILE and f.sha256]
        if self.state is None or len(small) < 2 or f"/{STORED_PATH}/" in small[0][0].url:
            return {}
        folder = small[0][0].url.rsplit("/", 2)[0]
        url = f"{folder}/?{urlencode([('file', file.filename) for file, _ in small])}"
        bodies = {}
        # Whatever goes wrong, asking for each file alone will fix it or name its cause.
        with suppress(UpstreamError, asyncio.IncompleteReadError):
            async with self.client.request(url, {"Accept-Encoding": "identity"}) as response:
                if response.status != 200:
                    return {}
                for file, size in small:
                    body, digests = await response.content.readexactly(size), Digests()
                    digests.update(body)
                    if digests["sha256"] == file.sha256:
                        bodies[file.filename] = body, digests
        return bodies

    async def _call(self, expected: type[T], method: str, *arguments: int) -> T:
        """A fault raises. It is never taken for an empty answer."""
        body = await retry(partial(self._post, call_xml(method, *arguments)))
        return await compute(len(body) / 100, partial(_result, body, expected, method))

    async def _post(self, call: bytes) -> bytes:
        headers = {"Content-Type": "text/xml"}
        async with self.client.request(f"{self._base}pypi", headers, data=call) as response:
            if response.status in (404, 405, 410, 501):
                raise NoChangelog(f"The origin has no changelog at {self._base}pypi")
            if response.status != 200:
                raise status_error(response)
            self.state = OriginState.parse(response.headers.get(ORIGIN_HEADER, ""))
            self.has_cached_layer = CACHED_HEADER in response.headers
            return await read_body(response, MAX_PAGE)


def _name(text: str) -> NormalizedName:
    """Warehouse's journal has a few rows for names that are no longer valid."""
    return normalise(text) if VALID_NAME.fullmatch(text) else NormalizedName("")


def _result(body: bytes, expected: type[T], method: str) -> T:
    try:
        if has_dtd(body):
            raise ValueError("it has a DTD")
        (value,), _ = xmlrpc.client.loads(body)
        return msgspec.convert(value, expected)
    except xmlrpc.client.Fault as fault:
        raise UpstreamError(
            f"The origin answered {method} with the fault {fault.faultCode}"
        ) from None
    except (xmlrpc.client.Error, ExpatError, ValueError, TypeError, LookupError) as error:
        raise UpstreamError(f"The origin's answer to {method} cannot be read") from error

"""Asking an upstream for a page: retries, failover, and refusing stale copies."""

import logging
import time
from collections.abc import Awaitable, Callable, Container
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from yarl import URL

from config.settings import IndexSettings
from config.units import MIB, Size
from protocol.cpu import decode
from protocol.errors import UpstreamError
from protocol.model import Page
from protocol.names import ROOT, Name
from protocol.serials import SERIAL_HEADER, header_serial, is_stale
from protocol.simple_parse import is_page_of, parse_page
from protocol.simple_render import HTML, JSON, LEGACY_HTML
from protocol.tally import Tally, count_latency
from upstream.bodies import read_body
from upstream.client import WHOLE, Client, public_form
from upstream.marks import Marks
from upstream.retrying import ATTEMPTS, Transient, retry, status_error

log = logging.getLogger(__name__)
T = TypeVar("T")

MAX_PAGE = Size(256 * MIB)
DOWN_FOR = 10.0
_ASK = {"Accept": f"{JSON}, {HTML};q=0.2, {LEGACY_HTML};q=0.01"}
_NO_CACHE = {"Cache-Control": "no-cache"}

Parser = Callable[[bytes, str], Awaitable[tuple[T, int | None]]]
"""From a body and its URL to what it holds and the serial inside it."""


async def read_page(project: Name, layer: str, body: bytes, url: str) -> tuple[Page, int | None]:
    """Given its first two arguments, the Parser of a project's page."""
    page = await decode(len(body), partial(parse_page, body, url, project, layer))
    return page, page.serial


class Validators(NamedTuple):
    mirror: str | None = None
    etag: str | None = None
    last_modified: str | None = None

    def conditions(self, mirror: str) -> dict[str, str]:
        if self.mirror == mirror and self.etag:
            return {"If-None-Match": self.etag}
        if self.mirror == mirror and self.last_modified:
            return {"If-Modified-Since": self.last_modified}
        return {}


class _Body(NamedTuple):
    data: bytes
    url: str
    serial: int | None
    validators: Validators


@dataclass(frozen=True)
class Fetched(Generic[T]):
    value: T
    serial: int | None
    validators: Validators


class Verdict(Enum):
    UNCHANGED = auto()
    MISSING = auto()
    STALE = auto()


class Mirrors:
    """The addresses of one index, in the order that they are tried."""

    def __init__(
        self, name: str, settings: IndexSettings, client: Client, marks: Marks, tally: Tally
    ) -> None:
        self.urls = [public_form(url) for url in settings.urls]
        self.source = self.urls[0]
        self.is_private = (
            not settings.public if settings.public is not None else self._is_keyed(client)
        )
        self._name = name
        self._missing = (404, 410, 403) if settings.forbidden_means_missing else (404, 410)
        self._flat_urls = dict(zip(self.urls, settings.urls, strict=True)) if settings.flat else {}
        self._flat_bodies: dict[str, _Body] = {}
        self._client = client
        self._marks = marks
        self._tally = tally

    def _is_keyed(self, client: Client) -> bool:
        """Credentials mark a private index, except that PyPI is public whoever asks."""
        from config.loading import pypi_url

        return client.credentials.exist and URL(self.source).host != URL(pypi_url()).host

    async def are_down(self) -> bool:
        return all([await self._marks.until(f"down {url}") for url in self.urls])

    async def mark_down(self, url: str) -> None:
        now = time.time()
        await self._marks.set(f"down {url}", now + DOWN_FOR, now)

    async def fetch(
        self,
        project: Name,
        parse: Parser[T],
        floor: int | None,
        known: Validators | None,
        *,
        without_serials: Container[str] = (),
        past_caches: bool = False,
    ) -> Fetched[T] | Verdict:
        """`known` describes the page that we hold, if any. Raises when no mirror could be asked.

        A page with no serial is stale below a floor, unless its mirror is in `without_serials`.
        """
        down = {url: bool(await self._marks.until(f"down {url}")) for url in self.urls}
        order = sorted(self.urls, key=down.__getitem__)
        setbacks: list[Verdict | UpstreamError] = []
        for url in order:
            attempts = ATTEMPTS if url == order[-1] else 1
            first = _NO_CACHE if past_caches else known.conditions(url) if known else {}
            get = partial(self._get, url, project, parse, patient=url == order[-1])
            needs_serial = url not in without_serials or Verdict.STALE in setbacks
            try:
                outcome = await self._ask(url, project, get, first, attempts, floor, needs_serial)
            except UpstreamError as error:
                await self._note_failure(url, project, error)
                setbacks.append(error)
                continue
            await self._marks.clear(f"down {url}")
            # A mirror that lacks a page we hold is behind, just as one with a lower serial is.
            if outcome is Verdict.STALE or (outcome is Verdict.MISSING and known):
                setbacks.append(outcome)
            else:
                return outcome
        if Verdict.STALE in setbacks:
            return Verdict.STALE
        for setback in setbacks:
            if isinstance(setback, UpstreamError):
                message = f"Cannot ask the upstream of {self._name}: {setback}"
                raise UpstreamError(message, setback.retry_after) from setback
        return Verdict.MISSING

    async def _note_failure(self, url: str, project: Name, error: UpstreamError) -> None:
        log.warning(
            "The upstream of %s failed for %s: %s", self._name, project or "its list", error
        )
        self._tally["upstream_requests", self._name, "failed"] += 1
        if isinstance(error, Transient):
            await self.mark_down(url)
            now = time.time()
            await self._marks.set(f"busy {url}", now + (error.retry_after or 0), now)

    async def _ask(
        self,
        url: str,
        project: Name,
        get: Callable[[dict[str, str]], Awaitable[Fetched[T] | Verdict]],
        first_headers: dict[str, str],
        attempts: int,
        floor: int | None,
        needs_serial: bool,
    ) -> Fetched[T] | Verdict:
        if busy_until := await self._marks.until(f"busy {url}"):
            raise UpstreamError(f"{URL(url).host} asked us to wait", busy_until - time.time())
        for extra in (first_headers, _NO_CACHE):
            outcome = await retry(partial(get, extra), attempts)
            if isinstance(outcome, Verdict) or not is_stale(outcome.serial, floor):
                return outcome
            if outcome.serial is None and not needs_serial:
                return outcome
        self.note_stale(project, outcome.serial if isinstance(outcome, Fetched) else None, floor)
        return Verdict.STALE

    def note_stale(self, project: Name, serial: int | None, floor: int | None) -> None:
        self._tally["stale_serials", self._name] += 1
        log.warning(
            "Refused a stale page for %s from the upstream of %s: serial %s, and %s was seen",
            *(project or "the project list", self._name, serial, floor),
        )

    async def _get(
        self, mirror: str, project: Name, parse: Parser[T], extra: dict[str, str], patient: bool
    ) -> Fetched[T] | Verdict:
        if self._flat_urls:
            body: _Body | Verdict = await self._read_flat(mirror, extra, patient)
        else:
            url = f"{mirror}{project}/" if project != ROOT else mirror
            body = await self._read(mirror, url, project, extra, patient)
        if isinstance(body, Verdict):
            return body
        value, inner_serial = await parse(body.data, body.url)
        return Fetched(value, inner_serial if body.serial is None else body.serial, body.validators)

    async def _read_flat(self, mirror: str, extra: dict[str, str], patient: bool) -> _Body:
        """Every project is on the one page, so its last copy is kept and revalidated."""
        last = self._flat_bodies.get(mirror)
        if extra != _NO_CACHE:
            extra = last.validators.conditions(mirror) if last else {}
        headers = extra | {"Accept": LEGACY_HTML}
        body = await self._read(mirror, self._flat_urls[mirror], ROOT, headers, patient)
        if isinstance(body, _Body):
            last = self._flat_bodies[mirror] = body._replace(serial=None)
        elif last is None or body is Verdict.MISSING:
            raise UpstreamError(f"{URL(mirror).host} has no page of links at the upstream's URL")
        return last

    async def _read(
        self, mirror: str, url: str, project: Name, extra: dict[str, str], patient: bool
    ) -> _Body | Verdict:
        def follow(target: URL) -> bool:
            # GitLab sends unknown names on to PyPI. A private index must not come to own those.
            elsewhere = not self._client.is_own(target) and is_page_of(target.raw_path, project)
            return not (self.is_private and project != ROOT and elsewhere)

        started = time.monotonic()
        async with self._client.request(
            url, _ASK | extra, follow=follow, patient=patient
        ) as response:
            count_latency(self._tally, self._name, time.monotonic() - started)
            status, headers = response.status, response.headers
            is_unchanged = status == 304 and any(name.startswith("If-") for name in extra)
            is_missing = status in self._missing or (
                status != 304 and status // 100 == 3 and "Location" in headers
            )
            if not (status in WHOLE or is_unchanged or is_missing):
                raise status_error(response)
            self._tally["upstream_requests", self._name, "answered"] += 1
            if status not in WHOLE:
                return Verdict.UNCHANGED if is_unchanged else Verdict.MISSING
            body = await read_body(response, MAX_PAGE)
        serial = header_serial(headers.getall(SERIAL_HEADER, ()))
        etag, modified = (headers.get(name, "") for name in ("ETag", "Last-Modified"))
        kept = (text if text.isascii() and text else None for text in (etag, modified))
        return _Body(body, str(response.url), serial, Validators(mirror, *kept))

"""Fetching a page from an upstream: retries, failover, and refusing stale copies."""

import logging
import time
from collections.abc import Awaitable, Callable, Container
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from yarl import URL

from wheelgate.config.indexes import CachedSettings, RemoteSettings
from wheelgate.config.loading import pypi_url
from wheelgate.core.counters import Counters, count_latency
from wheelgate.core.cpu import decode
from wheelgate.core.errors import UpstreamError
from wheelgate.core.model import Page
from wheelgate.core.names import ROOT, NormalizedName
from wheelgate.core.serials import SERIAL_HEADER, header_serial, is_stale
from wheelgate.core.units import MIB, Size
from wheelgate.formats.simple_parse import is_page_of, parse_page
from wheelgate.formats.simple_render import HTML, JSON, LEGACY_HTML
from wheelgate.upstream.health import Health
from wheelgate.upstream.http.bodies import read_body
from wheelgate.upstream.http.client import WHOLE, Client, without_credentials
from wheelgate.upstream.http.retries import ATTEMPTS, Transient, retry, status_error
from wheelgate.upstream.pages.negative_cache import NegativeCache

log = logging.getLogger(__name__)
T = TypeVar("T")

MAX_PAGE = Size(256 * MIB)
DOWN_FOR = 10.0
_ASK = {"Accept": f"{JSON}, {HTML};q=0.2, {LEGACY_HTML};q=0.01"}
_NO_CACHE = {"Cache-Control": "no-cache"}

Parser = Callable[[bytes, str], Awaitable[tuple[T, int | None]]]
"""From a body and its URL to what it holds and the serial inside it."""


async def read_page(
    project: NormalizedName, layer: str, body: bytes, url: str
) -> tuple[Page, int | None]:
    """Given its first two arguments, the Parser of a project's page."""
    page = await decode(len(body), partial(parse_page, body, url, project, layer))
    return page, page.serial


class Validators(NamedTuple):
    """A page's ETag and Last-Modified, and the mirror that sent them."""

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
    """A page that was fetched and parsed."""

    value: T
    serial: int | None
    validators: Validators


class FetchOutcome(Enum):
    """Why a fetch gave no page."""

    UNCHANGED = auto()
    MISSING = auto()
    STALE = auto()


def _is_outage(error: UpstreamError) -> bool:
    return isinstance(error, Transient) or bool(error.retry_after)


class UpstreamPageClient:
    """Fetches one index's pages, trying each of its URLs (its mirrors) in order."""

    def __init__(
        self,
        name: str,
        settings: RemoteSettings,
        client: Client,
        negative_cache: NegativeCache,
        counters: Counters,
    ) -> None:
        self.urls = [without_credentials(url) for url in settings.urls]
        self.source = self.urls[0]
        cached = settings if isinstance(settings, CachedSettings) else None
        public = cached and cached.public
        self.is_private = self._has_private_credentials(client) if public is None else not public
        self.health = Health(name, self.source)
        self._name = name
        self._missing = (404, 410, 403) if settings.forbidden_means_missing else (404, 410)
        self._flat_urls = (
            dict(zip(self.urls, settings.urls, strict=True)) if cached and cached.flat else {}
        )
        self._flat_bodies: dict[str, _Body] = {}
        self._client = client
        self._negative_cache = negative_cache
        self._counters = counters

    def _has_private_credentials(self, client: Client) -> bool:
        """Credentials mark a private index, except that PyPI is public whoever asks."""
        return client.credentials.exist and URL(self.source).host != URL(pypi_url()).host

    async def are_down(self) -> bool:
        return all([await self._negative_cache.until(f"down {url}") for url in self.urls])

    async def mark_down(self, url: str) -> None:
        """For a mirror that keeps a client waiting, though its request has yet to fail."""
        await self._avoid(url)
        if await self.are_down():
            self.health.failed("pages", f"{URL(url).host} is slow to answer", is_outage=True)

    async def _avoid(self, url: str) -> None:
        now = time.time()
        await self._negative_cache.set(f"down {url}", now + DOWN_FOR, now)

    async def fetch(
        self,
        project: NormalizedName,
        parse: Parser[T],
        floor: int | None,
        known: Validators | None,
        *,
        without_serials: Container[str] = (),
        past_caches: bool = False,
    ) -> Fetched[T] | FetchOutcome:
        """`known` describes the cached page, if any. Raises when no mirror could be asked.

        A page with no serial is stale below a floor, unless its mirror is in `without_serials`.
        """
        down = {url: bool(await self._negative_cache.until(f"down {url}")) for url in self.urls}
        order = sorted(self.urls, key=down.__getitem__)
        failures: list[FetchOutcome | UpstreamError] = []
        for url in order:
            attempts = ATTEMPTS if url == order[-1] else 1
            first = _NO_CACHE if past_caches else known.conditions(url) if known else {}
            get = partial(self._get, url, project, parse, is_last_resort=url == order[-1])
            needs_serial = url not in without_serials or FetchOutcome.STALE in failures
            try:
                outcome = await self._ask(url, project, get, first, attempts, floor, needs_serial)
            except UpstreamError as error:
                await self._note_failure(url, project, error)
                failures.append(error)
                continue
            self.health.succeeded("pages")
            await self._negative_cache.clear(f"down {url}")
            # A mirror that lacks a cached page is behind, just as one with a lower serial is.
            if outcome is FetchOutcome.STALE or (outcome is FetchOutcome.MISSING and known):
                failures.append(outcome)
            else:
                return outcome
        errors = [failure for failure in failures if isinstance(failure, UpstreamError)]
        if len(errors) == len(order):
            self.health.failed("pages", str(errors[0]), all(map(_is_outage, errors)))
        if FetchOutcome.STALE in failures:
            return FetchOutcome.STALE
        if errors:
            message = f"Cannot ask the upstream of {self._name}: {errors[0]}"
            raise UpstreamError(message, errors[0].retry_after) from errors[0]
        return FetchOutcome.MISSING

    async def _note_failure(self, url: str, project: NormalizedName, error: UpstreamError) -> None:
        log.warning(
            "The upstream of %s failed for %s: %s", self._name, project or "its list", error
        )
        self._counters["upstream_requests", self._name, "failed"] += 1
        if isinstance(error, Transient):
            await self._avoid(url)
            now = time.time()
            await self._negative_cache.set(f"busy {url}", now + (error.retry_after or 0), now)

    async def _ask(
        self,
        url: str,
        project: NormalizedName,
        get: Callable[[dict[str, str]], Awaitable[Fetched[T] | FetchOutcome]],
        first_headers: dict[str, str],
        attempts: int,
        floor: int | None,
        needs_serial: bool,
    ) -> Fetched[T] | FetchOutcome:
        if busy_until := await self._negative_cache.until(f"busy {url}"):
            raise UpstreamError(f"{URL(url).host} asked us to wait", busy_until - time.time())
        for extra in (first_headers, _NO_CACHE):
            outcome = await retry(partial(get, extra), attempts)
            if isinstance(outcome, FetchOutcome) or not is_stale(outcome.serial, floor):
                return outcome
            if outcome.serial is None and not needs_serial:
                return outcome
        self.note_stale(project, outcome.serial if isinstance(outcome, Fetched) else None, floor)
        return FetchOutcome.STALE

    def note_stale(self, project: NormalizedName, serial: int | None, floor: int | None) -> None:
        self._counters["stale_serials", self._name] += 1
        log.warning(
            "Refused a stale page for %s from the upstream of %s: serial %s, and %s was seen",
            *(project or "the project list", self._name, serial, floor),
        )

    async def _get(
        self,
        mirror: str,
        project: NormalizedName,
        parse: Parser[T],
        extra: dict[str, str],
        is_last_resort: bool,
    ) -> Fetched[T] | FetchOutcome:
        if self._flat_urls:
            body: _Body | FetchOutcome = await self._read_flat(mirror, extra, is_last_resort)
        else:
            url = f"{mirror}{project}/" if project != ROOT else mirror
            body = await self._read(mirror, url, project, extra, is_last_resort)
        outcome: Fetched[T] | FetchOutcome
        if isinstance(body, FetchOutcome):
            outcome = body
        else:
            value, inner_serial = await parse(body.data, body.url)
            serial = inner_serial if body.serial is None else body.serial
            outcome = Fetched(value, serial, body.validators)
        self._counters["upstream_requests", self._name, "answered"] += 1
        return outcome

    async def _read_flat(self, mirror: str, extra: dict[str, str], is_last_resort: bool) -> _Body:
        """Every project is on the one page, so its last copy is kept and revalidated."""
        last = self._flat_bodies.get(mirror)
        if extra != _NO_CACHE:
            extra = last.validators.conditions(mirror) if last else {}
        headers = extra | {"Accept": LEGACY_HTML}
        body = await self._read(mirror, self._flat_urls[mirror], ROOT, headers, is_last_resort)
        if isinstance(body, _Body):
            last = self._flat_bodies[mirror] = body._replace(serial=None)
        elif last is None or body is FetchOutcome.MISSING:
            raise UpstreamError(f"{URL(mirror).host} has no page of links at the upstream's URL")
        return last

    async def _read(
        self,
        mirror: str,
        url: str,
        project: NormalizedName,
        extra: dict[str, str],
        is_last_resort: bool,
    ) -> _Body | FetchOutcome:
        def follow(target: URL) -> bool:
            # GitLab sends unknown names on to PyPI. A private index must not come to own those.
            elsewhere = not self._client.is_own(target) and is_page_of(target.raw_path, project)
            return not (self.is_private and project != ROOT and elsewhere)

        started = time.monotonic()
        async with self._client.request(
            url, _ASK | extra, follow=follow, is_last_resort=is_last_resort
        ) as response:
            count_latency(self._counters, self._name, time.monotonic() - started)
            status, headers = response.status, response.headers
            is_unchanged = status == 304 and any(name.startswith("If-") for name in extra)
            is_missing = status in self._missing or (
                status != 304 and status // 100 == 3 and "Location" in headers
            )
            if not (status in WHOLE or is_unchanged or is_missing):
                raise status_error(response)
            if status not in WHOLE:
                return FetchOutcome.UNCHANGED if is_unchanged else FetchOutcome.MISSING
            body = await read_body(response, MAX_PAGE)
        serial = header_serial(headers.getall(SERIAL_HEADER, ()))
        etag, modified = (headers.get(name, "") for name in ("ETag", "Last-Modified"))
        kept = (text if text.isascii() and text else None for text in (etag, modified))
        return _Body(body, str(response.url), serial, Validators(mirror, *kept))

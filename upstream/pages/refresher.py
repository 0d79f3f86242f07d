"""Bringing one stored page up to date with its upstream."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from functools import partial

from msgspec.structs import replace
from sqlalchemy import Connection

from wheelgate.config.indexes import CachedSettings
from wheelgate.core.actors import Actor
from wheelgate.core.counters import Counters
from wheelgate.core.cpu import BYTES_PER_FILE, compute, decode
from wheelgate.core.errors import UpstreamError
from wheelgate.core.model import QUARANTINED, File, Page
from wheelgate.core.names import ROOT, NormalizedName
from wheelgate.formats.packed_pages import digest_of, pack, pack_list, unpack
from wheelgate.formats.simple_parse import parse_flat_page, parse_project_list
from wheelgate.store.db.database import Database
from wheelgate.store.tables import events, pages
from wheelgate.store.tables.pages import PageInfo
from wheelgate.upstream.pages.client import (
    Fetched,
    FetchOutcome,
    UpstreamPageClient,
    Validators,
    read_page,
)
from wheelgate.upstream.pages.history import PageUpdate, carry_over, only_additions
from wheelgate.upstream.pages.result import RefreshResult, RefreshStatus
from wheelgate.upstream.pages.stored import StoredPage, StoredPages

log = logging.getLogger(__name__)


def _parse_list(body: bytes) -> tuple[bytes, int | None]:
    own_serials: list[int | None] = [None]

    def named() -> Iterator[tuple[NormalizedName, int | None]]:
        for name, serial in parse_project_list(body):
            if name is None:
                own_serials.append(serial)
            else:
                yield name, serial

    return pack_list(named()), own_serials[-1]


class Refresher:
    """Fetches a page, merges it with the stored copy and saves the result."""

    def __init__(
        self,
        name: str,
        settings: CachedSettings,
        db: Database,
        page_client: UpstreamPageClient,
        counters: Counters,
    ) -> None:
        self.stored = StoredPages(name, page_client.source, db)
        self._name = name
        self._grace = settings.not_found_grace
        self._is_flat = settings.flat
        self._flat_page: tuple[bytes, str, dict[NormalizedName, list[File]]] | None = None
        self._db = db
        self._page_client = page_client
        self._source = page_client.source
        self._counters = counters
        self._amending = asyncio.Lock()

    async def refresh(
        self, project: NormalizedName, unless_since: float, whole: bool = False
    ) -> RefreshResult:
        """Bring the stored page up to date.

        No call is made if another process has checked the page since `unless_since`.

        With `whole`, the page is fetched and stored even if it seems unchanged.
        """
        info, floor = await self.stored.info_and_floor(project)
        if info and info.checked_at > unless_since:
            return RefreshResult.confirmed(info)
        rewrite = whole or self.stored.is_unsaved(project)
        known = info and Validators(info.mirror, info.etag, info.last_modified)
        outcome = await self._page_client.fetch(
            project,
            partial(self._parse, project),
            floor,
            Validators() if known and rewrite else known,
            without_serials=await self._without_serials(project),
            past_caches=whole,
        )
        if isinstance(outcome, Fetched):
            if not await self._is_no_project(outcome.value, info):
                return await self._accept(project, outcome, info, floor, rewrite)
            outcome = FetchOutcome.MISSING
        if info is None and outcome is FetchOutcome.MISSING:
            return RefreshResult(RefreshStatus.MISSING)
        if info is None or outcome is FetchOutcome.STALE:
            return RefreshResult(RefreshStatus.STALE)
        now = time.time()
        if outcome is FetchOutcome.UNCHANGED:
            return await self._confirm(info._replace(checked_at=now, missing_since=None))
        # A 404 has no serial to show that it is current, so one alone is not believed.
        is_past_grace = info.missing_since and now - info.missing_since >= self._grace
        if is_past_grace and (rewrite or not info.gone):
            return await self._mark_gone(info)
        return await self._confirm(
            info._replace(checked_at=now, missing_since=info.missing_since or now)
        )

    async def amend(
        self, project: NormalizedName, file: File, change: Callable[[File], File]
    ) -> RefreshResult:
        """Change what the stored page says of one file."""

        def amended(packed: bytes) -> PageUpdate:
            page = unpack(packed)
            files = [change(each) if each.is_same(file) else each for each in page.files]
            return PageUpdate(replace(page, files=files), [], [])

        async with self._amending:
            if (old := await self.stored.load(project)) is None:
                return RefreshResult(RefreshStatus.MISSING)
            weight = len(old.packed) / BYTES_PER_FILE
            stored_page, compressed, _ = await compute(
                weight, lambda: _prepare(old.info, amended(old.packed))
            )
            is_unsaved = self.stored.is_unsaved(project)

            def write(connection: Connection) -> bool:
                stored = pages.info(connection, self._name, project, self._source)
                is_current = is_unsaved or (stored is not None and stored.digest == old.info.digest)
                return is_current and pages.save(connection, stored_page.info, compressed)

            if await self.stored.save(stored_page, write):
                return RefreshResult.updated(stored_page)
            return RefreshResult(RefreshStatus.STALE)

    async def _confirm(self, info: PageInfo) -> RefreshResult:
        return RefreshResult.confirmed(await self.stored.confirm(info))

    async def _without_serials(self, project: NormalizedName) -> list[str]:
        """The mirrors that have no serials to give. A floor is taken to be the first one's."""
        urls = self._page_client.urls
        if len(urls) == 1:
            return []
        sends = await self._db.read(pages.sends_serials, urls, project)
        return [url for url in urls if not sends.get(url, url == self._source)]

    async def _is_no_project(self, value: Page | bytes, info: PageInfo | None) -> bool:
        """Nexus answers any name with an empty page. One that has had files stays owned."""
        if isinstance(value, bytes) or value.files or value.status == QUARANTINED:
            return False
        return info is None or await self.stored.load(info.project) is None

    async def _parse(
        self, project: NormalizedName, body: bytes, url: str
    ) -> tuple[Page | bytes, int | None]:
        if self._is_flat:
            return await self._parse_flat(project, body, url), None
        if project == ROOT:
            return await compute(len(body) / 100, partial(_parse_list, body))
        return await read_page(project, self._name, body, url)

    async def _parse_flat(self, project: NormalizedName, body: bytes, url: str) -> Page | bytes:
        if self._flat_page is None or self._flat_page[:2] != (body, url):
            parsed = await decode(len(body), partial(parse_flat_page, body, url, self._name))
            self._flat_page = body, url, parsed
        projects = self._flat_page[2]
        if project == ROOT:
            return pack_list((name, None) for name in sorted(projects))
        return Page(project, projects.get(project, []))

    async def _accept(
        self,
        project: NormalizedName,
        fetched: Fetched[Page | bytes],
        old: PageInfo | None,
        floor: int | None,
        rewrite: bool,
    ) -> RefreshResult:
        serial = floor if fetched.serial is None else fetched.serial
        info = PageInfo(
            self._name, project, self._source, "", serial, time.time(), *fetched.validators
        )
        value = fetched.value
        if isinstance(value, Page):
            value = replace(value, serial=serial)
        return await self._store(info, value, old, rewrite, fetched.serial is not None)

    async def _mark_gone(self, info: PageInfo) -> RefreshResult:
        gone = PageInfo(*info[:5], time.time(), missing_since=info.missing_since, gone=True)
        nothing = b"" if info.project == ROOT else Page(info.project, [], serial=info.serial)
        return await self._store(gone, nothing, info, True, True)

    async def _store(
        self,
        info: PageInfo,
        value: Page | bytes,
        old: PageInfo | None,
        rewrite: bool,
        has_serial: bool,
    ) -> RefreshResult:
        project, before = info.project, None
        if old and isinstance(value, Page):
            before = await self.stored.load(project)
            rewrite |= before is None
        may_be_behind = info.serial is not None and not has_serial and info.mirror != self._source

        def prepare() -> tuple[StoredPage, bytes, PageUpdate | None]:
            if isinstance(value, bytes):
                return _prepare(info, value)
            merge = only_additions if may_be_behind else carry_over
            earlier = unpack(before.packed) if before else None
            return _prepare(info, merge(earlier, value, int(info.checked_at)))

        weight = len(value.files) if isinstance(value, Page) else len(value) / BYTES_PER_FILE
        weight += len(before.packed) / BYTES_PER_FILE if before else 0
        stored_page, compressed, after = await compute(weight, prepare)
        new = stored_page.info
        is_same = old and (old.digest, old.serial, old.gone) == (new.digest, new.serial, new.gone)
        if is_same and not rewrite:
            return await self._confirm(new)
        was_unsaved = self.stored.is_unsaved(project)

        def write(connection: Connection) -> bool:
            if new.gone:
                stored = pages.info(connection, self._name, project, self._source)
                if not was_unsaved and (stored is None or stored.missing_since is None):
                    return False  # Another process has just found it.
                pages.replace(connection, new, compressed)
            elif not pages.save(connection, new, compressed):
                return False
            if new.mirror and len(self._page_client.urls) > 1:
                pages.note_serials(connection, new.mirror, project, has_serial)
            if after:
                changed = after.in_full() if was_unsaved else after
                pages.note_removals(connection, self._name, project, *changed[1:])
            if after and after.removed:
                events.record(
                    connection,
                    "upstream_removal",
                    Actor("upstream"),
                    index=self._name,
                    project=project,
                    files=after.removed,
                )
            return True

        if not await self.stored.save(stored_page, write):
            self._page_client.note_stale(project, new.serial, None)
            return RefreshResult(RefreshStatus.STALE)
        if after and after.removed:
            self._counters["upstream_removals", self._name] += len(after.removed)
            log.warning("The upstream of %s removed %s", self._name, ", ".join(after.removed[:20]))
        return RefreshResult.updated(stored_page)


def _prepare(
    info: PageInfo, value: PageUpdate | bytes
) -> tuple[StoredPage, bytes, PageUpdate | None]:
    packed, after = (value, None) if isinstance(value, bytes) else (pack(value.page), value)
    stored_page = StoredPage(info._replace(digest=digest_of(packed)), packed, after and after.page)
    return stored_page, pages.compress(packed), after


def stale_error(index: str, project: NormalizedName) -> UpstreamError:
    return UpstreamError(
        f"The upstream of {index} has only a stale page for {project or 'its project list'}: its "
        "serial is below one that was seen. If the upstream was replaced, run "
        f"wheelgate refresh {index} {project or '/'} --reset-serial"
    )

"""Bringing one stored page up to date with its upstream."""

import hashlib
import logging
import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace
from sqlalchemy import Connection

from config.settings import IndexSettings
from protocol.cpu import BYTES_PER_FILE, compute
from protocol.errors import DiskFull, UpstreamError
from protocol.model import Page
from protocol.names import ROOT, Name
from protocol.packed import pack, pack_list, unpack
from protocol.simple_parse import parse_project_list
from protocol.tally import Tally
from store import pages
from store.database import Database
from store.pages import Head
from upstream.history import Succession, succeed
from upstream.mirrors import Fetched, Mirrors, Validators, Verdict, read_page

log = logging.getLogger(__name__)


class Version(NamedTuple):
    """A page in each of its forms, so that a new one is not decoded again to be served."""

    head: Head
    packed: bytes
    page: Page | None = None


def digest_of(packed: bytes) -> str:
    return hashlib.sha256(packed).hexdigest()[:32]


def _parse_list(body: bytes) -> tuple[bytes, int | None]:
    own_serials: list[int | None] = [None]

    def named() -> Iterator[tuple[Name, int | None]]:
        for name, serial in parse_project_list(body):
            if name is None:
                own_serials.append(serial)
            else:
                yield name, serial

    return pack_list(named()), own_serials[-1]


class Refresher:
    def __init__(
        self, name: str, settings: IndexSettings, db: Database, mirrors: Mirrors, tally: Tally
    ) -> None:
        self._name = name
        self._grace = settings.not_found_grace
        self._db = db
        self._mirrors = mirrors
        self._source = mirrors.source
        self._tally = tally

    async def refresh(self, project: Name, unless_since: float) -> Version | Head | Verdict:
        """A new version, the old head confirmed, or why there is neither.

        No call is made if another process has checked the page since `unless_since`.
        """
        head, floor = await self._db.read(self._read, project)
        if head and head.checked_at > unless_since:
            return head
        known = head and Validators(head.mirror, head.etag, head.last_modified)
        outcome = await self._mirrors.fetch(project, partial(self._parse, project), floor, known)
        if isinstance(outcome, Fetched):
            return await self._accept(project, outcome, head)
        if head is None or outcome is Verdict.STALE:
            return outcome
        now = time.time()
        if outcome is Verdict.UNCHANGED:
            return await self._confirm(head._replace(checked_at=now, missing_since=None))
        # A 404 has no serial to show that it is current, so one alone is not believed.
        if head.missing_since and now - head.missing_since >= self._grace and not head.gone:
            return await self._bury(head)
        return await self._confirm(
            head._replace(checked_at=now, missing_since=head.missing_since or now)
        )

    def _read(self, connection: Connection, project: Name) -> tuple[Head | None, int | None]:
        head = pages.head(connection, self._name, project, self._source)
        return head, pages.floor(connection, self._source, project)

    async def _parse(self, project: Name, body: bytes, url: str) -> tuple[Page | bytes, int | None]:
        if project == ROOT:
            return await compute(len(body) / 100, partial(_parse_list, body))
        return await read_page(project, self._name, body, url)

    async def _confirm(self, head: Head) -> Head:
        await self._db.write_cache(pages.confirm, head)
        return head

    async def _accept(
        self, project: Name, fetched: Fetched[Page | bytes], old: Head | None
    ) -> Version | Head | Verdict:
        head = Head(
            self._name, project, self._source, "", fetched.serial, time.time(), *fetched.validators
        )
        value = fetched.value
        if isinstance(value, Page):
            value = replace(value, serial=fetched.serial)
        return await self._store(head, value, old)

    async def _bury(self, head: Head) -> Version | Head | Verdict:
        buried = Head(*head[:5], time.time(), missing_since=head.missing_since, gone=True)
        nothing = b"" if head.project == ROOT else Page(head.project, [], serial=head.serial)
        return await self._store(buried, nothing, head)

    async def _store(
        self, head: Head, value: Page | bytes, old: Head | None
    ) -> Version | Head | Verdict:
        before = None
        if old and isinstance(value, Page):
            before = await self._db.read(pages.load, self._name, head.project, self._source)

        def prepare() -> tuple[Version, bytes, Succession | None]:
            if isinstance(value, bytes):
                packed, after = value, None
            else:
                after = succeed(before and unpack(before[1]), value, int(head.checked_at))
                packed = pack(after.page)
            version = Version(head._replace(digest=digest_of(packed)), packed, after and after.page)
            return version, pages.compress(packed), after

        weight = len(value.files) if isinstance(value, Page) else len(value) / BYTES_PER_FILE
        weight += len(before[1]) / BYTES_PER_FILE if before else 0
        version, compressed, after = await compute(weight, prepare)
        new = version.head
        if old and (old.digest, old.serial, old.gone) == (new.digest, new.serial, new.gone):
            return await self._confirm(new)
        try:
            saved = await self._db.write_cache(self._save, new, compressed, after)
        except DiskFull:
            return version  # Served from memory, like a download that passes through.
        if not saved:
            self._mirrors.note_stale(new.project, new.serial, None)
            return Verdict.STALE
        if after and after.removed:
            self._tally["upstream_removals", self._name] += len(after.removed)
            log.warning("The upstream of %s removed %s", self._name, ", ".join(after.removed[:20]))
        return version

    def _save(
        self, connection: Connection, head: Head, compressed: bytes, after: Succession | None
    ) -> bool:
        if head.gone:
            stored = pages.head(connection, self._name, head.project, self._source)
            if stored is None or stored.missing_since is None:
                return False  # Another process has just found it.
            pages.replace(connection, head, compressed)
        elif not pages.save(connection, head, compressed):
            return False
        if after:
            pages.note_removals(connection, self._name, head.project, after.removed, after.returned)
        return True


def stale_error(index: str, project: Name) -> UpstreamError:
    return UpstreamError(
        f"The upstream of {index} has only a stale page for {project or 'its project list'}: its "
        "serial is below one that was seen. If the upstream was replaced, run "
        f"wheelgate refresh {index} {project or '/'} --reset-serial"
    )

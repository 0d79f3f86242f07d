"""Keeping one process on the settings in force: the newest revision, and the files they name."""

import asyncio
import logging
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from wheelgate.config.named_files import files_named
from wheelgate.config.settings import Settings
from wheelgate.config.text import read_text
from wheelgate.config.webhooks import check_webhooks
from wheelgate.core.errors import StorageError, Unavailable, WheelgateError
from wheelgate.core.invalidation import CacheDependency
from wheelgate.gateway.server import file_watch
from wheelgate.gateway.server.file_watch import FileWatch
from wheelgate.services.settings.in_force import with_revision
from wheelgate.services.store_guards import STILL_IN_USE_EVERY, note_file_in_use
from wheelgate.store.db.database import Database
from wheelgate.store.tables import revisions
from wheelgate.store.tables.revisions import SETTINGS, Revision

log = logging.getLogger(__name__)

REQUESTS_WAIT = 5.0
RETRY_EVERY = 2.0


class _Alarm(CacheDependency):
    __slots__ = ("_ring",)

    def __init__(self, ring: Callable[[], None]) -> None:
        super().__init__()
        self._ring = ring

    def invalidate(self) -> None:
        super().invalidate()
        self._ring()


def _with_webhook_urls(own: Settings) -> Settings:
    """Those that are in files, read again."""
    webhooks = {
        name: replace(each, url=read_text(each.url_file).strip()) if each.url_file else each
        for name, each in own.webhook.items()
    }
    check_webhooks(webhooks)
    return replace(own, webhook=webhooks)


class Reloader:
    """Decides when the process takes new settings, one change at a time."""

    def __init__(
        self,
        db: Database,
        settings: Settings,
        use: Callable[[Settings], Awaitable[None]],
        on_hold: Callable[[bool], None],
    ) -> None:
        """`use` raises, and changes nothing, for settings that cannot be used.

        `on_hold` is told when requests must stop being answered without `wait`, and when they
        may be again.
        """
        self.is_holding = False
        self.problem: str | None = None
        """Why this process is not ready, if it is behind the newest revision."""
        self._db = db
        self._use = use
        self._on_hold = on_hold
        self._own = settings.own or settings
        self._good = self._in_use = settings
        self._newest: Revision | None = None
        self._files = FileWatch(files_named(settings))
        self._lock = asyncio.Lock()
        self._woken = asyncio.Event()
        self._released = asyncio.Event()
        self._alarm = CacheDependency(0)
        self._due_at = 0.0
        self._id = os.urandom(8).hex()
        self._logged = ""

    async def start(self) -> None:
        await self._check()
        self._task = asyncio.create_task(self._run())

    async def stop(self) -> None:
        async with self._lock:
            self._task.cancel()
        await asyncio.gather(self._task, return_exceptions=True)
        if self._newest and self._own.indexes_file:
            with suppress(StorageError):
                await self._db.write_nondurable(note_file_in_use, self._id, None)

    async def wait(self) -> None:
        """Until a revision that has been committed is in force."""
        try:
            async with asyncio.timeout(REQUESTS_WAIT):
                while self.is_holding:
                    await self._released.wait()
        except TimeoutError:
            raise Unavailable(self.problem or "This node is taking new settings", 1) from None

    async def reload(self, own: Settings) -> None:
        """Take new settings of the node's own. If they cannot be used, this raises."""
        async with self._lock:
            newest = await self._db.read(revisions.newest) if not own.indexes_file else None
            await self._take(await with_revision(own, newest))
            self._own = own
            if self._alarm.expires:
                self._hold(False)

    def _ring(self) -> None:
        if not self._own.indexes_file:
            self._hold(True)
        self._woken.set()

    def _hold(self, is_holding: bool) -> None:
        self.is_holding = is_holding
        self._released.clear() if is_holding else self._released.set()
        self._on_hold(is_holding)

    async def _run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(file_watch.INTERVAL):
                    await self._woken.wait()
            self._woken.clear()
            try:
                async with self._lock:
                    await self._check()
            except StorageError as error:
                self._complain(f"The settings cannot be read: {error}")
            except Exception:
                log.exception("Reloading failed")

    async def _check(self) -> None:
        if not self._alarm.expires:
            self._alarm = self._db.watch(SETTINGS, new=partial(_Alarm, self._ring))
            try:
                self._newest = await self._db.read(revisions.newest)
            except StorageError:
                self._alarm = CacheDependency(0)
                raise
            await self._follow(files_changed=False)
        elif self._files.has_settled():
            await self._follow(files_changed=True)
        elif time.monotonic() >= self._due_at and (self.problem or self.is_holding):
            await self._follow(files_changed=False)
        if self._newest and (file := self._own.indexes_file) and time.monotonic() >= self._due_at:
            self._due_at = time.monotonic() + STILL_IN_USE_EVERY
            self._complain(f"This node ignores the applied settings, as {file} names indexes")
            with suppress(StorageError):
                await self._db.write_nondurable(note_file_in_use, self._id, str(file))

    async def _follow(self, files_changed: bool) -> None:
        newest = None if self._own.indexes_file else self._newest
        is_safe = True
        try:
            if files_changed:
                self._own = await asyncio.to_thread(_with_webhook_urls, self._own)
            new = await with_revision(self._own, newest)
            if files_changed or self.problem or new != self._in_use:
                await self._take(new)
                log.info(
                    "Reloaded, as a certificate or secret changed"
                    if files_changed
                    else f"Revision {new.revision} of the settings is in force"
                )
        except Exception as error:
            self._complain(f"Kept the old settings: {error}", not isinstance(error, WheelgateError))
            if newest and newest.id != self._good.revision:
                self._due_at = time.monotonic() + RETRY_EVERY
                self.problem = (
                    f"This node cannot use revision {newest.id} of the settings; its log says why"
                )
                is_safe = await self._fall_back(newest)
        self._hold(not (is_safe and self._alarm.expires) and not self._own.indexes_file)

    async def _take(self, new: Settings) -> None:
        files = FileWatch(files_named(new))
        await self._use(new)
        self._good = self._in_use = new
        self._files, self.problem, self._logged = files, None, ""

    async def _fall_back(self, unusable: Revision) -> bool:
        from wheelgate.services.settings.fallback import restricted  # Seldom needed.

        try:
            if (settings := await restricted(self._good, unusable, self._db)) != self._in_use:
                await self._use(settings)
                self._in_use = settings
        except WheelgateError:
            return False
        return True

    def _complain(self, message: str, with_traceback: bool = False) -> None:
        if message != self._logged:
            self._logged = message
            log.error("%s", message, exc_info=with_traceback)

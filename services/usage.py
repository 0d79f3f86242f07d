"""Download counts, download records and metric counters, kept in memory and written in batches."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress

from sqlalchemy import Connection

from wheelgate.auth.principals import Principal
from wheelgate.core.counters import Counters, Series
from wheelgate.core.errors import StorageError
from wheelgate.core.model import METADATA
from wheelgate.core.times import iso
from wheelgate.services.history.pending import PendingRecords, records_of
from wheelgate.store.db.database import Database
from wheelgate.store.tables import cached_files, download_records, downloads, hourly_counters
from wheelgate.store.tables.downloads import OTHER_AGENTS, Download

MAX_PENDING = 20_000


class Usage:
    """The counts that have not been written to the database yet."""

    def __init__(self, db: Database, counters: Counters) -> None:
        self.keeps_records = False
        self.records = PendingRecords()
        self._db = db
        self._counters = counters
        self._written: dict[Series, float] = {}
        self._flushing = asyncio.Lock()
        self._counts: defaultdict[tuple[Download, str], int] = defaultdict(int)

    def count(self, download: Download, user_agent: str) -> None:
        # pip's continues with a description of the machine, which would make each one distinct.
        agent = (
            user_agent.partition(" {")[0][:200] if len(self._counts) < MAX_PENDING else OTHER_AGENTS
        )
        self._counts[download, agent] += 1

    def note_taker(
        self, download: Download, index: str, principal: Principal, address: str
    ) -> None:
        """Who was sent a file, and through which index."""
        if self.keeps_records and not download[2].endswith(METADATA):
            self.records.note(download, index, principal.name, principal.via, address)

    async def flush_if_possible(self) -> None:
        """For a reader, who is better served a little behind than not at all."""
        with suppress(StorageError):
            await self.flush()

    async def flush(self) -> None:
        async with self._flushing:
            await self._flush()

    async def _flush(self) -> None:
        counts, self._counts = self._counts, defaultdict(int)
        batch = self.records.take()
        now, totals = time.time(), dict(self._counters)
        increments = {key: n - self._written.get(key, 0) for key, n in totals.items()}
        increments = {key: n for key, n in increments.items() if n}

        def write(connection: Connection) -> None:
            cached_files.touch(connection, {download for download, _ in counts}, now)
            files = {key: n for key, n in counts.items() if not key[0][2].endswith(METADATA)}
            downloads.add(connection, iso(now)[:10], files)
            download_records.add(connection, records_of(batch))
            hourly_counters.add(connection, now, increments)

        if counts or increments or batch:
            try:
                await self._db.write_nondurable(write)
            except StorageError:
                for (download, _), count in counts.items():
                    self._counts[download, OTHER_AGENTS] += count
                self.records.put_back(batch)
                raise
            self.records.note_written(batch)
            self._written = totals

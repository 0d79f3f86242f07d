"""Download counts and the tally, kept in memory and written in batches."""

import asyncio
import time
from collections import defaultdict

from sqlalchemy import Connection

from protocol.errors import StorageError
from protocol.model import METADATA
from protocol.tally import Series, Tally
from protocol.times import iso
from store import cached_files, counters, downloads
from store.database import Database
from store.downloads import OTHER_AGENTS, Download

MAX_PENDING = 20_000


class Usage:
    def __init__(self, db: Database, tally: Tally) -> None:
        self._db = db
        self._tally = tally
        self._written: dict[Series, float] = {}
        self._flushing = asyncio.Lock()
        self._counts: defaultdict[tuple[Download, str], int] = defaultdict(int)

    def count(self, download: Download, user_agent: str) -> None:
        # pip's continues with a description of the machine, which would make each one distinct.
        agent = (
            user_agent.partition(" {")[0][:200] if len(self._counts) < MAX_PENDING else OTHER_AGENTS
        )
        self._counts[download, agent] += 1

    async def flush(self) -> None:
        async with self._flushing:
            await self._flush()

    async def _flush(self) -> None:
        counts, self._counts = self._counts, defaultdict(int)
        now, totals = time.time(), dict(self._tally)
        risen = {key: n - self._written.get(key, 0) for key, n in totals.items()}
        risen = {key: n for key, n in risen.items() if n}

        def write(connection: Connection) -> None:
            cached_files.touch(connection, {download for download, _ in counts}, now)
            files = {key: n for key, n in counts.items() if not key[0][2].endswith(METADATA)}
            downloads.add(connection, iso(now)[:10], files)
            counters.add(connection, now, risen)

        if counts or risen:
            try:
                await self._db.write_cache(write)
            except StorageError:
                for (download, _), count in counts.items():
                    self._counts[download, OTHER_AGENTS] += count
                raise
            self._written = totals

"""Counting downloads in memory, to be written in batches."""

import time
from collections import defaultdict

from store import cached_files
from store.database import Database

Download = tuple[str, str, str]
"""A layer, a project and a filename."""

MAX_PENDING = 20_000
OTHER_AGENTS = "other"


class Usage:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._counts: defaultdict[tuple[Download, str], int] = defaultdict(int)

    def count(self, download: Download, user_agent: str) -> None:
        # pip's continues with a description of the machine, which would make each one distinct.
        agent = (
            user_agent.partition(" {")[0][:200] if len(self._counts) < MAX_PENDING else OTHER_AGENTS
        )
        self._counts[download, agent] += 1

    async def flush(self) -> None:
        counts, self._counts = self._counts, defaultdict(int)
        if counts:
            await self._db.write_cache(cached_files.touch, {key[0] for key in counts}, time.time())

"""An upstream's health: noted in memory, and shared through the database."""

import time
from contextlib import suppress
from typing import Literal, NamedTuple

from wheelgate.core.errors import StorageError
from wheelgate.core.names import printable
from wheelgate.store.db.database import Database
from wheelgate.store.tables import upstream_health
from wheelgate.store.tables.upstream_health import Outcomes, combined

Kind = Literal["pages", "files"]


class Fault(NamedTuple):
    """What is wrong with an upstream, and since when."""

    state: Literal["down", "failing"]
    kind: str
    since: float
    reason: str


class Health:
    """The outcomes of one index's requests. A fault stands until its kind of request succeeds."""

    def __init__(self, index: str, source: str) -> None:
        self._key = f"{index} {source}"
        self._seen: dict[str, Outcomes] = {}
        self._saved = self._seen

    def succeeded(self, kind: Kind) -> None:
        self._seen = combined(self._seen, {kind: Outcomes(time.time())})

    def failed(self, kind: Kind, reason: str, is_outage: bool = False) -> None:
        now = time.time()
        failure = Outcomes(0, now, now, printable(reason)[:300], is_outage)
        self._seen = combined(self._seen, {kind: failure})

    async def save(self, db: Database) -> None:
        if (seen := self._seen) is not self._saved:
            await db.write_nondurable(upstream_health.add, self._key, seen)
            self._saved = seen

    async def fault(self, db: Database) -> Fault | None:
        """Without the database, it is what this process has seen."""
        stored: dict[str, Outcomes] = {}
        with suppress(StorageError):
            stored = await db.read(upstream_health.get, self._key)
        seen = combined(stored, self._seen)
        for kind in ("pages", "files"):
            if (last := seen.get(kind)) and last.is_failing:
                state: Literal["down", "failing"] = "down" if last.is_outage else "failing"
                return Fault(state, kind, last.failing_since, last.reason)
        return None

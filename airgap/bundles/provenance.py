"""Collecting the provenance of the files in a bundle."""

from collections import Counter

from wheelgate.core.errors import WheelgateError
from wheelgate.core.model import File
from wheelgate.core.names import NormalizedName
from wheelgate.overlay.provenance import provenance_of
from wheelgate.overlay.registry import Indexes
from wheelgate.store.db.database import Database

MOST_FAILURES = 16
"""After so many in a row an upstream is down, and each try would only cost time."""


class ProvenanceCollector:
    """Fetches what is not stored yet. A file whose provenance cannot be had goes without it."""

    def __init__(self, indexes: Indexes, db: Database, warnings: list[str]) -> None:
        self._indexes = indexes
        self._db = db
        self._warnings = warnings
        self._failures: Counter[str] = Counter()

    async def of(self, project: NormalizedName, file: File) -> bytes | None:
        may_fetch = self._failures[file.layer] < MOST_FAILURES
        try:
            body = await provenance_of(self._indexes, self._db, project, file, may_fetch)
        except WheelgateError as error:
            self._failures[file.layer] += 1
            self._warnings.append(f"{file.filename} goes without its provenance: {error}")
            return None
        if may_fetch:
            self._failures[file.layer] = 0
        return body

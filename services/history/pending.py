"""The download records that have not been written yet."""

import logging
import time

from wheelgate.core.names import NormalizedName, printable, version_of
from wheelgate.store.tables.download_records import Record
from wheelgate.store.tables.downloads import Download

log = logging.getLogger(__name__)
MAX_PENDING = 50_000
MAX_REMEMBERED = 20_000
UNRECORDED = "(not recorded)"

Batch = dict[tuple[Download, str, str, str | None, str], list[float]]
"""The first time, last time and count, by file, index, name, via and address."""


class PendingRecords:
    """One process's downloads since its last write, in bounded memory."""

    def __init__(self) -> None:
        self.unchecked: set[str] = set()
        """The projects with a newly written file, which has yet to be checked for exposure."""
        self._batch: Batch = {}
        self._written: set[tuple[Download, str]] = set()
        self._overflow = 0

    def note(
        self, download: Download, index: str, name: str, via: str | None, address: str
    ) -> None:
        key, now, batch = (download, index, name, via, address), time.time(), self._batch
        seen = batch.get(key)
        if seen is None and len(batch) >= MAX_PENDING:
            # The file is still noted, so that `who` shows that its answer is not whole.
            self._overflow += 1
            seen = batch.get(key := (download, index, UNRECORDED, None, ""))
        if seen:
            seen[1] = now
            seen[2] += 1
        elif len(batch) < 2 * MAX_PENDING:
            batch[key] = [now, now, 1]

    def take(self) -> Batch:
        if self._overflow:
            log.warning("%s downloads have no record of who made them", self._overflow)
        batch, self._batch, self._overflow = self._batch, {}, 0
        return batch

    def put_back(self, batch: Batch) -> None:
        """After a write that failed."""
        newer, self._batch = self._batch, batch
        for key, (first, last, count) in newer.items():
            if seen := batch.get(key):
                seen[1:] = last, seen[2] + count
            elif len(batch) < 2 * MAX_PENDING:
                batch[key] = [first, last, count]
            else:
                self._overflow += int(count)

    def note_written(self, batch: Batch) -> None:
        if len(self._written) > MAX_REMEMBERED:
            self._written.clear()
        new = {key[:2] for key in batch} - self._written
        self._written |= new
        self.unchecked.update(download[1] for download, _ in new)


def records_of(batch: Batch) -> list[Record]:
    records = []
    for ((layer, project, filename), index, name, via, address), times in batch.items():
        file = project, version_of(filename, NormalizedName(project)), filename, layer, index
        client = _clipped(name, 300), _clipped(via or "", 800), _clipped(address, 100)
        records.append(Record(*file, *client, times[0], times[1], int(times[2])))
    return records


def _clipped(text: str, size: int) -> str:
    """PostgreSQL refuses a key of more than about 2,700 bytes."""
    return printable(text).encode(errors="replace")[:size].decode(errors="ignore")

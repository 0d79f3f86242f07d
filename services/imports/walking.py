"""Finding the files under a directory, and dividing them into batches."""

import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from wheelgate.core.errors import NotFound
from wheelgate.core.units import MIB
from wheelgate.services.imports.intake import Report, is_distribution

BATCH_FILES = 1000
BATCH_BYTES = 64 * MIB


class Found(NamedTuple):
    """A regular file, or a link to one."""

    path: str
    relative: str
    name: str
    size: int


def walk(folder: Path, report: Report) -> Iterator[Found]:
    """In the order of their paths. What is no file, or cannot be read, goes in the report."""
    if not folder.is_dir():
        raise NotFound(f"{folder} is not a directory")

    def unreadable(error: OSError) -> None:
        report.refuse(Path(error.filename).relative_to(folder), error.strerror)

    for parent, folders, names in os.walk(folder, onerror=unreadable):
        folders.sort()
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        for name in folders:
            if Path(parent, name).is_symlink():
                report.skip(prefix + name, "a link to a directory")
        for name in sorted(names):
            path = f"{parent}/{name}"
            try:
                status = os.stat(path)  # noqa: PTH116 (a Path costs more than the call)
            except OSError:
                status = None
            if status and stat.S_ISREG(status.st_mode):
                yield Found(path, prefix + name, name, status.st_size)
            else:
                note = report.refuse if is_distribution(name) else report.skip
                note(prefix + name, "not a regular file")


def in_batches(groups: Iterable[list[Found]]) -> Iterator[list[Found]]:
    """Each batch shares one commit. A group is never divided."""
    batch: list[Found] = []
    size = 0
    for group in groups:
        batch += group
        size += sum(each.size for each in group)
        if len(batch) >= BATCH_FILES or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch

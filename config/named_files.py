"""The files that settings name, and noticing that one has changed."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, structs

Stamp = tuple[int, int, int, int] | None
_NOT_FILES = ("data_dir", "secrets_dir", "own", "indexes_file")


def files_named(value: object) -> Iterator[Path]:
    """Every certificate and secret, anywhere in these settings."""
    table = structs.asdict(value) if isinstance(value, Struct) else value
    for key, item in table.items() if isinstance(table, dict) else ():
        if isinstance(value, Struct) and key in _NOT_FILES:
            continue
        yield from [item] if isinstance(item, Path) else files_named(item)


def stamp(file: Path) -> Stamp:
    """It follows links, so it also changes when Kubernetes points one at a new file."""
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size

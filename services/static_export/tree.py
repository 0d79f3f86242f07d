"""The directory of a static tree, and its record of what was written there. All of it blocks."""

import itertools
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from wheelgate.core.errors import Conflict, Invalid
from wheelgate.core.names import VALID_NAME, NormalizedName
from wheelgate.core.units import GIB, Size
from wheelgate.store.blobs.copying import file_errors
from wheelgate.store.blobs.disk import sync_path
from wheelgate.store.db.locks import try_lock

T = TypeVar("T")
STATE = ".wheelgate"
MAX_RECORD = Size(GIB)
OWN_NAMES = ("simple", "packages", "json", "pypi", "serversig", "serverkey", "last-modified")
Stamp = tuple[int, int]
"""A file's size and modification time."""


class Marker(Struct):
    """Whose tree it is."""

    store: str
    index: str
    url: str = ""
    serial: int = 0


class Placed(Struct):
    """A distribution in the tree."""

    sha256: str
    size: int
    folder: str
    """Below `packages/`."""
    metadata_sha256: str | None = None


class Record(Struct):
    """What the tree holds of one project."""

    digest: str = ""
    """Of everything that its pages were made from."""
    serial: int = 0
    files: dict[str, Placed] = {}
    paths: dict[str, Stamp | None] = {}
    """Noted before they are written, with no stamp, so that a killed export loses track of none."""
    is_private: bool = False


class Tree:
    """A static tree. Only a path that a record names is ever replaced or removed."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._state = root / STATE
        self._records = self._state / "projects"
        self._temporary = self._state / "tmp"
        self._numbers = itertools.count()

    @contextmanager
    def claimed(self, store: str, index: str) -> Iterator[Marker]:
        """Hold the tree for this index, or raise Conflict."""
        marker_file = self._state / "tree.json"
        if not marker_file.exists():
            for name in OWN_NAMES:
                if os.path.lexists(self.root / name):
                    raise Conflict(
                        f"{self.root} holds {name}, which no export wrote; use another directory"
                    )
        self._records.mkdir(parents=True, exist_ok=True)
        with (self._state / "lock").open("ab") as lock:
            if not try_lock(lock.fileno()):
                raise Conflict(f"Another export is writing to {self.root}")
            marker = self._read(marker_file, Marker) or Marker(store, index)
            if (marker.store, marker.index) != (store, index):
                whose = f"the index {marker.index}" + " of another store" * (marker.store != store)
                raise Conflict(f"{self.root} is the tree of {whose}; use another directory")
            shutil.rmtree(self._temporary, ignore_errors=True)
            self._temporary.mkdir()
            try:
                yield marker
            finally:  # Renaming leaves the old name if both are links to one file.
                for left in self._temporary.iterdir():
                    left.unlink()

    def _read(self, path: Path, kind: type[T]) -> T | None:
        try:
            if path.stat().st_size > MAX_RECORD:
                raise ValueError(f"it is larger than {MAX_RECORD}")
            return msgspec.json.decode(path.read_bytes(), type=kind)
        except FileNotFoundError:
            return None
        except (ValueError, RecursionError) as error:
            raise Invalid(f"{path} is damaged ({error}); export to a new directory") from error

    def _save(self, path: Path, value: object) -> None:
        staged = self.stage(msgspec.json.encode(value))
        sync_path(staged)
        staged.replace(path)

    def save_marker(self, marker: Marker) -> None:
        self._save(self._state / "tree.json", marker)

    def projects(self) -> list[NormalizedName]:
        names = (path.name for path in self._records.iterdir())
        return [NormalizedName(name) for name in names if VALID_NAME.fullmatch(name)]

    def record(self, project: NormalizedName) -> Record:
        record = self._read(self._records / project, Record) or Record()
        for path in record.paths:
            if path.partition("/")[0] not in OWN_NAMES or ".." in path.split("/") or "\0" in path:
                raise Invalid(f"The record of {project} names a path outside the tree")
        return record

    def _stamp(self, path: str) -> Stamp | None:
        with suppress(FileNotFoundError):
            status = os.lstat(f"{self.root}/{path}")  # A Path costs more than the call.
            return status.st_size, status.st_mtime_ns
        return None

    def intact(self, record: Record) -> set[str]:
        """The record's paths that are still as they were written."""
        return {p for p, stamp in record.paths.items() if stamp and stamp == self._stamp(p)}

    def new_path(self) -> Path:
        """A name on the tree's file system, for a file that is not yet to be seen."""
        return self._temporary / str(next(self._numbers))

    def stage(self, body: bytes) -> Path:
        (path := self.new_path()).write_bytes(body)
        return path

    def _place(self, staged: Path, path: str) -> None:
        target = self.root / path
        with file_errors("write", target):
            for _ in range(3):  # Another project's removal may take an empty folder again.
                with suppress(FileNotFoundError):
                    staged.replace(target)
                    return
                with suppress(FileNotFoundError):
                    target.parent.mkdir(parents=True, exist_ok=True)
            staged.replace(target)

    def write(self, path: str, body: bytes) -> None:
        """Replace one of the tree's top pages, unless it has these bytes."""
        with suppress(FileNotFoundError):
            if (self.root / path).read_bytes() == body:
                return
        self._place(self.stage(body), path)

    def update(
        self,
        project: NormalizedName,
        old: Record,
        new: Record,
        staged: Mapping[str, Path],
        kept: Collection[str],
    ) -> None:
        """Put the staged files in place in their order, then remove what is no longer wanted."""
        if added := [path for path in staged if path not in old.paths]:
            for path in added:
                if self._stamp(path):
                    raise Conflict(f"{path} is in the way, and no export wrote it")
            planned = msgspec.structs.replace(old, paths=old.paths | dict.fromkeys(added))
            self._save(self._records / project, planned)
        for path, source in staged.items():
            self._place(source, path)
        new.paths = {p: old.paths[p] for p in kept} | {p: self._stamp(p) for p in staged}
        # Pages first, so that none links to a file that has gone.
        for path in sorted(old.paths.keys() - new.paths, key=lambda p: p.startswith("packages/")):
            self._remove(path)
        if new.paths:
            self._save(self._records / project, new)
        else:
            (self._records / project).unlink(missing_ok=True)

    def _remove(self, path: str) -> None:
        with file_errors("remove", self.root / path):
            (self.root / path).unlink(missing_ok=True)
        with suppress(OSError):  # It stops at the first folder that holds anything.
            for parent in Path(path).parents[:-2]:
                (self.root / parent).rmdir()

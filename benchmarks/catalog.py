"""A folder of pages and files for the loopback upstream to serve."""

import hashlib
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

Entry = dict[str, Any]
"""A file as the JSON Simple API lists it."""


def wheel_metadata(wheel: Path) -> bytes:
    with zipfile.ZipFile(wheel) as archive:
        names = (name for name in archive.namelist() if name.count("/") == 1)
        return archive.read(next(name for name in names if name.endswith(".dist-info/METADATA")))


@dataclass(frozen=True)
class Catalog:
    folder: Path

    @property
    def pages(self) -> Path:
        return self.folder / "pages"

    @property
    def files(self) -> Path:
        return self.folder / "files"

    def create(self) -> "Catalog":
        for folder in (self.pages, self.files):
            folder.mkdir(parents=True, exist_ok=True)
        return self

    def add_page(self, project: str, entries: list[Entry], versions: list[str]) -> None:
        """Call it once the files to be held are in `files`."""
        page = {
            "files": [self._listed(entry) for entry in entries],
            "meta": {"_last-serial": 1_000_000 + len(entries), "api-version": "1.1"},
            "name": project,
            "versions": versions,
        }
        (self.pages / f"{project}.json").write_bytes(msgspec.json.encode(page))

    def _listed(self, entry: Entry) -> Entry:
        filename, metadata = entry["filename"], False
        if filename.endswith(".whl"):
            body = filename.encode()
            if (self.files / filename).exists():
                body = wheel_metadata(self.files / filename)
                (self.files / f"{filename}.metadata").write_bytes(body)
            metadata = {"sha256": hashlib.sha256(body).hexdigest()}
        key = hashlib.blake2b(filename.encode(), digest_size=32).hexdigest()
        url = f"/packages/{key[:2]}/{key[2:4]}/{key[4:]}/{filename}"
        kept = {name: value for name, value in entry.items() if not name.endswith("-metadata")}
        return {"core-metadata": metadata, **kept, "url": url}

    def entries(self, project: str) -> list[Entry]:
        return msgspec.json.decode((self.pages / f"{project}.json").read_bytes())["files"]

    def served_size(self, project: str) -> int:
        """Of its JSON, once the upstream has put its origin before each link."""
        origins = len("http://127.0.0.1:65535") * len(self.entries(project))
        return (self.pages / f"{project}.json").stat().st_size + origins

    def add_names(self, names: Iterable[str]) -> None:
        """Names for the root list that have no page."""
        (self.folder / "names.txt").write_text("\n".join(names))

    def names(self) -> list[str]:
        listed = self.folder / "names.txt"
        more = listed.read_text().split() if listed.exists() else []
        return [page.stem for page in self.pages.iterdir()] + more

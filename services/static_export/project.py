"""Bringing one project of a static tree up to date."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace
from packaging.metadata import RawMetadata

from wheelgate.core.errors import Damaged, Invalid, StorageError
from wheelgate.core.model import METADATA, Content, File, OnDisk, Page, PublicPage
from wheelgate.core.names import NormalizedName, file_type
from wheelgate.formats import json_api
from wheelgate.formats.core_metadata import parse_metadata
from wheelgate.formats.pep381 import ServerKey
from wheelgate.formats.simple_render import PROVENANCE, StaticFile, page_json
from wheelgate.services.static_export import pages
from wheelgate.services.static_export.tree import Marker, Placed, Record, Tree
from wheelgate.store.blobs.copying import copy, file_errors
from wheelgate.store.blobs.metadata import metadata_of_archive
from wheelgate.store.blobs.temp_files import in_thread_if_large
from wheelgate.store.blobs.verification import StoredBlob

READ_ONLY = 0o444


def _link(source: Path, target: Path) -> bool:
    """Blobs are their owner's alone, and a web server has to read them. Nobody has to write."""
    try:
        os.link(source, target)
        target.chmod(READ_ONLY)
    except OSError:
        target.unlink(missing_ok=True)
        return False
    return True


def _metadata(path: Path, filename: str) -> bytes:
    with suppress(Invalid):  # An unreadable archive is passed on as its upstream has it.
        return metadata_of_archive(path, filename)
    return b""


class ProjectUpdate:
    """The changes to one project. Nothing shows in the tree before `commit`."""

    def __init__(self, tree: Tree, project: NormalizedName) -> None:
        """Blocks."""
        self.old = tree.record(project)
        self.new = Record()
        self.added = 0
        self._tree = tree
        self._project = project
        self._intact = tree.intact(self.old)
        self._files: list[File] = []
        self._staged: dict[str, Path] = {}
        self._kept: set[str] = set()
        self._small: dict[str, bytes] = {}

    def _path(self, filename: str) -> str:
        return f"packages/{self.new.files[filename].folder}/{filename}"

    def reuse(self, file: File) -> bool:
        """Keep the tree's copy, if it has one that nothing has touched."""
        if not (placed := self.old.files.get(file.filename)) or placed.sha256 != file.sha256:
            return False
        path = f"packages/{placed.folder}/{file.filename}"
        paths = {path, path + METADATA} if placed.metadata_sha256 else {path}
        if paths <= self._intact:
            self._kept |= paths
            self.new.files[file.filename] = placed
        return paths <= self._intact

    async def add(self, file: File, content: Content, may_link: bool) -> None:
        """Link or copy the file, and check the very bytes that the tree will hold."""
        if "/" in file.filename or file.filename.startswith("."):
            raise Invalid("its name cannot be that of a file")
        staged, hashes = self._tree.new_path(), ["blake2_256"]
        try:
            if may_link and isinstance(content, StoredBlob) and _link(content.path, staged):
                digests = await copy(OnDisk(staged, content.size), None, hashes)
            else:
                with file_errors("write to", self._tree.root), staged.open("wb") as target:
                    digests = await copy(content, target.write, hashes)
            if digests["sha256"] != file.sha256:
                if isinstance(content, StoredBlob):
                    content.mark_damaged()
                raise Damaged(file.sha256 or "")
        except StorageError:
            staged.unlink(missing_ok=True)
            raise
        digest = digests["blake2_256"]  # PyPI's own path, so that its URLs need only another host.
        placed = Placed(digests["sha256"], digests.size, f"{digest[:2]}/{digest[2:4]}/{digest[4:]}")
        self.new.files[file.filename] = placed
        self._staged[path := self._path(file.filename)] = staged
        self.added += 1
        if file.filename.endswith(".whl"):
            await in_thread_if_large(digests.size, self._add_metadata, path, file.filename)

    def _add_metadata(self, path: str, filename: str) -> None:
        if body := _metadata(self._staged[path], filename):
            self.new.files[filename].metadata_sha256 = hashlib.sha256(body).hexdigest()
            self._staged[path + METADATA] = self._tree.stage(body)

    def offer(self, file: File, provenance: bytes | None) -> None:
        """List a file that was reused or added."""
        placed = self.new.files[file.filename]
        if provenance:
            self._small[self._path(file.filename) + PROVENANCE] = provenance
        changes: dict[str, Any] = {
            "size": placed.size,
            "metadata": placed.metadata_sha256 and {"sha256": placed.metadata_sha256},
            "provenance": PROVENANCE if provenance else None,
        }
        self._files.append(StaticFile(**asdict(file) | changes, folder=placed.folder))

    def commit(self, page: Page | None, marker: Marker, key: ServerKey) -> None:
        """With no page, the project is removed. Blocks."""
        if page:
            folder = f"{marker.url}/packages/" if marker.url else pages.FILES
            listed = PublicPage(
                page.name, self._files, None, page.status, page.status_reason, None, folder
            )
            digest = hashlib.sha256(f"{marker.url} {key.numbers[0]}".encode())
            for piece in (*page_json(listed, pages.FILES), *self._small.values()):
                digest.update(piece)
            self.new.digest = digest.hexdigest()
            is_same = self.new.digest == self.old.digest
            self.new.serial = self.old.serial if is_same else marker.serial
            if is_same and not self._staged and self._intact == self.old.paths.keys():
                return
            listed = replace(listed, serial=self.new.serial)
            if marker.url and (releases := json_api.releases_of(listed)):
                version = json_api.latest(releases)
                self._small |= pages.api_pages(listed, version, self._describe(releases[version]))
            self._small |= pages.simple_pages(listed, key)
            self._staged |= {path: self._tree.stage(body) for path, body in self._small.items()}
        self._tree.update(self._project, self.old, self.new, self._staged, self._kept)

    def _describe(self, files: list[File]) -> RawMetadata:
        name = min(files, key=lambda file: (file.metadata is None, file.size or 0)).filename
        if file_type(name) not in ("wheel", "sdist"):
            return {}
        path = self._path(name)
        return parse_metadata(_metadata(self._staged.get(path, self._tree.root / path), name))

    def discard(self) -> None:
        """Remove what was staged and not committed. Blocks."""
        for staged in self._staged.values():
            staged.unlink(missing_ok=True)

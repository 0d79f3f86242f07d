"""The hosted index: the files that were uploaded here."""

import hashlib
from contextlib import suppress

from msgspec.structs import replace
from sqlalchemy import Connection

from wheelgate.core.errors import Invalid, NotFound, StorageError
from wheelgate.core.model import (
    LOCAL_DOMAIN,
    UPLOADED,
    Content,
    File,
    LayerScope,
    ListQuery,
    Lookup,
    Page,
    ProjectList,
    Query,
)
from wheelgate.core.names import NormalizedName
from wheelgate.store.blobs.metadata import metadata_of_content
from wheelgate.store.db.changes import LOCAL
from wheelgate.store.store import Store
from wheelgate.store.tables import hosted, journal, provenance
from wheelgate.store.tables.hosted import HostedFile


def listing_order(file: File) -> tuple[str, str]:
    """The sort key of a page's files. A mirror gets the same order, however it fetched them."""
    return file.upload_time or "", file.filename


def as_file(row: HostedFile) -> File:
    has_metadata = row.metadata_sha256 and row.filename.endswith(".whl")
    return File(
        filename=row.filename,
        layer=row.index_name,
        url="",
        hashes={"sha256": row.sha256},
        size=row.size,
        upload_time=row.upload_time,
        requires_python=row.requires_python,
        metadata={"sha256": row.metadata_sha256 or ""} if has_metadata else None,
        yanked=row.yanked is not None and (row.yanked or True),
    )


async def extract_metadata(store: Store, row: HostedFile) -> bytes:
    """Read a file's metadata from the file itself, for when the database's copy is damaged."""
    content = await store.blobs.open(row.sha256, row.size)
    if content is None:
        raise NotFound("its file is missing or damaged too")
    body = await metadata_of_content(content, row.filename, store.temp_dir)
    if hashlib.sha256(body).hexdigest() != row.metadata_sha256:
        raise Invalid("its file is damaged too")
    return body


class HostedIndex:
    """An index that serves uploaded files from the store."""

    def __init__(self, name: str, store: Store) -> None:
        self.name = name
        self.domain: str | None = LOCAL_DOMAIN
        self._db = store.db
        self._store = store

    async def look_up(self, query: Query) -> Lookup:
        dependencies = (self._db.watch(LOCAL, query.project),)
        page = await self._db.read(self._read, query)
        return Lookup(dependencies, page, (self.name,) if page else (), inputs=None if page else ())

    def _read(self, connection: Connection, query: Query) -> Page | None:
        if not hosted.owns(connection, self.name, query.project):
            return None
        rows = hosted.files(connection, self.name, query.project, *query.filenames)
        files = sorted((as_file(row) for row in rows if row.deleted_at is None), key=listing_order)
        if files and (attested := provenance.of_project(connection, query.project)):
            files = [
                replace(f, provenance=UPLOADED)
                if (f.filename, provenance.origin_of(f, f.hashes["sha256"])) in attested
                else f
                for f in files
            ]
        return Page(query.project, files, serial=journal.project_serial(connection, query.project))

    async def projects(self, query: ListQuery) -> ProjectList:
        if self.name not in query.snapshot:
            dependencies = (self._db.watch(LOCAL),)
            head, catalogs = await self._db.read(hosted.catalogs, {self.name, *query.hosted})
            for name, entries in catalogs.items():
                query.snapshot[name] = ProjectList(entries.__iter__, head, dependencies)
        return query.snapshot[self.name].owned(LayerScope.HOSTED)

    async def open(self, project: NormalizedName, file: File) -> Content:
        content = await self._store.blobs.open(file.hashes["sha256"], file.size or 0)
        if content is None:
            self._store.alerts.damaged_hosted(self.name, file.filename)
            raise StorageError(f"The stored copy of {file.filename} is missing or damaged")
        return content

    async def metadata(self, project: NormalizedName, file: File) -> bytes:
        body = await self._db.read(hosted.metadata, self.name, project, file.filename)
        if body is not None:
            return body
        rows = await self._db.read(hosted.files, self.name, project, file.filename)
        if not rows or rows[0].purged or not (sha256 := rows[0].metadata_sha256):
            raise NotFound(f"{file.filename} has no separate metadata")
        self._store.alerts.damaged_hosted(self.name, f"The metadata of {file.filename}")
        try:
            body = await extract_metadata(self._store, rows[0])
        except (NotFound, Invalid) as error:
            raise StorageError(f"The metadata of {file.filename} is damaged, and {error}") from None
        with suppress(StorageError):
            await self._db.write_nondurable(hosted.save_metadata, {sha256: body})
        return body

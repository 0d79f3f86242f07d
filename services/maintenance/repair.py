"""Repairs. Each raises, with what to do instead, when it cannot be made."""

import asyncio
from contextlib import aclosing
from functools import partial

from sqlalchemy import Connection

from wheelgate.core.errors import NotFound, Offline, WheelgateError
from wheelgate.core.model import METADATA, File, Query
from wheelgate.core.names import NormalizedName
from wheelgate.hosted.index import extract_metadata
from wheelgate.overlay.registry import Indexes
from wheelgate.store.blobs import references
from wheelgate.store.blobs.inventory import BlobReferences
from wheelgate.store.store import Store
from wheelgate.store.tables import cached_files, hosted, pages
from wheelgate.store.tables.cached_files import CachedFile
from wheelgate.store.tables.hosted import HostedFile
from wheelgate.upstream.files.download import Download
from wheelgate.upstream.pages.client import Fetched, read_page

_BY_HAND = "upload or import the same file again, or restore a backup"


async def page(store: Store, indexes: Indexes, index: str, project: NormalizedName) -> None:
    cached = indexes.cached.get(index)
    await store.db.write(pages.forget, index, project)
    if cached and cached.offline:
        raise Offline("it was dropped; import a bundle that was exported without --since")
    if cached:
        await cached.refresh(project)


async def blob(store: Store, indexes: Indexes, sha256: str, users: BlobReferences) -> None:
    """Fetch it again from wherever it came. A mere cached copy that cannot be had is dropped."""
    failure: WheelgateError = NotFound(_BY_HAND)
    for row in users.rows:
        try:
            if file := await _listed(store, indexes, row):
                await _download(store, indexes, row, file)
                return
        except WheelgateError as error:
            failure = error

    def drop(connection: Connection) -> None:
        for row in users.rows:
            cached_rows = cached_files.of_project(
                connection, row.index_name, row.project, row.filename
            )
            cached_files.forget(
                connection, [now for now in cached_rows.values() if now.sha256 == sha256]
            )
        references.release(connection, store.blobs, [sha256])

    # A wheel's metadata is made from the wheel when it is next asked for.
    is_seed = all(
        isinstance(row, CachedFile) and row.index_name in indexes.followers for row in users.rows
    )
    is_metadata = all(row.filename.endswith(METADATA) for row in users.rows)
    if users.is_irreplaceable and not (is_seed or is_metadata):
        raise failure
    await store.db.write(drop)


async def _listed(store: Store, indexes: Indexes, row: HostedFile | CachedFile) -> File | None:
    name = row.index_name
    if name not in indexes.clients or row.filename.endswith(METADATA):
        return None
    if indexes.clients[name].offline:
        raise Offline(f"{name} is offline; import a bundle that holds the file")

    if name in indexes.cached:
        found = (await indexes.cached[name].look_up(Query(row.project, (row.filename,)))).page
    else:
        origin = indexes.followers[name].origin.pages
        outcome = await origin.fetch(row.project, partial(read_page, row.project, name), None, None)
        found = outcome.value if isinstance(outcome, Fetched) else None
    for file in found.files if found else ():
        if file.filename == row.filename:
            return file
    raise NotFound(f"the upstream of {name} no longer lists it")


async def _download(
    store: Store, indexes: Indexes, row: HostedFile | CachedFile, file: File
) -> None:
    client = indexes.clients[row.index_name]
    download = Download(client, row.filename, file.url, {"sha256": row.sha256}, row.size)
    with store.temp_dir.new() as written:
        async with aclosing(download.chunks()) as chunks:
            async for chunk in chunks:
                await written.write(chunk)
        await asyncio.to_thread(store.blobs.put, {row.sha256: written.path})


async def metadata(store: Store, row: HostedFile) -> None:
    body = await extract_metadata(store, row)
    await store.db.write(hosted.save_metadata, {row.metadata_sha256 or "": body})

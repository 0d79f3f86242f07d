"""Repairs. Each raises, with what to do instead, when it cannot be made."""

import asyncio
from contextlib import aclosing
from functools import partial

from sqlalchemy import Connection

from config.errors import WheelgateError
from gateway.wiring import Gateway
from overlay.hosted import extract_metadata
from protocol.errors import NotFound, Offline
from protocol.model import METADATA, File, Query
from protocol.names import Name
from store import cached_files, hosted, pages, references
from store.cached_files import CachedFile
from store.hosted import HostedFile
from store.inventory import Users
from store.store import Store
from upstream.download import Download
from upstream.mirrors import Fetched, Mirrors, read_page

_BY_HAND = "upload or import the same file again, or restore a backup"


async def page(gateway: Gateway, index: str, project: Name) -> None:
    cached = gateway.indexes.cached.get(index)
    await gateway.store.db.write(pages.forget, index, project)
    if cached and cached.offline:
        raise Offline("it was dropped; import a bundle that was exported without --since")
    if cached:
        await cached.refresh(project)


async def blob(gateway: Gateway, sha256: str, users: Users) -> None:
    """Fetch it again from wherever it came. A mere cached copy that cannot be had is dropped."""
    failure: WheelgateError = NotFound(_BY_HAND)
    for row in users.rows:
        try:
            if file := await _listed(gateway, row):
                await _download(gateway, row, file)
                return
        except WheelgateError as error:
            failure = error

    def drop(connection: Connection) -> None:
        for row in users.rows:
            held = cached_files.held(connection, row.index_name, row.project, row.filename)
            cached_files.forget(connection, [now for now in held.values() if now.sha256 == sha256])
        references.release(connection, gateway.store.blobs, [sha256])

    # A wheel's metadata is made from the wheel when it is next asked for.
    if users.is_precious and not all(row.filename.endswith(METADATA) for row in users.rows):
        raise failure
    await gateway.store.db.write(drop)


async def _listed(gateway: Gateway, row: HostedFile | CachedFile) -> File | None:
    name, indexes = row.index_name, gateway.indexes
    if name not in indexes.clients or row.filename.endswith(METADATA):
        return None
    if indexes.clients[name].offline:
        raise Offline(f"{name} is offline; import a bundle that holds the file")

    if name in indexes.cached:
        found = (await indexes.cached[name].look_up(Query(row.project, (row.filename,)))).page
    else:
        settings, client = gateway.settings.index[name], indexes.clients[name]
        origin = Mirrors(name, settings, client, gateway.marks, gateway.tally)
        outcome = await origin.fetch(row.project, partial(read_page, row.project, name), None, None)
        found = outcome.value if isinstance(outcome, Fetched) else None
    for file in found.files if found else ():
        if file.filename == row.filename:
            return file
    raise NotFound(f"the upstream of {name} no longer lists it")


async def _download(gateway: Gateway, row: HostedFile | CachedFile, file: File) -> None:
    client, store = gateway.indexes.clients[row.index_name], gateway.store
    download = Download(client, row.filename, file.url, {"sha256": row.sha256}, row.size)
    with store.scratch.new() as written:
        async with aclosing(download.chunks()) as chunks:
            async for chunk in chunks:
                await written.write(chunk)
        await asyncio.to_thread(store.blobs.put, {row.sha256: written.path})


async def metadata(store: Store, row: HostedFile) -> None:
    body = await extract_metadata(store, row)
    await store.db.write(hosted.save_metadata, {row.metadata_sha256 or "": body})

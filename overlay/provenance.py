"""A file's provenance document, from the store or else from its upstream."""

import asyncio
from contextlib import suppress

from wheelgate.core.errors import Invalid, NotFound, Offline, StorageError, TooLarge, UpstreamError
from wheelgate.core.model import File
from wheelgate.core.names import NormalizedName
from wheelgate.overlay.registry import Indexes
from wheelgate.store.db.database import Database
from wheelgate.store.tables import provenance

CONTENT_TYPE = "application/vnd.pypi.integrity.v1+json"


async def provenance_of(
    indexes: Indexes, db: Database, project: NormalizedName, file: File, may_fetch: bool = True
) -> bytes:
    """An upstream's is kept once it is seen to name the file and its hash."""
    from wheelgate.formats.attestations import MAX_PROVENANCE, attestations_of  # Loads X.509.

    if not file.provenance:
        raise NotFound(f"{file.filename} has no provenance")
    sha256 = await indexes.sha256_of(project, file)
    key = project, file.filename, provenance.origin_of(file, sha256)
    if body := await db.read(provenance.load, *key):
        return body
    if not file.url:
        raise StorageError(f"The provenance of {file.filename} is missing from the database")
    client = indexes.clients[file.layer]
    if client.offline:
        raise Offline(f"The gateway is offline and has no copy of {file.filename}'s provenance")
    if not may_fetch:
        raise UpstreamError(f"The upstream of {file.layer} keeps failing")
    try:
        body = await client.read(file.provenance, {"Accept": CONTENT_TYPE}, MAX_PROVENANCE)
        if body is None:
            raise Invalid("it answers 404")
        await asyncio.to_thread(attestations_of, body, file.filename, sha256)
    except (Invalid, TooLarge) as error:
        raise UpstreamError(
            f"The upstream of {file.layer} has no usable provenance for {file.filename}: {error}"
        ) from error
    with suppress(StorageError):
        await db.write_nondurable(provenance.save, *key, body)
    return body

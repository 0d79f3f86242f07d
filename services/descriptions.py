"""A release's core metadata, for the JSON API and the web pages."""

from functools import partial

from msgspec.structs import replace
from packaging.metadata import RawMetadata

from wheelgate.core.cpu import BYTES_PER_FILE, compute
from wheelgate.core.errors import NotFound
from wheelgate.core.model import File
from wheelgate.core.names import NormalizedName, file_type
from wheelgate.core.units import MIB
from wheelgate.formats.core_metadata import parse_metadata
from wheelgate.overlay.registry import Indexes

WORTH_FETCHING = 8 * MIB
"""The largest upstream file that is downloaded only to be described."""


async def describe_release(
    indexes: Indexes, project: NormalizedName, files: list[File]
) -> RawMetadata:
    """Empty when no file can tell. Raises Unavailable when one could, but cannot be had."""

    def cost(file: File) -> tuple[bool, bool, int]:
        return file.metadata is None, not file.filename.endswith(".whl"), file.size or 0

    file = min(files, key=cost)
    cached_files = indexes.cached_files.get(file.layer)
    is_large = file.metadata is None and (file.size is None or file.size > WORTH_FETCHING)
    try:
        if cached_files and file.metadata is None and file_type(file.filename) == "sdist":
            if is_large and not await cached_files.stored(project, file):
                return {}
            # As if its upstream offered it, so that PKG-INFO is read from the archive.
            body: bytes | None = await cached_files.metadata(project, replace(file, metadata={}))
        elif cached_files and is_large:
            body = await cached_files.cheap_metadata(project, file)
        else:
            body = await indexes.sources[file.layer].metadata(project, file)
    except NotFound:
        return {}
    if body is None:
        return {}
    return await compute(len(body) / BYTES_PER_FILE, partial(parse_metadata, body))

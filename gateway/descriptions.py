"""What a release says about itself, for the JSON API and the web pages."""

from functools import partial

from packaging.metadata import RawMetadata

from config.units import MIB
from gateway.indexes import Indexes
from protocol.core_metadata import parse_metadata
from protocol.cpu import BYTES_PER_FILE, compute
from protocol.errors import NotFound
from protocol.model import File
from protocol.names import Name

WORTH_FETCHING = 8 * MIB
"""The largest upstream wheel that is downloaded only to be described."""


async def describe_release(indexes: Indexes, project: Name, files: list[File]) -> RawMetadata:
    """Empty when no file can tell. Raises Unavailable when one could, but cannot be had."""

    def cost(file: File) -> tuple[bool, bool, int]:
        return file.metadata is None, not file.filename.endswith(".whl"), file.size or 0

    file = min(files, key=cost)
    if file.url and file.metadata is None and (file.size is None or file.size > WORTH_FETCHING):
        return {}
    try:
        body = await indexes.sources[file.layer].metadata(project, file)
    except NotFound:
        return {}
    return await compute(len(body) / BYTES_PER_FILE, partial(parse_metadata, body))

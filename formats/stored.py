"""What an index with a cached layer tells a follower about the files that it has stored."""

from typing import TypeVar

import msgspec
from msgspec import Struct

from wheelgate.core.errors import UpstreamError

T = TypeVar("T")
STORED_PATH = "-/stored"
"""Under `/simple/`, where it can be no project's name."""


class StoredList(Struct):
    """The projects with stored files, each with a tag that changes when they may have."""

    tag: str
    """Changes when any project may have, listed here or not."""
    projects: dict[str, str]


class StoredProject(Struct):
    """One project, from what is stored alone."""

    page: str | None
    """Its JSON page, with every file that is on offer. None if the origin has no page for it."""
    stored: list[str]
    """The filenames whose bytes the origin holds."""
    is_public: bool
    is_released: bool
    """Whether a hosted layer once owned the name, and an admin let it go."""
    may_be_evicted: bool = True
    """With no page: whether a public cache was asked, and so may only have forgotten it."""


def decode_stored(body: bytes, expected: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=expected)
    except (ValueError, RecursionError) as error:
        raise UpstreamError("The origin's account of its files cannot be read") from error

"""The result of refreshing one stored page."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Self

from wheelgate.store.tables.pages import PageInfo
from wheelgate.upstream.pages.stored import StoredPage


class RefreshStatus(Enum):
    """How a refresh ended."""

    UPDATED = auto()
    """A new copy of the page took the old one's place."""
    CONFIRMED = auto()
    """The stored copy stays."""
    MISSING = auto()
    """There is no such page."""
    STALE = auto()
    """The copy on offer was older than one already seen, and was refused."""


@dataclass(frozen=True, slots=True)
class RefreshResult:
    """How a refresh ended, and the page that it left."""

    status: RefreshStatus
    info: PageInfo | None = None
    """Set when the page was updated or confirmed."""
    new_page: StoredPage | None = None
    """Set when it was updated, so that it need not be read back."""

    @classmethod
    def updated(cls, page: StoredPage) -> Self:
        return cls(RefreshStatus.UPDATED, page.info, page)

    @classmethod
    def confirmed(cls, info: PageInfo) -> Self:
        return cls(RefreshStatus.CONFIRMED, info)

"""What a follower asks of the rules that choose its projects and files."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple, Protocol

from wheelgate.core.model import File
from wheelgate.core.names import NormalizedName

NEVER = 2.0**37
"""As a time to choose again: only other settings or a waiver can change the choice."""


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


class Need(NamedTuple):
    """What some release requires of a project, on one target."""

    specifier: str
    target: str
    """As in `targets`; empty when there are none."""


Needs = frozenset[Need]


class Choice(NamedTuple):
    """The files of a project to hold."""

    files: list[File]
    due_at: float | None = None
    """When a file that policy holds back may be allowed. None if it holds none back."""
    waiting: tuple[str, ...] = ()
    """The files that only their age holds back."""


class Closure(NamedTuple):
    """The projects that some roots depend on, the roots included."""

    needs: dict[NormalizedName, Needs]
    filenames: dict[NormalizedName, set[str]]
    unmet: list[str]


class Releases(Protocol):
    """Where a closure is read from."""

    async def files(self, project: NormalizedName) -> list[File]: ...

    async def metadata(self, project: NormalizedName, file: File) -> bytes | None:
        """None if it cannot be had."""


class Selection(Protocol):
    """A follower's rules and policy."""

    exact: frozenset[NormalizedName]
    """The names that are written out."""
    has_globs: bool
    is_everything: bool
    """No `projects` are given."""
    is_plain: bool
    """`projects` is a list of bare names, without `dependencies`."""
    has_dependencies: bool
    names_digest: str
    """Of the settings that decide which names are copied."""
    files_digest: str
    """Of the settings that decide which files are."""

    def matches(self, project: NormalizedName) -> bool:
        """Whether `projects` names it."""

    async def waivers_digest(self) -> str: ...

    async def choose(self, project: NormalizedName, files: list[File], needs: Needs) -> Choice: ...

    async def closure(self, roots: Iterable[NormalizedName], releases: Releases) -> Closure: ...

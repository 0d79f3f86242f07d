"""The choice of a project's extras and dependency groups."""

import re
from collections.abc import Container, Iterable

from wheelgate.core.errors import Invalid
from wheelgate.core.names import fold
from wheelgate.formats.targets import NEVER

_ASKS = re.compile(
    r"""\bextra\s*==\s*['"]([^'"]*)['"]|['"]([^'"]*)['"]\s+in\s+(extras|dependency_groups)"""
)


class Choice:
    """The names that are wanted, with None for all. It remembers those that it was asked about."""

    def __init__(self, kind: str, names: Iterable[str] | None) -> None:
        self._kind = kind
        self._names = None if names is None else set(map(fold, names))
        self._offered: set[str] = set()

    @property
    def is_all(self) -> bool:
        return self._names is None

    def takes(self, name: str) -> bool:
        self._offered.add(fold(name))
        return self._names is None or fold(name) in self._names

    def among(self, names: Iterable[str]) -> list[str]:
        return list(filter(self.takes, names))

    def check(self) -> None:
        """Refuse a name that no input offered."""
        if unknown := sorted((self._names or set()) - self._offered):
            offered = ", ".join(sorted(self._offered)) or "none"
            raise Invalid(f"No input has the {self._kind} {unknown[0]}; they have {offered}")


class Selection:
    """Which extras and groups to take. By default all, since the far side may ask for any."""

    def __init__(
        self, extras: Iterable[str] | None = None, groups: Iterable[str] | None = None
    ) -> None:
        self.extras = Choice("extra", extras)
        self.groups = Choice("group", groups)

    @property
    def is_all(self) -> bool:
        return self.extras.is_all and self.groups.is_all

    def narrow(self, marker: str | None, implied: Container[str] = ()) -> str:
        """A marker in which each test for an extra or group that is not wanted is false.

        The `implied` groups are always wanted.
        """

        def decide(test: re.Match[str]) -> str:
            choice = self.groups if test[3] == "dependency_groups" else self.extras
            name = test[1] or test[2] or ""
            is_implied = choice is self.groups and name in implied
            return test[0] if choice.takes(name) or is_implied else NEVER

        return _ASKS.sub(decide, marker or "")

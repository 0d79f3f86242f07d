"""Principals (who is asking) and their grants."""

import math
import re
from dataclasses import dataclass
from enum import IntEnum
from fnmatch import fnmatchcase
from typing import NamedTuple, Self

from wheelgate.core.errors import Forbidden, Invalid, Unauthenticated, WheelgateError
from wheelgate.core.names import NormalizedName, fold

_GRANT = re.compile(r"(read|write|admin)(?::([\w.*?-]{1,64})(?::([\w.*?-]{1,200}))?)?", re.ASCII)


class Action(IntEnum):
    """A level of permission. Each includes those before it."""

    READ = 1
    WRITE = 2
    ADMIN = 3


class Grant(NamedTuple):
    """Permission for an action on the indexes and projects that match two globs."""

    action: Action
    index_glob: str
    project_glob: str

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _GRANT.fullmatch(text)
        if match is None or (match[2] is None and match[1] != "admin"):
            raise Invalid(
                f"{text[:300]!r} is not a grant; write ACTION:INDEX:PROJECT, where ACTION is "
                "read, write or admin, such as write:local:acme-*"
            )
        return cls(Action[match[1].upper()], match[2] or "*", fold(match[3] or "*"))

    def __str__(self) -> str:
        return f"{self.action.name.lower()}:{self.index_glob}:{self.project_glob}"

    def reaches(self, action: Action, index: str | None) -> bool:
        return self.action >= action and _covers(self.index_glob, index)


def _covers(glob: str, name: str | None) -> bool:
    return not glob.strip("*") if name is None else fnmatchcase(name, glob)


@dataclass(eq=False)
class Principal:
    """Who is asking: a token, the command line or an anonymous client, with its grants."""

    name: str
    grants: tuple[Grant, ...] = ()
    expires: float = math.inf
    is_known: bool = True

    def may(self, action: Action, index: str | None, project: NormalizedName | None = None) -> bool:
        """None stands for every index, or every project."""
        return any(
            grant.reaches(action, index) and _covers(grant.project_glob, project)
            for grant in self.grants
        )

    def require(
        self, action: Action, index: str | None, project: NormalizedName | None = None
    ) -> None:
        if not self.may(action, index, project):
            raise self.refusal(action, index, project)

    def require_for_any_project(self, action: Action, index: str) -> None:
        """For when the project is not known yet."""
        if not any(grant.reaches(action, index) for grant in self.grants):
            raise self.refusal(action, index, None)

    def refusal(
        self, action: Action, index: str | None, project: NormalizedName | None
    ) -> WheelgateError:
        if not self.is_known:
            return Unauthenticated("This needs a valid token")
        scope = "*" if project is None else "<this project>"
        return Forbidden(f"This token lacks the grant {action.name.lower()}:{index or '*'}:{scope}")


ANONYMOUS = Principal("anonymous", is_known=False)
OPERATOR = Principal("command line", (Grant(Action.ADMIN, "*", "*"),))
"""Whoever can open the data directory can do anything."""

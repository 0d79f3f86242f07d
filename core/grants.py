"""Grants: an action that is allowed on some indexes and projects."""

import re
from enum import IntEnum
from fnmatch import fnmatchcase
from typing import NamedTuple, Self

from wheelgate.core.errors import Invalid
from wheelgate.core.names import fold

_GRANT = re.compile(r"([a-z]+)(?::([\w.*?-]{1,64})(?::([\w.*?-]{1,200}))?)?", re.ASCII)


class Action(IntEnum):
    """What may be done, as bits. Each includes reading."""

    READ = 0b00001
    UPLOAD = 0b00011
    PROMOTE = 0b00101
    MANAGE = 0b01001
    WRITE = 0b01111
    ADMIN = 0b11111


class Grant(NamedTuple):
    """Permission for an action on the indexes and projects that match two globs."""

    action: Action
    index_glob: str
    project_glob: str

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _GRANT.fullmatch(text)
        action = match and Action.__members__.get(match[1].upper())
        if not (match and action) or (match[2] is None and action is not Action.ADMIN):
            raise Invalid(
                f"{text[:300]!r} is not a grant; write ACTION:INDEX:PROJECT, where ACTION is "
                "read, upload, promote, manage, write or admin, such as upload:local:acme-*"
            )
        return cls(action, match[2] or "*", fold(match[3] or "*"))

    def __str__(self) -> str:
        return f"{self.action.name.lower()}:{self.index_glob}:{self.project_glob}"

    def reaches(self, action: Action, index: str | None) -> bool:
        """None stands for every index."""
        return self.action & action == action and _covers(self.index_glob, index)

    def allows(self, action: Action, index: str | None, project: str | None) -> bool:
        return self.reaches(action, index) and _covers(self.project_glob, project)


def _covers(glob: str, name: str | None) -> bool:
    return not glob.strip("*") if name is None else fnmatchcase(name, glob)

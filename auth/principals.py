"""Principals: who is asking, and what they may do."""

import math
from dataclasses import dataclass
from typing import Self

from wheelgate.core.actors import Actor
from wheelgate.core.errors import Forbidden, Unauthenticated, WheelgateError
from wheelgate.core.grants import Action, Grant
from wheelgate.core.invalidation import Dependencies
from wheelgate.core.names import NormalizedName


@dataclass(eq=False, slots=True)
class Principal:
    """A token, a person, a job, the command line or an anonymous client, with its grants."""

    name: str
    grants: tuple[Grant, ...] = ()
    is_known: bool = True
    via: str | None = None
    key: str = ""
    """Unique to the token, person or job, as `name` is not."""
    token: str | None = None
    """The id of the token that was presented."""
    person: str | None = None
    """The id of the person whom it is, or belongs to."""
    ceiling: Self | None = None
    """The token that made it, or its owner. It may do nothing that they may not."""
    expires: float = math.inf
    valid_until: float = math.inf
    """When its grants have to be worked out again."""
    dependencies: Dependencies = ()
    used_at: float = 0
    problem: str = "This needs a valid token"
    """For one that is not known: why its credentials were refused."""

    @property
    def actor(self) -> Actor:
        return Actor(self.name, self.via)

    @property
    def project_globs(self) -> set[str]:
        own = {grant.project_glob for grant in self.grants}
        return own | self.ceiling.project_globs if self.ceiling else own

    def may(self, action: Action, index: str | None, project: NormalizedName | None = None) -> bool:
        """None stands for every index, or every project."""
        return any(grant.allows(action, index, project) for grant in self.grants) and (
            self.ceiling is None or self.ceiling.may(action, index, project)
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
        if self.ceiling:
            self.ceiling.require_for_any_project(action, index)

    def refusal(
        self, action: Action, index: str | None, project: NormalizedName | None
    ) -> WheelgateError:
        if not self.is_known:
            return Unauthenticated(self.problem)
        who = "This token" if self.token else "This account" if self.person else "This job"
        grant = f"{action.name.lower()}:{index or '*'}"
        # The same for every project, so that it says nothing of which exist.
        lacking = f"the grant {grant}:*" if project is None else f"a grant {grant} for this project"
        return Forbidden(f"{who} lacks {lacking}")


def refused(problem: str) -> Principal:
    """Someone whose credentials were not accepted, and who may do what anyone may."""
    return Principal("anonymous", is_known=False, problem=problem)


ANONYMOUS = Principal("anonymous", is_known=False)
OPERATOR = Principal("command line", (Grant(Action.ADMIN, "*", "*"),))
"""Whoever can open the data directory can do anything."""

"""Roles: the grants that people, jobs and tokens have under the present settings."""

import math
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from wheelgate.auth.principals import Principal, refused
from wheelgate.config.identity import Role
from wheelgate.config.settings import Settings
from wheelgate.core.grants import Action, Grant
from wheelgate.core.names import printable

Claims = Mapping[str, Any]
"""Of a workload's ID token, once its signature, issuer, audience and times have been checked."""

_JOB_NAMES = ("repository", "project_path", "sub")
_JOB_DETAILS = {
    "workflow": "workflow",
    "ci_config_ref_uri": "workflow",
    "run_id": "run",
    "pipeline_id": "run",
    "job_id": "job",
    "ref": "ref",
}


class Roles:
    """Works grants out. Nothing here is stored, so editing a role changes everyone who has it."""

    def __init__(self, settings: Settings) -> None:
        self.by_name = settings.role
        self._graph = settings.graph
        self._grants = {
            name: self.expand(map(Grant.parse, role.grants)) for name, role in settings.role.items()
        }

    def expand(self, grants: Iterable[Grant]) -> tuple[Grant, ...]:
        """Access is checked layer by layer, so a grant on an overlay also reads its layers, and
        does all that it says in the one that takes its uploads."""
        return tuple(dict.fromkeys(each for grant in grants for each in self._through(grant)))

    def of_groups(self, groups: Iterable[str]) -> list[str]:
        member_of = {"*", *(group.casefold() for group in groups)}
        return [
            name
            for name, role in self.by_name.items()
            if any(group.casefold() in member_of for group in role.groups)
        ]

    def grants(
        self, names: Iterable[str], issued_at: float | None, now: float
    ) -> tuple[tuple[Grant, ...], float]:
        """Of the roles that a token issued then is young enough for, and until when."""
        grants: list[Grant] = []
        until = math.inf
        for name in filter(self.by_name.__contains__, names):
            age = self.by_name[name].max_token_age
            ends = math.inf if age is None or issued_at is None else issued_at + age
            if now < ends:
                grants += self._grants[name]
                until = min(until, ends)
        return tuple(grants), until

    def longest_life(self, names: Iterable[str]) -> float:
        """How long a token can go on having one of these roles."""
        return max((self.by_name[name].max_token_age or math.inf for name in names), default=0)

    def job(self, claims: Claims, expires: float) -> Principal:
        """The workload with these claims. If it has no role, the refusal names the claim."""
        issued = {n: r for n, r in self.by_name.items() if r.issuer and r.issuer == claims["iss"]}
        failures = {name: _mismatches(role, claims) for name, role in issued.items()}
        names = [name for name, failed in failures.items() if not failed]
        if not names:
            # The value is the job's own. What the role wants may be a private name.
            key = min([*failures.values()] or [["iss"]], key=len)[0]
            value = f"is {_text(claim(claims, key))!r}" if claim(claims, key) else "is missing"
            return refused(f"The ID token matches no role: its claim {key} {value}")
        name = next((_text(claims[key]) for key in _JOB_NAMES if claims.get(key)), "job")
        details = [f"{word} {_text(claims[k])}" for k, word in _JOB_DETAILS.items() if k in claims]
        return Principal(
            name,
            self.grants(names, None, 0)[0],
            via=", ".join([f"job as {' '.join(names)}", *details]),
            key=f"job {claims['iss']} {name} {claims.get('run_id') or claims.get('pipeline_id')}",
            expires=expires,
            valid_until=expires,
        )

    def _through(self, grant: Grant) -> Iterator[Grant]:
        yield grant
        graph = self._graph
        for name in graph if grant.index_glob.strip("*") else ():
            for layer in graph.tree(name)[1:] if fnmatchcase(name, grant.index_glob) else ():
                action = grant.action if layer == graph.upload_target(name) else Action.READ
                yield Grant(action, layer, grant.project_glob)


def _text(value: object) -> str:
    return " ".join(printable(str(value)).split())[:200]


def claim(claims: Claims, key: str) -> Any:
    """A `/` reaches into an object, as in `kubernetes.io/namespace`."""
    if key in claims:
        return claims[key]
    outer, slash, inner = key.partition("/")
    nested = claims.get(outer)
    return claim(nested, inner) if slash and isinstance(nested, dict) else None


def _mismatches(role: Role, claims: Claims) -> list[str]:
    def matches(value: object, glob: str) -> bool:
        if isinstance(value, list):
            return any(matches(each, glob) for each in value)
        text = str(value).lower() if isinstance(value, bool) else value
        return isinstance(text, str | int) and fnmatchcase(str(text), glob)

    return [key for key, glob in role.claims.items() if not matches(claim(claims, key), glob)]

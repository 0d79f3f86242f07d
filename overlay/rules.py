"""Matching rules, which are names or globs with optional versions, against releases."""

import fnmatch
from collections.abc import Iterable, Sequence

from wheelgate.config.rules import Rule, parse_rule
from wheelgate.core.names import NameSet, NormalizedName, fold, parse_version


class Rules:
    """Rules indexed by project name, as there may be thousands."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._exact: dict[str, list[Rule]] = {}
        self._globbed: list[Rule] = []
        for rule in map(parse_rule, texts):
            is_glob = "*" in rule.glob or "?" in rule.glob
            (self._globbed if is_glob else self._exact.setdefault(fold(rule.glob), [])).append(rule)
        self._any_glob = NameSet(rule.glob for rule in self._globbed)

    def of(self, project: NormalizedName) -> list[Rule]:
        globbed = self._globbed if project in self._any_glob else ()
        matching = [rule for rule in globbed if fnmatch.fnmatchcase(project, fold(rule.glob))]
        return self._exact.get(project, []) + matching


def first_match(rules: Sequence[Rule], version: str, if_unreadable: bool) -> Rule | None:
    parsed = parse_version(version)
    for rule in rules:
        if rule.versions is None or (
            rule.versions.contains(parsed, prereleases=True) if parsed else if_unreadable
        ):
            return rule
    return None

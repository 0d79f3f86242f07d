"""The rules of `allow`, `deny` and `min_age_exempt`: a name or glob, and perhaps versions."""

import re
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet

MAX_RULE = 4000
"""Python makes no integer of a version's number that is much longer."""
_RULE = re.compile(r"\s*+([A-Za-z0-9._*?-]++)\s*+(?:\[[^]]*+\])?+\s*+\(?+([^()]*+)\)?\s*+")


class Rule(NamedTuple):
    """A parsed rule: a glob over names, and the versions that it covers."""

    text: str
    glob: str
    versions: "SpecifierSet | None"


def parse_rule(text: str) -> Rule:
    """Raises ValueError."""
    # Slow to import, and needed only with a policy.
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    if len(text) > MAX_RULE:
        raise ValueError(f"the rule {text[:40]!r}… has more than {MAX_RULE:,} characters")
    try:
        if match := _RULE.fullmatch(text):
            return Rule(
                text.strip(), match[1], SpecifierSet(match[2]) if match[2].strip() else None
            )
    except InvalidSpecifier:
        pass
    raise ValueError(f'{text!r} is not a name or glob with optional versions, such as "urllib3<2"')

"""Telling a blocked file from a missing one, for clients and for prefetch alike."""

from wheelgate.core.errors import Blocked
from wheelgate.core.model import Lookup
from wheelgate.upstream.index import NOT_CACHED


def blocking_rule(found: Lookup, filename: str, key: str | None = None) -> str | None:
    """The rule that keeps a file off the page. None if it is only missing, or not cached."""
    for exclusion in found.excluded:
        file = exclusion.file
        is_same = file.filename == filename and (key is None or file.has_key(key))
        if is_same and exclusion.rule != NOT_CACHED:
            return "; ".join(exclusion.rules)
    return None


def blocked_error(what: str, rule: str, project: str = "") -> Blocked:
    return Blocked(f"{what} is blocked: {rule}", project)

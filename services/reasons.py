"""The reason that a person gives for an act."""

from wheelgate.core.errors import Invalid
from wheelgate.core.names import printable

MAX_REASON = 1000


def clean_reason(reason: str, is_required: bool = False) -> str:
    """As one line of printable text."""
    if len(reason) > MAX_REASON:
        raise Invalid(f"A reason is at most {MAX_REASON:,} characters")
    cleaned = " ".join(printable(reason).split())
    if is_required and not cleaned:
        raise Invalid("Give a reason")
    return cleaned

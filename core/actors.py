"""Who made a change, as the logs name them."""

from typing import NamedTuple


class Actor(NamedTuple):
    """A token, a person, a job, or a part of wheelgate itself."""

    name: str
    via: str | None = None
    """What tells it from others of that name: a token's id, or a job's workflow and run."""

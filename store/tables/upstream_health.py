"""How each upstream last answered, as all processes have seen it."""

from collections.abc import Mapping

from msgspec import Struct
from sqlalchemy import Connection

from wheelgate.store.tables import state


class Outcomes(Struct, frozen=True):
    """The latest success and failure of one kind of request."""

    succeeded_at: float = 0
    failed_at: float = 0
    failing_since: float = 0
    """The first failure after the latest success."""
    reason: str = ""
    is_outage: bool = False
    """The upstream was out of reach, as opposed to giving a wrong answer."""

    @property
    def is_failing(self) -> bool:
        return self.failed_at > self.succeeded_at

    def merged(self, other: "Outcomes") -> "Outcomes":
        succeeded_at = max(self.succeeded_at, other.succeeded_at)
        last = max(other, self, key=lambda each: each.failed_at)
        failures = (at for each in (self, other) for at in (each.failing_since, each.failed_at))
        since = min((at for at in failures if at > succeeded_at), default=0)
        return Outcomes(succeeded_at, last.failed_at, since, last.reason, last.is_outage)


def get(connection: Connection, upstream: str) -> dict[str, Outcomes]:
    """By the kind of request."""
    return state.get(connection, f"health {upstream}", dict[str, Outcomes]) or {}


def combined(*reports: Mapping[str, Outcomes]) -> dict[str, Outcomes]:
    total: dict[str, Outcomes] = {}
    for report in reports:
        for kind, outcomes in report.items():
            total[kind] = total.get(kind, Outcomes()).merged(outcomes)
    return total


def add(connection: Connection, upstream: str, seen: Mapping[str, Outcomes]) -> None:
    state.put(connection, f"health {upstream}", combined(get(connection, upstream), seen))

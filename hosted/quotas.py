"""The limit on the bytes that a hosted index holds."""

from sqlalchemy import Connection

from wheelgate.config.graph import IndexGraph
from wheelgate.config.indexes import HostedSettings
from wheelgate.core.errors import TooLarge
from wheelgate.core.units import Size
from wheelgate.store.tables import hosted


def quota_of(graph: IndexGraph, index: str) -> Size | None:
    settings = graph.get(index)
    return settings.quota if isinstance(settings, HostedSettings) else None


def require_within(connection: Connection, index: str, quota: Size | None) -> None:
    """Call it in the transaction that added files. There is one writer, so the sum is exact."""
    if quota is not None and (excess := hosted.stored_size(connection, index) - quota) > 0:
        raise TooLarge(past_quota(index, quota, excess))


def past_quota(index: str, quota: Size, excess: int) -> str:
    return (
        f"This would take {index} {Size(excess)} past its quota of {quota}; delete files "
        "permanently, or have an admin raise the quota"
    )

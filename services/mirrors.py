"""Syncing a follower on request."""

from typing import TYPE_CHECKING

from wheelgate.auth.principals import Principal
from wheelgate.core.grants import Action
from wheelgate.overlay.registry import Indexes
from wheelgate.store.blobs.copying import Progress

if TYPE_CHECKING:
    from wheelgate.hosted.replication.copier import SyncReport


async def sync_follower(
    indexes: Indexes, principal: Principal, index: str, progress: Progress, dry_run: bool
) -> "SyncReport":
    principal.require(Action.ADMIN, index)
    return await indexes.follower(index).sync(progress, dry_run)

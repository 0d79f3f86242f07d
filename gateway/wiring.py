"""The one place where the parts are put together, for the server and the commands alike."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass

from config.settings import Settings
from config.validation import check_layer_order
from gateway.access import Access
from gateway.indexes import Indexes
from protocol.tally import Tally, new_tally
from store.store import Store, open_store
from upstream.marks import Marks

FILL_PATIENCE = 2.0


@dataclass(frozen=True)
class Gateway:
    """What one reading of the settings makes. A reload makes another on the same store."""

    settings: Settings
    store: Store
    marks: Marks
    tally: Tally
    indexes: Indexes
    access: Access


def wire(settings: Settings, store: Store, marks: Marks, tally: Tally) -> Gateway:
    indexes = Indexes(settings, store, marks, tally)
    public = [name for name, index in indexes.cached.items() if not index.mirrors.is_private]
    check_layer_order(settings, public)
    keyed = [name for name, client in indexes.clients.items() if client.credentials.exist]
    return Gateway(settings, store, marks, tally, indexes, Access(settings, keyed))


@asynccontextmanager
async def open_gateway(settings: Settings) -> AsyncIterator[Gateway]:
    with closing(open_store(settings)) as store:
        gateway = wire(settings, store, Marks(settings.redis), new_tally())
        try:
            yield gateway
        finally:
            await gateway.indexes.close(FILL_PATIENCE)
            await gateway.marks.close()

"""The store's integrity check: rows against blobs, and derived values against their sources."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from msgspec import Struct, field

from wheelgate.auth.principals import Principal
from wheelgate.core.errors import WheelgateError
from wheelgate.core.grants import Action
from wheelgate.overlay.registry import Indexes
from wheelgate.services.maintenance import repair
from wheelgate.store.blobs import inventory, references
from wheelgate.store.blobs.copying import Progress, for_each
from wheelgate.store.db.changes import EVERYTHING, invalidate
from wheelgate.store.staging import discard_staged
from wheelgate.store.store import Store
from wheelgate.store.tables import integrity

READERS = 4


class Report(Struct):
    """The outcome of a check."""

    files: int = 0
    pages: int = 0
    unused: int = 0
    """Blobs that no row refers to. A crash leaves them, and so does an upload under way."""
    faults: list[str] = field(default_factory=list)
    repaired: list[str] = field(default_factory=list)


class _Fault(NamedTuple):
    text: str
    repair: Callable[[], Awaitable[None]]


async def check_store(
    store: Store, indexes: Indexes, principal: Principal, should_repair: bool, progress: Progress
) -> Report:
    principal.require(Action.ADMIN, None)
    report = Report()
    report.pages, damaged = await store.db.read(integrity.damaged_pages)
    # In the order of repair: a file is found through its page, and metadata in its file.
    faults = [
        _Fault(
            f"The page of {name or '/'} in {index} is damaged",
            partial(repair.page, store, indexes, index, name),
        )
        for index, name in damaged
    ]
    faults += await _check_blobs(store, indexes, report, progress)
    for row in await store.db.read(integrity.without_metadata):
        text = f"The metadata of {row.filename} in {row.index_name} is missing or damaged"
        faults.append(_Fault(text, partial(repair.metadata, store, row)))
    if await store.db.read(integrity.is_total_wrong):
        faults.append(
            _Fault(
                "The cache's total size is miscounted",
                partial(store.db.write, integrity.recount_total),
            )
        )
    for fault in faults:
        try:
            if should_repair:
                await fault.repair()
            (report.repaired if should_repair else report.faults).append(fault.text)
        except WheelgateError as error:
            report.faults.append(f"{fault.text}, and cannot be repaired: {error}")
    stored = await asyncio.to_thread(lambda: list(store.blobs.every()))
    unused = await store.db.read(references.unreferenced, stored)
    report.unused = len(unused)
    if should_repair:
        await store.db.write(references.release, store.blobs, unused)
        await discard_staged(store)
        # A removal from S3 follows the write, and so cannot fail it.
        left = await asyncio.to_thread(lambda: set(store.blobs.every()).intersection(unused))
        if stuck := await store.db.read(references.unreferenced, left):
            report.faults.append(f"{len(stuck)} unused blobs could not be removed")
    if report.repaired:
        await store.db.write(invalidate, EVERYTHING)
    return report


async def _check_blobs(
    store: Store, indexes: Indexes, report: Report, progress: Progress
) -> list[_Fault]:
    faults = []
    blobs = (await store.db.read(inventory.take)).blobs

    async def one(sha256: str) -> None:
        users = blobs[sha256]
        if await inventory.is_lost(store, sha256, users.size):
            how = "damaged" if await asyncio.to_thread(store.blobs.has, sha256) else "missing"
            fix = partial(repair.blob, store, indexes, sha256, users)
            faults.append(_Fault(f"{users.label} is {how}", fix))

    await for_each(blobs, one, READERS, progress)
    report.files = len(blobs)
    return sorted(faults, key=lambda fault: fault.text)

"""Group commit: writes that wait at the same time share one transaction and one sync."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class GroupCommit(Generic[Item, Result]):
    """A queue of items for one kind of write. A group is whatever arrived during the last one."""

    def __init__(self, write: Callable[[list[Item]], Awaitable[list[Result]]]) -> None:
        self._write = write
        self._waiting: dict[asyncio.Future[Result], Item] = {}
        self._task: asyncio.Task[None] | None = None

    async def submit(self, item: Item) -> Result:
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting[future] = item
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())
        return await future

    async def _drain(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting, {}
            try:
                await self._commit(group)
            except asyncio.CancelledError:
                for future in (*group, *self._waiting):
                    future.cancel()
                raise

    async def _commit(self, group: dict[asyncio.Future[Result], Item]) -> None:
        futures = [future for future in group if not future.done()]
        if not futures:
            return
        try:
            results = await self._write([group[future] for future in futures])
        except Exception as error:
            if len(futures) > 1:  # Each alone, so that only those at fault fail.
                await asyncio.gather(*(self._commit({each: group[each]}) for each in futures))
            elif not futures[0].done():
                futures[0].set_exception(error)
        else:
            for future, result in zip(futures, results, strict=True):
                if not future.done():
                    future.set_result(result)

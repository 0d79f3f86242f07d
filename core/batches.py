"""Batching of long work, so that no single call into C holds the interpreter for long."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

from wheelgate.core.cpu import yield_to_loop

T = TypeVar("T")


def batches(items: Iterable[T], size: int = 500) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
        yield_to_loop()


def yielding(items: Iterable[T]) -> Iterator[T]:
    """The same items, giving way to the event loop between batches of them."""
    return chain.from_iterable(batches(items))

"""Showing a long list a page at a time."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")


class Slice(NamedTuple, Generic[T]):
    """One page of a long list."""

    items: Sequence[T]
    number: int
    last: int
    total: int


def sliced(items: Sequence[T], number: int | None, size: int) -> Slice[T]:
    last = max(1, -(-len(items) // size))
    number = min(number or 1, last)
    return Slice(items[(number - 1) * size : number * size], number, last, len(items))

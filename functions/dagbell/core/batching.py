"""Cuts a stream into batches that respect a service's limits."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def batches(
    items: Iterable[T],
    *,
    max_count: float = math.inf,
    max_size: float = math.inf,
    size: Callable[[T], int] = lambda _: 0,
    distinct: Callable[[T], Hashable] | None = None,
) -> Iterator[list[T]]:
    """Batch the items in order.

    An oversized item gets a batch of its own, and no batch holds two items with the same `distinct`
    key.
    """
    batch: list[T] = []
    keys: set[Hashable] = set()
    total = 0
    for item in items:
        item_size = size(item)
        repeats = distinct is not None and distinct(item) in keys
        if batch and (repeats or len(batch) >= max_count or total + item_size > max_size):
            yield batch
            batch, keys, total = [], set(), 0
        batch.append(item)
        total += item_size
        if distinct is not None:
            keys.add(distinct(item))
    if batch:
        yield batch

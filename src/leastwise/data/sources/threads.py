"""Working on a few items at once. NumPy and Polars release the interpreter's lock as they work."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")

THREADS = min(os.cpu_count() or 1, 4)  # each holds an item, and memory's speed soon sets the pace


def in_threads(work: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """Like `map`, but a few items ahead. The items themselves are made in the caller's thread."""
    items = iter(items)
    first = list(itertools.islice(items, 2))
    if len(first) < 2:
        yield from map(work, first)
        return
    pool = ThreadPoolExecutor(THREADS)
    try:
        started = (pool.submit(work, item) for item in itertools.chain(_drained(first), items))
        waiting = deque(itertools.islice(started, THREADS))
        while waiting:
            waiting.extend(itertools.islice(started, 1))
            yield waiting.popleft().result()
    finally:  # an abandoned generator may be closed from one of these very threads
        pool.shutdown(wait=False, cancel_futures=True)


def _drained(items: list[T]) -> Iterator[T]:
    while items:
        yield items.pop(0)

"""This module maps a function over items in a few threads.

Threads help because NumPy and Polars release the interpreter's lock while they work.
"""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")

# More threads would gain little, since memory bandwidth soon limits the speed, and each thread
# holds one more item in memory.
THREADS = min(os.cpu_count() or 1, 4)


def in_threads(work: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """Yield `work(item)` for each item in order, while threads work on the next few items.

    The iterable itself is advanced in the caller's thread. A single item starts no threads.
    """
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
    """Yield the items while removing them from the list, so that their memory can be freed."""
    while items:
        yield items.pop(0)

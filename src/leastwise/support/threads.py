"""This module shares work among the processor's cores.

Threads help because NumPy and Polars release the interpreter's lock while they work. BLAS has
threads of its own, which would compete with these, and so it is held to one while these run.
"""

import contextvars
import functools
import itertools
import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

T = TypeVar("T")
U = TypeVar("U")


def _allowed_cores() -> int:
    """Return the number of threads that the environment asks for, or else that of the cores.

    Dask and joblib set OMP_NUM_THREADS in their workers, which already fill the cores.
    """
    asked = os.environ.get("LEASTWISE_THREADS") or os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal():
        return max(int(asked), 1)
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


CORES = _allowed_cores()
# In most work, any more threads than this would only queue for the interpreter's lock.
THREADS = min(CORES, 4)
_running: set[int] = set()  # These threads, of any pool, are now at work on an item.
_blas_holder = threading.Lock()


def threads_for(width: int, rows: float = math.inf) -> int:
    """Return how many threads should multiply so many rows of this many columns.

    The wider the rows, the more of the time is spent in BLAS, without the interpreter's lock. If
    other tasks are under way, as when this is one of several chunks, they share the threads.
    """
    # BLAS shares a wide product among its own threads, which spin for a tenth of a second after any
    # use. Other threads must compete with those, and so gain only if the work is long.
    if width > 48 and rows * width <= 2**24:
        return 1
    useful = min(CORES, max(THREADS, min(width // 16, 16)))
    return max(useful // max(len(_running), 1), 1)


def threads_for_triangles(width: int) -> int:
    """Return how many threads should share some factorizations of matrices this wide.

    Narrow ones spend their time in Python, where only one thread can run. Very wide ones take much
    memory, and keep BLAS's own threads busy.
    """
    return threads_for(width) if 150 < width <= 1000 else 1


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Have BLAS do its work in the thread that calls it, for as long as this context lasts.

    The limit usually holds for the whole process, and only the thread that set it can lift it. So
    while one caller holds it, any other does nothing.
    """
    if not _blas_holder.acquire(blocking=False):
        yield
        return
    try:
        with _blas_libraries("scipy.linalg" in sys.modules).limit(limits=1):
            yield
    finally:
        _blas_holder.release()


def _limit_own_blas() -> None:
    """Limit a new thread of a pool, for MKL, which keeps a separate limit for each thread."""
    _blas_libraries("scipy.linalg" in sys.modules).select(internal_api="mkl").limit(limits=1)


@functools.cache
def _blas_libraries(is_scipy_loaded: bool) -> Any:
    """Return the BLAS libraries in use. SciPy brings its own, so loading it means a new search."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def in_threads(
    work: Callable[[T], U], items: Iterable[T], threads: int = THREADS, uses_blas: bool = True
) -> Iterator[U]:
    """Yield `work(item)` for each item in order, while threads work on the next few items.

    The iterable itself is advanced in the caller's thread. A single item starts no threads. The
    work sees the caller's context, such as NumPy's handling of overflow.
    """
    items = iter(items)
    first = list(itertools.islice(items, 2 if threads > 1 else 0))
    items = itertools.chain(_drained(first), items)
    if len(first) < 2:
        yield from map(work, items)
        return

    def counted(item: T) -> U:
        _running.add(threading.get_ident())
        try:
            return work(item)
        finally:
            _running.discard(threading.get_ident())

    pool = ThreadPoolExecutor(threads, initializer=_limit_own_blas if uses_blas else None)
    try:
        with one_blas_thread() if uses_blas else nullcontext():
            started = (pool.submit(contextvars.copy_context().run, counted, x) for x in items)
            waiting = deque(itertools.islice(started, threads))
            while waiting:
                waiting.extend(itertools.islice(started, 1))
                yield waiting.popleft().result()
    finally:  # An abandoned generator may be closed from one of these very threads.
        pool.shutdown(wait=False, cancel_futures=True)


def _drained(items: list[T]) -> Iterator[T]:
    """Yield the items while removing them from the list, so that their memory can be freed."""
    while items:
        yield items.pop(0)

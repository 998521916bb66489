"""This module runs a pass as a Dask graph, on whatever scheduler the user has set up.

Each partition is reduced to one result, and the results are merged in a tree. A partition does not
know the position of its first row until some pass has counted the rows of all partitions. A task
that asks too early raises `PositionUnknownError`, and its pass is run again with the counts.
"""

import functools
import itertools
import operator
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import dask

from leastwise.data.sources.addresses import raise_without_credentials
from leastwise.data.sources.chunk import Chunk, PositionUnknownError
from leastwise.data.sources.source import Merge, Names, Source, T, Task
from leastwise.support.display.progress import progress
from leastwise.support.errors import CHANGED_DATA, LeastwiseError

# A reader takes a partition and the position of its first row, if known, and yields its chunks.
Reader: TypeAlias = Callable[[Any, int | None], Iterator[Chunk]]

FAN_IN = 8  # the number of results that each node of the tree merges
# `map` brings unmerged results back to the client, so it computes only this many at a time.
PARTITIONS_AT_ONCE = 8


class ScheduledSource(Source):
    """This is the base of sources that run on Dask. A subclass gives `partitions` and `reader`."""

    def __init__(self) -> None:
        # The lengths of the partitions are remembered to spare a pass. They are keyed by the number
        # of partitions, because Dask may fuse partitions differently for other columns.
        self._lengths: dict[int, list[int]] = {}

    @abstractmethod
    def partitions(self, columns: Names) -> list[Any]:
        """Return a delayed object for each partition, in the order of the rows."""

    @abstractmethod
    def reader(self, columns: Names, most: int) -> Reader:
        """Return a function that cuts a partition into chunks.

        The function is sent to the workers, so it must not refer to the source.
        """

    def _reduce(self, task: Task[T], columns: Names, most: int, merge: Merge[T]) -> T:
        work = functools.partial(_reduce_partition, self.reader(columns, most), task, merge)
        level = self._tasks(work, columns)
        while len(level) > 1:
            groups = (level[i : i + FAN_IN] for i in range(0, len(level), FAN_IN))
            level = [dask.delayed(_merge)(graph_node(merge), *group) for group in groups]
        (outcome,) = _compute(level)
        if isinstance(outcome.value, LeastwiseError):
            raise outcome.value
        if self._lengths.setdefault(len(outcome.lengths), outcome.lengths) != outcome.lengths:
            raise LeastwiseError(CHANGED_DATA)
        if isinstance(outcome.value, PositionUnknownError):
            return self._reduce(task, columns, most, merge)
        result: T = outcome.value
        return result

    def _map(self, task: Task[T], columns: Names, most: int) -> Iterator[T]:
        reader = self.reader(columns, most)
        work = functools.partial(_reduce_partition, reader, lambda c: [task(c)], list.__add__)
        tasks = self.positioned_tasks(work, columns)
        for first in range(0, len(tasks), PARTITIONS_AT_ONCE):
            for outcome in _compute(tasks[first : first + PARTITIONS_AT_ONCE]):
                yield from _unless_error(outcome.value)

    def count(self) -> int:
        return sum(next(iter(self._lengths.values()))) if self._lengths else super().count()

    def positioned_tasks(self, work: Callable[[Any, int | None], Any], columns: Names) -> list[Any]:
        """Return a delayed `work(partition, start)` for each partition, with `start` known.

        If the partitions have not been counted yet, this makes a pass to count them.
        """
        if len(self.partitions(columns)) not in self._lengths:
            self.reduce(lambda chunk: None, lambda *_: None, columns)
        return self._tasks(work, columns)

    def _tasks(self, work: Callable[[Any, int | None], Any], columns: Names) -> list[Any]:
        """Return a delayed `work(partition, start)` for each partition. `start` may be None."""
        parts, shared = self.partitions(columns), graph_node(work)
        lengths = self._lengths.get(len(parts))
        starts = [None] * len(parts) if lengths is None else itertools.accumulate([0, *lengths])
        return [
            dask.delayed(operator.call)(shared, part, start)
            for part, start in zip(parts, starts, strict=False)
        ]


@dataclass(frozen=True)
class _Outcome:
    """An outcome is the result of some partitions, or their error, with their numbers of rows.

    Errors are returned and not raised, so that the user sees the one from the earliest rows,
    whichever worker finishes first.
    """

    value: Any
    lengths: list[int]


def _reduce_partition(
    reader: Reader, task: Task[T], merge: Merge[T], partition: Any, start: int | None
) -> _Outcome:
    """Run the task on each chunk of one partition, merge the results, and count the rows."""
    sizes = []

    def counted() -> Iterator[Chunk]:
        for chunk in reader(partition, start):
            sizes.append(chunk.size)
            yield chunk

    chunks = counted()
    value = _folded(merge, map(task, chunks))
    if isinstance(value, PositionUnknownError):
        # The second try needs this partition's length, so the remaining chunks are still read.
        value = _folded(lambda first, _: first, itertools.chain([value], chunks))
    return _Outcome(value, [sum(sizes)])


def _merge(merge: Merge[T], *outcomes: _Outcome) -> _Outcome:
    results = (_unless_error(outcome.value) for outcome in outcomes)
    return _Outcome(_folded(merge, results), [n for outcome in outcomes for n in outcome.lengths])


def _folded(merge: Merge[T], results: Iterator[T]) -> Any:
    """Return the merged results, or the first expected error that computing them raises."""
    try:
        return functools.reduce(merge, results)
    except (LeastwiseError, PositionUnknownError) as error:
        return error


def _unless_error(value: Any) -> Any:
    if isinstance(value, Exception):
        raise value
    return value


def graph_node(value: Any) -> Any:
    """Return one node of the graph that holds the value, however many tasks use it.

    The value is hidden in a function, so that Dask does not search or hash it.
    """
    return dask.delayed(lambda: value, pure=False)()


def _compute(tasks: Sequence[Any]) -> Sequence[_Outcome]:
    """Compute the tasks, with a progress bar.

    Each scheduler reports progress in its own way, so the bar shows only the time that has passed.
    """
    finished = threading.Event()

    def tick() -> None:
        with progress() as report:
            while not finished.wait(0.25):
                report(None)

    threading.Thread(target=tick, daemon=True).start()
    try:
        outcomes: Sequence[_Outcome] = dask.compute(*tasks)
    except OSError as error:
        raise_without_credentials(f"Cannot read the data: {error}", error)
    finally:
        finished.set()
    return outcomes

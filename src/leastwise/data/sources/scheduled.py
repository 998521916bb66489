"""Passes as Dask graphs: a result for each partition, merged in a tree by the user's scheduler."""

import functools
import itertools
import operator
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import dask

from leastwise.data.sources.chunk import Chunk, PositionUnknownError
from leastwise.data.sources.source import Merge, Names, Source, T, Task
from leastwise.support.display.progress import progress
from leastwise.support.errors import CHANGED_DATA, LeastwiseError

# From a partition and the row at which it starts, if that is known, to its chunks.
Reader: TypeAlias = Callable[[Any, int | None], Iterator[Chunk]]

FAN_IN = 8
PARTITIONS_AT_ONCE = 8  # when results for every row do come back to the client


class ScheduledSource(Source):
    def __init__(self) -> None:
        # Remembered to spare a pass. Dask may fuse partitions differently for other columns.
        self._lengths: dict[int, list[int]] = {}

    @abstractmethod
    def partitions(self, columns: Names) -> list[Any]:
        """Delayed objects, in order."""

    @abstractmethod
    def reader(self, columns: Names, most: int) -> Reader:
        """It travels to the workers, so it must not hold the source."""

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
        """A task for each partition, told where it starts. The first time, that takes a pass."""
        if len(self.partitions(columns)) not in self._lengths:
            self.reduce(lambda chunk: None, lambda *_: None, columns)
        return self._tasks(work, columns)

    def _tasks(self, work: Callable[[Any, int | None], Any], columns: Names) -> list[Any]:
        parts, shared = self.partitions(columns), graph_node(work)
        lengths = self._lengths.get(len(parts))
        starts = [None] * len(parts) if lengths is None else itertools.accumulate([0, *lengths])
        return [dask.delayed(operator.call)(shared, *x) for x in zip(parts, starts, strict=False)]


@dataclass(frozen=True)
class _Outcome:
    """A result or an error. Errors travel as values, so that the earliest one is reported."""

    value: Any
    lengths: list[int]


def _reduce_partition(
    reader: Reader, task: Task[T], merge: Merge[T], partition: Any, start: int | None
) -> _Outcome:
    sizes = []

    def counted() -> Iterator[Chunk]:
        for chunk in reader(partition, start):
            sizes.append(chunk.size)
            yield chunk

    chunks = counted()
    value = _folded(merge, map(task, chunks))
    if isinstance(value, PositionUnknownError):  # the length is needed for the second try
        value = _folded(lambda first, _: first, itertools.chain([value], chunks))
    return _Outcome(value, [sum(sizes)])


def _merge(merge: Merge[T], *outcomes: _Outcome) -> _Outcome:
    results = (_unless_error(outcome.value) for outcome in outcomes)
    return _Outcome(_folded(merge, results), [n for outcome in outcomes for n in outcome.lengths])


def _folded(merge: Merge[T], results: Iterator[T]) -> Any:
    try:
        return functools.reduce(merge, results)
    except (LeastwiseError, PositionUnknownError) as error:
        return error


def _unless_error(value: Any) -> Any:
    if isinstance(value, Exception):
        raise value
    return value


def graph_node(value: Any) -> Any:
    """One node of the graph that holds the value as it is, however many tasks use it."""
    return dask.delayed(lambda: value, pure=False)()


def _compute(tasks: Sequence[Any]) -> Sequence[_Outcome]:
    """No two schedulers report progress alike, so the bar shows only the time passing."""
    finished = threading.Event()

    def tick() -> None:
        with progress() as report:
            while not finished.wait(0.25):
                report(None)

    threading.Thread(target=tick, daemon=True).start()
    try:
        outcomes: Sequence[_Outcome] = dask.compute(*tasks)
    except OSError as error:
        raise LeastwiseError(f"Cannot read the data: {error}") from error
    finally:
        finished.set()
    return outcomes

"""A Dask frame, as a source. The user's own scheduler runs every task."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from leastwise.arrays import Matrix
from leastwise.data.chunk import Chunk, PositionUnknownError
from leastwise.data.columns import Column, Factor, is_missing
from leastwise.data.frames import PandasFrame
from leastwise.data.source import CHUNK_ROWS, ChunkTask, Source, T, slices
from leastwise.display.progress import Progress
from leastwise.errors import LeastwiseError

FAN_IN = 8
PARTITIONS_AT_ONCE = 16  # when rows do come back to the client


class DaskSource(Source):
    def __init__(self, frame: Any) -> None:
        self.frame = frame.copy()
        self.names = [str(name) for name in frame.columns]
        self._lengths: list[int] | None = None  # learnt by the first pass

    def schema(self, columns: Sequence[str]) -> Chunk:
        meta = self.frame._meta
        declared = next(self._reader(columns, CHUNK_ROWS).chunks(meta, 0))
        objects = [
            str(k) for k, kind in meta.dtypes.items() if str(kind) == "object" and str(k) in columns
        ]
        # Only its values say what an `object` column holds.
        found = self.reduce(_kinds, dict.__or__, objects) if objects else {}
        return replace(declared, columns={**declared.columns, **found})

    def reduce(
        self,
        task: ChunkTask[T],
        merge: Callable[[T, T], T],
        columns: Sequence[str],
        rows: int = CHUNK_ROWS,
    ) -> T:
        # One node of the graph holds the task, however many partitions use it.
        work = _node(functools.partial(_reduce_partition, self._reader(columns, rows), task, merge))
        level = [dask.delayed(_call)(work, *partition) for partition in self._partitions(columns)]
        while len(level) > 1:
            groups = (level[i : i + FAN_IN] for i in range(0, len(level), FAN_IN))
            level = [dask.delayed(functools.partial(_merge, merge), "merge")(*g) for g in groups]
        (outcome,) = _compute(level)
        if self._lengths not in (None, outcome.lengths):
            raise LeastwiseError("The Dask frame has changed since the fit. Fit the model again.")
        self._lengths = outcome.lengths
        if isinstance(outcome.value, PositionUnknownError):
            return self.reduce(task, merge, columns, rows)
        result: T = _unless_error(outcome.value)
        return result

    def map(
        self, task: ChunkTask[T], columns: Sequence[str], rows: int = CHUNK_ROWS
    ) -> Iterator[T]:
        self.count()
        listed = functools.partial(
            _reduce_partition, self._reader(columns, rows), lambda c: [task(c)], list.__add__
        )
        work = _node(listed)
        tasks = [dask.delayed(_call)(work, *partition) for partition in self._partitions(columns)]
        for first in range(0, len(tasks), PARTITIONS_AT_ONCE):
            for outcome in _compute(tasks[first : first + PARTITIONS_AT_ONCE]):
                yield from _unless_error(outcome.value)

    def count(self) -> int:
        return super().count() if self._lengths is None else sum(self._lengths)

    def extended(
        self, added: Sequence[str], task: ChunkTask[Matrix], columns: Sequence[str], rows: int
    ) -> Any:
        reader = self._reader(columns, rows)

        def extend(partition: Any, start: int) -> Any:
            values = np.hstack([task(chunk) for chunk in reader.chunks(partition, start)])
            return partition.assign(**dict(zip(added, values, strict=True)))

        self.count()
        work = _node(extend)
        parts = [
            dask.delayed(_call)(work, *partition) for partition in self._partitions(self.names)
        ]
        meta = self.frame._meta.assign(**dict.fromkeys(added, np.nan))
        return dd.from_delayed(parts, meta=meta, divisions=self.frame.divisions, verify_meta=False)

    def _partitions(self, columns: Sequence[str]) -> list[tuple[Any, int | None]]:
        """Each partition, with the row at which it starts if that is known yet."""
        keys = [key for key in self.frame.columns if str(key) in (columns or self.names[:1])]
        parts = self.frame[keys].to_delayed()
        if self._lengths is not None and len(self._lengths) != len(parts):
            self._lengths = None  # Dask fuses partitions differently for other columns
        starts = (
            [None] * len(parts)
            if self._lengths is None
            else itertools.accumulate([0, *self._lengths])
        )
        return list(zip(parts, starts, strict=False))

    def _reader(self, columns: Sequence[str], rows: int) -> "_PartitionReader":
        meta = self.frame._meta
        undeclared = [
            str(key)
            for key, kind in meta.dtypes.items()
            if isinstance(kind, pd.CategoricalDtype) and not self.frame[key].cat.known
        ]
        # An unnamed integer index often restarts in each partition, and so labels nothing.
        has_labels = meta.index.name is not None or meta.index.dtype.kind not in "iu"
        return _PartitionReader(list(columns), rows, has_labels, undeclared)


@dataclass(frozen=True)
class _PartitionReader:
    columns: list[str]
    rows: int
    has_labels: bool
    undeclared: list[str]  # categoricals whose categories differ from partition to partition

    def chunks(self, partition: Any, start: int | None) -> Iterator[Chunk]:
        frame = PandasFrame(partition)
        frame.has_labels = self.has_labels
        for run in slices(frame.height, self.rows, len(self.columns)):
            chunk = frame.chunk(self.columns, run, start)
            alphabetical = {
                name: Factor(column.codes, column.levels)
                for name, column in chunk.columns.items()
                if name in self.undeclared and isinstance(column, Factor)
            }
            yield replace(chunk, columns={**chunk.columns, **alphabetical})


@dataclass(frozen=True)
class _Outcome:
    """A result or an error. Errors travel as values, so that the earliest one is reported."""

    value: Any
    lengths: list[int]


def _kinds(chunk: Chunk) -> dict[str, Column]:
    return {
        name: column[:0] for name, column in chunk.columns.items() if not is_missing(column).all()
    }


def _reduce_partition(
    reader: _PartitionReader,
    task: ChunkTask[T],
    merge: Callable[[T, T], T],
    partition: Any,
    start: int | None,
) -> _Outcome:
    results = map(task, reader.chunks(partition, start))
    return _Outcome(_folded(merge, results), [len(partition)])


def _merge(merge: Callable[[T, T], T], *outcomes: _Outcome) -> _Outcome:
    results = (_unless_error(outcome.value) for outcome in outcomes)
    return _Outcome(_folded(merge, results), [n for outcome in outcomes for n in outcome.lengths])


def _folded(merge: Callable[[T, T], T], results: Iterator[T]) -> T | Exception:
    try:
        return functools.reduce(merge, results)
    except (LeastwiseError, PositionUnknownError) as error:
        return error


def _unless_error(value: Any) -> Any:
    if isinstance(value, Exception):
        raise value
    return value


def _node(function: Callable[..., Any]) -> Any:
    return dask.delayed(lambda: function, pure=False)()


def _call(function: Callable[..., T], *arguments: Any) -> T:
    return function(*arguments)


def _compute(tasks: Sequence[Any]) -> Sequence[_Outcome]:
    with Progress():
        try:
            outcomes: Sequence[_Outcome] = dask.compute(*tasks)
        except OSError as error:
            raise LeastwiseError(f"Cannot read the Dask frame: {error}") from error
    return outcomes

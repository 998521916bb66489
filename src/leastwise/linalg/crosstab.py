"""Cross-tabulations of two factors: the total weight of the rows in each pair of levels.

A table is dense or sparse, according to its size. The functions here accept either kind.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from leastwise.support.arrays import Indices, Matrix, Vector

# For some rows of data: the level of the first factor, that of the second, and any weights.
Pairs: TypeAlias = tuple[Indices, Indices, Vector | None]
Table: TypeAlias = Any  # This is a NumPy array, or one of SciPy's sparse arrays.

# A dense table with more cells than this holds its counts in single bytes, for as long as they fit.
_SMALL_CELLS = 2**22
# A dense table is multiplied in strips of about this many cells, because BLAS is slow to share a
# long thin product among threads.
_STRIP_CELLS = 2**15
# The search for connected sets reads about this many entries of a table at a time, at most.
_LINKS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Crosstab:
    """A cross-tabulation that is being built up, by merging those of chunks.

    Adding to a large table is slow. So new rows wait as plain pairs of levels, and are tabulated
    only when they number more than 1/32 of the entries that the table holds.
    """

    shape: tuple[int, int]
    is_dense: bool
    pooled: Table = None  # This is the table of the rows that have been tabulated so far.
    waiting: tuple[Pairs, ...] = ()

    @classmethod
    def of(cls, pairs: Pairs, shape: tuple[int, int], rows: int) -> "Crosstab":
        """Return the cross-tabulation of one chunk.

        `rows` is the number of rows in the whole data. The table is dense if it is small, or has
        at most three cells for each of those rows.
        """
        is_dense = math.prod(shape) <= max(3 * rows, 10_000)
        return cls(shape, is_dense, None, (pairs,))

    def merge(self, other: "Crosstab") -> "Crosstab":
        both = replace(
            self, pooled=_added(self.pooled, other.pooled), waiting=self.waiting + other.waiting
        )
        held = 0 if both.pooled is None else both.pooled.size
        is_due = sum(len(rows) for rows, _, _ in both.waiting) > held // 32
        return replace(both, pooled=both.total(), waiting=()) if is_due else both

    def total(self) -> Table:
        """Return the table of all the rows, including those that are still waiting."""
        if not self.waiting:
            return self.pooled
        rows, columns, weights = map(_concatenated, zip(*self.waiting, strict=True))
        if not self.is_dense:
            from scipy.sparse import csr_array

            places = rows.astype(np.int32), columns.astype(np.int32)
            values = np.ones(len(rows)) if weights is None else weights
            return _added(self.pooled, csr_array((values, places), self.shape))
        cells = rows * self.shape[1] + columns
        size = math.prod(self.shape)
        if weights is None and size > _SMALL_CELLS:
            table = np.zeros(self.shape, np.uint8) if self.pooled is None else self.pooled.copy()
            expected_sum = table.sum() + len(cells)
            np.add.at(table.reshape(-1), cells, table.dtype.type(1))
            if table.sum() == expected_sum:  # Otherwise some count has overflowed its byte.
                return table
        table = np.bincount(cells, weights, size).reshape(self.shape).astype(float, copy=False)
        return _added(self.pooled, table)


def row_slice(table: Table, rows: slice) -> Table:
    """Return `table[rows]`, without the copy that SciPy makes even when the slice is everything."""
    is_whole = not rows.start and rows.stop >= table.shape[0]
    return table if is_whole else table[rows]


def strips(table: Table) -> Iterator[tuple[slice, Table]]:
    """Yield successive slices of a table's rows, each with those rows as floats.

    A sparse table comes as a single strip.
    """
    step = max(_STRIP_CELLS // table.shape[1], 256) if isinstance(table, np.ndarray) else 2**62
    for start in range(0, table.shape[0], step):
        rows = slice(start, start + step)
        yield rows, row_slice(table, rows).astype(float, copy=False)


def times(table: Table, values: Matrix) -> Matrix:
    """Return `table @ values`."""
    first, *others = (strip @ values for _, strip in strips(table))
    return np.asarray(np.concatenate([first, *others]) if others else first)


def transposed_times(table: Table, values: Matrix) -> Matrix:
    """Return `table.T @ values`."""
    return np.asarray(sum(strip.T @ values[rows] for rows, strip in strips(table)))


def connected_sets(table: Table) -> tuple[Indices, Indices]:
    """Return the number of the connected set to which each row belongs, and each column.

    The sets are the components of the graph in which a nonzero cell links its row to its column.
    Every row must have a nonzero cell.
    """
    height, width = table.shape
    if isinstance(table, np.ndarray) and table[:1000].all(axis=1).any():
        # One row without a zero connects all the columns.
        return np.zeros(height, np.intp), np.zeros(width, np.intp)
    from scipy.sparse import coo_array, csgraph, csr_array

    # Each column starts as a set of its own. A row links its first column to all its others.
    sets = np.arange(width)
    count = width
    first_columns = []
    start, stop = 0, 2 * width
    while start < height:  # The strips start small, since a few rows usually connect everything.
        strip = csr_array(table[start:stop])
        first_columns.append(strip.indices[strip.indptr[:-1]])
        from_sets = sets[first_columns[-1].repeat(np.diff(strip.indptr))]
        to_sets = sets[strip.indices]
        is_new = from_sets != to_sets
        links = coo_array((is_new[is_new], (from_sets[is_new], to_sets[is_new])), (count, count))
        count, merged = csgraph.connected_components(links, directed=False)
        sets = merged[sets].astype(np.intp)
        if count == 1:
            return np.zeros(height, np.intp), sets
        most_rows = _LINKS_AT_ONCE * height // table.size
        start = stop
        stop += max(min(3 * stop, most_rows), 1)
    return sets[np.concatenate(first_columns)], sets


def _concatenated(arrays: tuple[Any, ...]) -> Any:
    """Return the arrays end to end, or None if they are None, as absent weights are."""
    if len(arrays) == 1 or arrays[0] is None:
        return arrays[0]
    return np.concatenate(arrays)


def _added(first: Table, second: Table) -> Table:
    """Return the sum of two tables, either of which may be None, without overflowing bytes."""
    if first is None:
        return second
    if second is None:
        return first
    are_bytes = first.dtype == second.dtype == np.uint8
    if are_bytes and int(first.max()) + int(second.max()) > 255:
        return first.astype(float) + second
    return first + second

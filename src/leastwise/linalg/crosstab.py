"""The weight of the rows in each pair of levels of two factors. Tables of chunks merge."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from leastwise.support.arrays import Indices, Matrix, Vector

Pairs: TypeAlias = tuple[Indices, Indices, Vector | None]
Table: TypeAlias = Any  # a NumPy array, or one of SciPy's sparse ones

_SMALL_CELLS = 2**22  # a larger dense table holds counts in single bytes, while they fit
_STRIP_CELLS = 2**15  # BLAS is slow to share so thin a product among threads
_LINKS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Crosstab:
    shape: tuple[int, int]
    is_dense: bool
    pooled: Table = None
    waiting: tuple[Pairs, ...] = ()  # pooled now and then, to merge quickly

    @classmethod
    def of(cls, pairs: Pairs, shape: tuple[int, int], rows: int) -> "Crosstab":
        """Of one chunk, in data that has so many `rows` in all."""
        return cls(shape, math.prod(shape) <= max(3 * rows, 10_000), None, (pairs,))

    def merge(self, other: "Crosstab") -> "Crosstab":
        both = replace(
            self, pooled=_added(self.pooled, other.pooled), waiting=self.waiting + other.waiting
        )
        held = 0 if both.pooled is None else both.pooled.size
        is_due = sum(len(rows) for rows, _, _ in both.waiting) > held // 32
        return replace(both, pooled=both.total(), waiting=()) if is_due else both

    def total(self) -> Table:
        if not self.waiting:
            return self.pooled
        rows, columns, weights = (
            each[0] if len(each) == 1 or each[0] is None else np.concatenate(each)
            for each in zip(*self.waiting, strict=True)
        )
        if not self.is_dense:
            from scipy.sparse import csr_array

            places = rows.astype(np.int32), columns.astype(np.int32)
            values = np.ones(len(rows)) if weights is None else weights
            return _added(self.pooled, csr_array((values, places), self.shape))
        cells, size = rows * self.shape[1] + columns, math.prod(self.shape)
        if weights is None and size > _SMALL_CELLS:
            table = np.zeros(self.shape, np.uint8) if self.pooled is None else self.pooled.copy()
            wanted = table.sum() + len(cells)
            np.add.at(table.reshape(-1), cells, table.dtype.type(1))
            if table.sum() == wanted:  # so no count has overflowed
                return table
        table = np.bincount(cells, weights, size).reshape(self.shape).astype(float, copy=False)
        return _added(self.pooled, table)


def part(table: Table, rows: slice) -> Table:
    """SciPy would copy even the whole."""
    return table if not rows.start and rows.stop >= table.shape[0] else table[rows]


def strips(table: Table) -> Iterator[tuple[slice, Table]]:
    """Some rows of a dense table at a time, as floats."""
    step = max(_STRIP_CELLS // table.shape[1], 256) if isinstance(table, np.ndarray) else 2**62
    for start in range(0, table.shape[0], step):
        rows = slice(start, start + step)
        yield rows, part(table, rows).astype(float, copy=False)


def times(table: Table, values: Matrix) -> Matrix:
    first, *others = (strip @ values for _, strip in strips(table))
    return np.asarray(np.concatenate([first, *others]) if others else first)


def transposed_times(table: Table, values: Matrix) -> Matrix:
    return np.asarray(sum(strip.T @ values[rows] for rows, strip in strips(table)))


def connected_sets(table: Table) -> tuple[Indices, Indices]:
    """The set of each row and of each column, where a cell that is not 0 joins the two."""
    height, width = table.shape
    sets, count = np.arange(width), width
    if isinstance(table, np.ndarray) and table[:1000].all(axis=1).any():
        return np.zeros(height, np.intp), 0 * sets
    from scipy.sparse import coo_array, csgraph, csr_array

    leaders = []  # of each row, its first column
    start, stop = 0, 2 * width
    while start < height:  # the first few rows usually connect everything
        strip = csr_array(table[start:stop])
        leaders.append(strip.indices[strip.indptr[:-1]])
        ends = sets[leaders[-1].repeat(np.diff(strip.indptr))], sets[strip.indices]
        is_new = ends[0] != ends[1]
        links = coo_array((is_new[is_new], tuple(x[is_new] for x in ends)), (count, count))
        count, merged = csgraph.connected_components(links, directed=False)
        sets = merged[sets].astype(np.intp)
        if count == 1:
            return np.zeros(height, np.intp), sets
        most = _LINKS_AT_ONCE * height // table.size
        start, stop = stop, stop + max(min(3 * stop, most), 1)
    return sets[np.concatenate(leaders)], sets


def _added(first: Table, second: Table) -> Table:
    if first is None or second is None:
        return second if first is None else first
    are_bytes = first.dtype == second.dtype == np.uint8
    return (
        first.astype(float) + second
        if are_bytes and int(first.max()) + int(second.max()) > 255
        else first + second
    )

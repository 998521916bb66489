"""The weighted cross products of a chunk's columns: by blocks, and by group sums for factors."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.data.sources.threads import in_threads
from leastwise.design.coding import CodedTerm
from leastwise.design.matrix import ModelMatrix
from leastwise.linalg.basics import NARROW, cross_products
from leastwise.support.arrays import Indices, Matrix, Vector

_SAMPLE_ROWS = 128
_SHARES = 4  # fixed, so that the rounding does not depend on the number of processors


class WrittenColumns:
    """The constant, some terms and the response, shifted and weighted a block at a time."""

    def __init__(self, matrix: ModelMatrix, terms: Sequence[CodedTerm]) -> None:
        self.matrix, self.terms = matrix, terms
        self.roots = None if matrix.weights is None else np.sqrt(matrix.weights)
        width = 2 + sum(term.width for term in terms)
        spaced = _representative(matrix)
        sample = matrix.write(np.empty((width, len(spaced))), terms, spaced, np.zeros(width))
        self.shift = self.centre(sample, None)
        self.sample = sample - self.shift[:, None]

    @staticmethod
    def centre(columns: Matrix, weights: Vector | None) -> Vector:
        """Near each column's mean, and exactly the value of a constant column."""
        first = columns[:, 0 if weights is None else weights.argmax()]
        deviations = columns - first[:, None]
        if weights is None:
            shift = first + deviations.sum(axis=1) / columns.shape[1]
        else:
            shift = first + deviations @ (weights / weights.sum())
        shift[0] = 0
        return np.asarray(shift)

    def blocks(self, runs: Sequence[slice] | None = None) -> Iterator[tuple[slice, Matrix]]:
        for rows, block in self.matrix.blocks(self.terms, self.shift, runs):
            if self.roots is not None:
                block *= self.roots[rows]
            yield rows, block

    def products(self) -> Matrix:
        return np.asarray(self.summed(lambda _, block: cross_products(block)))

    def summed(self, work: Callable[[slice, Matrix], Any]) -> Any:
        """The work's results, added up over the blocks."""

        @np.errstate(all="ignore")
        def over(runs: Sequence[slice]) -> Any:
            return functools.reduce(np.add, itertools.starmap(work, self.blocks(runs)))

        width = len(self.shift)
        runs = self.matrix.runs(width)
        # BLAS shares a wide product among the processors, but not a narrow one.
        ways = min(_SHARES if width <= NARROW else 1, len(runs))
        shares = [runs[first::ways] for first in range(ways)]
        return functools.reduce(np.add, in_threads(over, shares))

    def length_of(self, vector: Vector) -> float:
        return float(np.sqrt(self.summed(lambda _, block: np.square(vector @ block).sum())))


@dataclass(frozen=True)
class _Group:
    """A column for each cell, which holds `values` in that cell's rows and 0 elsewhere."""

    cells: Indices
    values: Vector | None  # shifted and weighted; None for all ones
    columns: slice

    @property
    def size(self) -> int:
        return int(self.columns.stop - self.columns.start)


class GroupedColumns:
    """The written columns, then an indicator for every cell of each large factor term.

    Indicators are orthogonal within a term and so well conditioned, whatever the contrasts. The
    contrasts are applied afterwards, to the triangular factor.
    """

    def __init__(self, matrix: ModelMatrix) -> None:
        self.matrix = matrix
        self.written = WrittenColumns(matrix, [t for t in matrix.terms if not t.is_grouped])
        self.width = len(self.written.shift)
        self.groups: list[_Group] = []
        # Each model column block is `(slopes + shift × indicators) @ coding`.
        self._parts: list[tuple[CodedTerm, Indices, _Group, _Group, float]] = []
        indicators: dict[tuple[str, ...], _Group] = {}
        for term in (term for term in matrix.terms if term.is_grouped):
            key = tuple(part.label for part in term.factors)
            if key not in indicators:
                indicators[key] = self._add(matrix.cells(term), self.written.roots, term.cell_count)
            ones = indicators[key]
            if not term.numerics:
                self._parts.append((term, term.positions()[0], ones, ones, 0.0))
                continue
            numbers = matrix.product(term.numerics)
            for values, positions in zip(numbers, term.positions(), strict=True):
                shift = float(np.median(values[_representative(matrix)]))
                weighted = matrix.weighted(values - shift)
                slopes = self._add(ones.cells, weighted, term.cell_count)
                self._parts.append((term, positions, slopes, ones, shift))

    def products(self) -> Matrix:
        total = np.zeros((self.width, self.width))
        total[: len(self.written.shift)] = self.written.summed(self._with_written)
        for a, b in itertools.combinations_with_replacement(self.groups, 2):
            weights = _times(a.values, b.values)
            if a.cells is b.cells:
                np.fill_diagonal(total[a.columns, b.columns], np.bincount(a.cells, weights, a.size))
            else:
                table = np.bincount(a.cells * b.size + b.cells, weights, a.size * b.size)
                total[a.columns, b.columns] = table.reshape(a.size, b.size)
        return np.triu(total) + np.triu(total, 1).T

    def _with_written(self, rows: slice, block: Matrix) -> Matrix:
        parts = [cross_products(block)]
        for group in self.groups:
            scaled = block if group.values is None else block * group.values[rows]
            parts.append(np.array([np.bincount(group.cells[rows], c, group.size) for c in scaled]))
        return np.hstack(parts)

    def length_of(self, vector: Vector) -> float:
        def squares(rows: slice, block: Matrix) -> float:
            total = np.einsum("j,ji->i", vector[: len(block)], block)
            for group in self.groups:
                by_row = vector[group.columns].take(group.cells[rows])
                total += by_row if group.values is None else by_row * group.values[rows]
            return float(np.einsum("i,i->", total, total))

        return float(np.sqrt(self.written.summed(squares)))

    def in_model(self, values: Matrix, are_bounds: bool = False) -> Matrix:
        """From these columns to the model's. In bounds on errors, nothing may cancel."""
        result = np.empty((len(values), self.matrix.width))
        result[:, self._written_columns()] = values[:, : len(self.written.shift)]
        size: Callable[[Any], Any] = np.abs if are_bounds else np.positive
        for term, positions, slopes, ones, shift in self._parts:
            by_cell = values[:, slopes.columns] + size(shift) * values[:, ones.columns]
            coded = by_cell @ np.abs(term.cell_coding()) if are_bounds else term.by_column(by_cell)
            result[:, positions] = coded
        return result

    def model_shift(self) -> Vector:
        shift = np.zeros(self.matrix.width)
        shift[self._written_columns()] = self.written.shift
        return shift

    def _written_columns(self) -> list[int]:
        return [0, *(column for term in self.written.terms for column in term.columns), -1]

    def _add(self, cells: Indices, values: Vector | None, count: int) -> _Group:
        self.groups.append(_Group(cells, values, slice(self.width, self.width + count)))
        self.width += count
        return self.groups[-1]


def _representative(matrix: ModelMatrix) -> Indices:
    """A few rows spread evenly through the chunk, or through its weight."""
    shares = (np.arange(_SAMPLE_ROWS) + 0.5) / _SAMPLE_ROWS
    if matrix.weights is None:
        return (shares * matrix.size).astype(np.intp)
    running = matrix.weights.cumsum()
    return np.asarray(running.searchsorted(shares * running[-1]))


def _times(a: Vector | None, b: Vector | None) -> Vector | None:
    return b if a is None else a if b is None else a * b

"""The weighted cross products of a chunk's columns: by blocks, and by group sums for factors."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Indices, Matrix, Vector
from leastwise.design.coding import CodedTerm
from leastwise.design.rows import ModelRows
from leastwise.linalg.basics import NARROW, cross_products
from leastwise.sources.threads import in_threads

_SAMPLE_ROWS = 128
_SHARES = 4  # fixed, so that the rounding does not depend on the number of processors


class WrittenColumns:
    """The constant, some terms and the response, shifted and weighted a block at a time."""

    def __init__(self, rows: ModelRows, terms: Sequence[CodedTerm]) -> None:
        self.rows, self.terms = rows, terms
        self.roots = None if rows.weights is None else np.sqrt(rows.weights)
        width = 2 + sum(term.width for term in terms)
        spaced = _representative(rows)
        sample = rows.write(np.empty((width, len(spaced))), terms, spaced, np.zeros(width))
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
        for rows, block in self.rows.blocks(self.terms, self.shift, runs):
            if self.roots is not None:
                block *= self.roots[rows]
            yield rows, block

    def products(self) -> Matrix:
        width = len(self.shift)
        runs = self.rows.runs(width)
        # BLAS shares a wide product among the processors, but not a narrow one.
        ways = min(_SHARES if width <= NARROW else 1, len(runs))
        shares = [runs[first::ways] for first in range(ways)]
        return functools.reduce(np.add, in_threads(self._products_in, shares))

    @np.errstate(all="ignore")
    def _products_in(self, runs: Sequence[slice]) -> Matrix:
        return functools.reduce(np.add, (cross_products(block) for _, block in self.blocks(runs)))

    def times(self, vector: Vector) -> Vector:
        return np.concatenate([vector @ block for _, block in self.blocks()])

    def length_of(self, vector: Vector) -> float:
        return float(np.linalg.norm(self.times(vector)))


@dataclass(frozen=True)
class _Group:
    """A column for each cell, which holds `values` in that cell's rows and 0 elsewhere."""

    cells: Indices
    values: Vector | None  # shifted and weighted; None for all ones
    columns: slice


class GroupedColumns:
    """The written columns, then an indicator for every cell of each large factor term.

    Indicators are orthogonal within a term and so well conditioned, whatever the contrasts. The
    contrasts are applied afterwards, to the triangular factor.
    """

    def __init__(self, rows: ModelRows) -> None:
        self.rows = rows
        self.written = WrittenColumns(rows, [term for term in rows.terms if not term.is_grouped])
        self.width = len(self.written.shift)
        self.groups: list[_Group] = []
        # Each model column block is `(slopes + shift × indicators) @ coding`.
        self._recipes: list[tuple[CodedTerm, Indices, _Group, _Group, float]] = []
        indicators: dict[tuple[str, ...], _Group] = {}
        for term in (term for term in rows.terms if term.is_grouped):
            key = tuple(part.variable.expression.text for part in term.factors)
            if key not in indicators:
                indicators[key] = self._add(rows.cells(term), self.written.roots, term.cell_count)
            ones = indicators[key]
            if not term.numerics:
                self._recipes.append((term, term.positions()[0], ones, ones, 0.0))
                continue
            for values, positions in zip(
                rows.product(term.numerics), term.positions(), strict=True
            ):
                shift = float(np.median(values[_representative(rows)]))
                slopes = self._add(
                    ones.cells, _times(values - shift, self.written.roots), term.cell_count
                )
                self._recipes.append((term, positions, slopes, ones, shift))

    def products(self) -> Matrix:
        total = np.zeros((self.width, self.width))
        written = slice(len(self.written.shift))
        for rows, block in self.written.blocks():
            total[written, written] += cross_products(block)
            for group in self.groups:
                scaled = block if group.values is None else block * group.values[rows]
                total[written, group.columns] += [
                    np.bincount(group.cells[rows], c, _size(group)) for c in scaled
                ]
        for a, b in itertools.combinations_with_replacement(self.groups, 2):
            weights = _times(a.values, b.values)
            if a.cells is b.cells:
                np.fill_diagonal(
                    total[a.columns, b.columns], np.bincount(a.cells, weights, _size(a))
                )
            else:
                table = np.bincount(a.cells * _size(b) + b.cells, weights, _size(a) * _size(b))
                total[a.columns, b.columns] = table.reshape(_size(a), _size(b))
        return np.triu(total) + np.triu(total, 1).T

    def length_of(self, vector: Vector) -> float:
        total = self.written.times(vector[: len(self.written.shift)])
        for group in self.groups:
            total += vector[group.columns][group.cells] * (
                1 if group.values is None else group.values
            )
        return float(np.linalg.norm(total))

    def in_model(self, matrix: Matrix, errors: bool = False) -> Matrix:
        """From these columns to the model's. With `errors`, nothing is allowed to cancel."""
        result = np.empty((len(matrix), 2 + sum(term.width for term in self.rows.terms)))
        result[:, self._written_columns()] = matrix[:, : len(self.written.shift)]
        for term, positions, slopes, ones, shift in self._recipes:
            coding = np.abs(term.cell_coding()) if errors else term.cell_coding()
            by_cell = (
                matrix[:, slopes.columns]
                + (abs(shift) if errors else shift) * matrix[:, ones.columns]
            )
            result[:, positions] = by_cell @ coding
        return result

    def model_shift(self) -> Vector:
        shift = np.zeros(2 + sum(term.width for term in self.rows.terms))
        shift[self._written_columns()] = self.written.shift
        return shift

    def _written_columns(self) -> list[int]:
        return [0, *(column for term in self.written.terms for column in term.columns), -1]

    def _add(self, cells: Indices, values: Vector | None, count: int) -> _Group:
        self.groups.append(_Group(cells, values, slice(self.width, self.width + count)))
        self.width += count
        return self.groups[-1]


def _representative(rows: ModelRows) -> Indices:
    """A few rows spread evenly through the chunk, or through its weight."""
    shares = (np.arange(_SAMPLE_ROWS) + 0.5) / _SAMPLE_ROWS
    if rows.weights is None:
        return (shares * rows.size).astype(np.intp)
    running = rows.weights.cumsum()
    return np.asarray(running.searchsorted(shares * running[-1]))


def _size(group: _Group) -> int:
    return int(group.columns.stop - group.columns.start)


def _times(a: Vector | None, b: Vector | None) -> Vector | None:
    return b if a is None else a if b is None else a * b

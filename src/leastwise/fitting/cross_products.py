"""The weighted cross products of the columns of one chunk's model matrix.

`WrittenColumns` writes the columns out, a block of rows at a time. `GroupedColumns` avoids writing
the dummies of large factors, and sums within each of their cells instead. A *cell* is a combination
of the levels of a term's factors.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.data.sources.source import slices
from leastwise.design.coding import CodedTerm
from leastwise.design.matrix import ModelMatrix
from leastwise.linalg.basics import cross_products
from leastwise.support.arrays import Indices, Matrix, Vector
from leastwise.support.threads import in_threads, threads_for

_SAMPLE_ROWS = 128  # This many rows are sampled to choose a shift near each column's mean.


_MOST_CELLS_ALONE = 2**20  # For fewer numbers, starting threads costs more than they save.


class WrittenColumns:
    """The matrix A = √W ([1, X, y] − shift) for some terms, written a block of rows at a time.

    The `shift` is near the column means, so that large means cost no digits. It comes from a few
    rows, which `sample` holds shifted but not weighted. Blocks and the sample are transposed.
    """

    widest_shared = 800  # Beyond this many columns, a product is left to BLAS's own threads.

    def __init__(self, matrix: ModelMatrix, terms: Sequence[CodedTerm]) -> None:
        self.matrix = matrix
        self.terms = terms
        self.root_weights = None if matrix.weights is None else np.sqrt(matrix.weights)
        width = 2 + sum(term.width for term in terms)
        sampled_rows = _representative_rows(matrix)
        sample = matrix.write(
            np.empty((width, len(sampled_rows))), terms, sampled_rows, np.zeros(width)
        )
        self.shift = self.centre(sample, None)
        self.sample = sample - self.shift[:, None]

    @staticmethod
    def centre(columns: Matrix, weights: Vector | None) -> Vector:
        """Return a shift for some transposed columns: the mean of each, but 0 for the first.

        Averaging the deviations from one row gives a constant column exactly its own value, so that
        it becomes exactly 0 when shifted.
        """
        first = columns[:, 0 if weights is None else weights.argmax()]
        deviations = columns - first[:, None]
        if weights is None:
            shift = first + deviations.sum(axis=1) / columns.shape[1]
        else:
            shift = first + deviations @ (weights / weights.sum())
        shift[0] = 0
        return np.asarray(shift)

    def blocks(self, runs: Sequence[slice] | None = None) -> Iterator[tuple[slice, Matrix]]:
        """Return each run of rows with its block of Aᵀ. Each block overwrites the one before."""
        blocks = self.matrix.blocks(self.terms, self.shift, runs)
        return ((rows, self.weighted(rows, block)) for rows, block in blocks)

    def weighted(self, rows: slice, block: Matrix) -> Matrix:
        """Multiply a block by the square roots of its rows' weights, in place, and return it."""
        if self.root_weights is not None:
            block *= self.root_weights[rows]
        return block

    def products(self) -> Matrix:
        """Return AᵀA."""
        return np.asarray(self.summed(lambda _, block: cross_products(block)))

    def summed(self, work: Callable[[slice, Matrix], Any]) -> Any:
        """Return the sum of `work(rows, block)` over all the blocks."""

        @np.errstate(all="ignore")
        def over(blocks: Iterator[tuple[slice, Matrix]]) -> list[Any]:
            return list(itertools.starmap(work, blocks))

        width = len(self.shift)
        runs = self.matrix.runs(width)
        threads_pay = width <= self.widest_shared and self.matrix.size * width > _MOST_CELLS_ALONE
        threads = threads_for(width, self.matrix.size) if threads_pay else 1
        # Each thread writes its share of the blocks into one buffer. Their results are added in the
        # order of the rows, so that the rounding does not depend on the number of threads.
        shares = slices(len(runs), -(-len(runs) // threads), 1)
        results = list(in_threads(over, [self.blocks(runs[x]) for x in shares], len(shares)))
        return functools.reduce(np.add, itertools.chain.from_iterable(results))

    def length_of(self, vector: Vector) -> float:
        """Return ‖A v‖, computed from the rows."""
        return float(np.sqrt(self.summed(lambda _, block: np.square(vector @ block).sum())))


@dataclass(frozen=True)
class _CellColumns:
    """A column for each cell of a term, which holds `values` in the cell's rows and 0 elsewhere."""

    cells: Indices  # This gives the cell of each row.
    values: Vector | None  # They are shifted and weighted. None stands for all ones.
    columns: slice  # These are the places of the columns among all of `GroupedColumns`.

    @property
    def size(self) -> int:
        return int(self.columns.stop - self.columns.start)


class GroupedColumns:
    """A matrix A of the written columns, followed by a column for every cell of each large term.

    A term of factors alone gets an indicator for each cell. A term such as `x:f` also gets the
    shifted x times each indicator. Indicators are orthogonal within a term, and so are well
    conditioned whatever the contrasts. `in_model` applies the contrasts afterwards, to the
    triangular factor.
    """

    def __init__(self, matrix: ModelMatrix) -> None:
        self.matrix = matrix
        self.written = WrittenColumns(matrix, [t for t in matrix.terms if not t.is_grouped])
        self.width = len(self.written.shift)
        self.cell_columns: list[_CellColumns] = []
        # Each part is (term, positions, slopes, ones, shift). It says that the model's columns at
        # those positions are (slopes + shift × ones) @ coding, where `ones` are the indicators.
        self._parts: list[tuple[CodedTerm, Indices, _CellColumns, _CellColumns, float]] = []
        indicators: dict[tuple[str, ...], _CellColumns] = {}
        for term in matrix.terms:
            if not term.is_grouped:
                continue
            key = tuple(part.label for part in term.factors)
            if key not in indicators:
                indicators[key] = self._add(
                    matrix.cells(term), self.written.root_weights, term.cell_count
                )
            ones = indicators[key]
            if not term.numerics:
                self._parts.append((term, term.positions()[0], ones, ones, 0.0))
                continue
            numbers = matrix.product(term.numerics)
            for values, positions in zip(numbers, term.positions(), strict=True):
                shift = float(np.median(values[_representative_rows(matrix)]))
                weighted = matrix.weighted(values - shift)
                slopes = self._add(ones.cells, weighted, term.cell_count)
                self._parts.append((term, positions, slopes, ones, shift))

    def products(self) -> Matrix:
        """Return AᵀA."""
        total = np.zeros((self.width, self.width))
        total[: len(self.written.shift)] = self.written.summed(self._with_written)
        for a, b in itertools.combinations_with_replacement(self.cell_columns, 2):
            weights = _times(a.values, b.values)
            if a.cells is b.cells:  # Different cells of one term share no row.
                np.fill_diagonal(total[a.columns, b.columns], np.bincount(a.cells, weights, a.size))
            else:
                table = np.bincount(a.cells * b.size + b.cells, weights, a.size * b.size)
                total[a.columns, b.columns] = table.reshape(a.size, b.size)
        return np.triu(total) + np.triu(total, 1).T

    def products_about(self, shift: Vector) -> Matrix:
        """Return the weighted cross products of the model's [1, X, y] less `shift`."""
        products = self.in_model(self.in_model(self.products()).T)
        moves = self.model_shift() - shift
        products += np.outer(moves, products[0])
        products += np.outer(products[:, 0], moves)
        return products

    def _with_written(self, rows: slice, block: Matrix) -> Matrix:
        """Return the products of one block's written columns with all the columns of A."""
        parts = [cross_products(block)]
        for each in self.cell_columns:
            scaled = block if each.values is None else block * each.values[rows]
            parts.append(np.array([np.bincount(each.cells[rows], c, each.size) for c in scaled]))
        return np.hstack(parts)

    def length_of(self, vector: Vector) -> float:
        """Return ‖A v‖, computed from the rows."""

        def squares(rows: slice, block: Matrix) -> float:
            total = np.einsum("j,ji->i", vector[: len(block)], block)
            for each in self.cell_columns:
                by_row = vector[each.columns].take(each.cells[rows])
                total += by_row if each.values is None else by_row * each.values[rows]
            return float(np.einsum("i,i->", total, total))

        return float(np.sqrt(self.written.summed(squares)))

    def in_model(self, values: Matrix, are_bounds: bool = False) -> Matrix:
        """Return `values`, which has the columns of A, recoded into the model's [1, X, y].

        If the values `are_bounds` on errors, every multiplier is made positive so that none cancel.
        """
        result = np.empty((len(values), self.matrix.width))
        result[:, self._written_columns()] = values[:, : len(self.written.shift)]
        size: Callable[[Any], Any] = np.abs if are_bounds else np.positive
        for term, positions, slopes, ones, shift in self._parts:
            by_cell = values[:, slopes.columns] + size(shift) * values[:, ones.columns]
            coded = by_cell @ np.abs(term.cell_coding()) if are_bounds else term.by_column(by_cell)
            result[:, positions] = coded
        return result

    def model_shift(self) -> Vector:
        """Return the shift of the model's [1, X, y]. It is 0 for the columns of the large terms."""
        shift = np.zeros(self.matrix.width)
        shift[self._written_columns()] = self.written.shift
        return shift

    def _written_columns(self) -> list[int]:
        """Return the positions of the written columns in the model's [1, X, y]."""
        return [0, *(column for term in self.written.terms for column in term.columns), -1]

    def _add(self, cells: Indices, values: Vector | None, count: int) -> _CellColumns:
        """Append a column for each of `count` cells to A, and return those columns."""
        self.cell_columns.append(_CellColumns(cells, values, slice(self.width, self.width + count)))
        self.width += count
        return self.cell_columns[-1]


def _representative_rows(matrix: ModelMatrix) -> Indices:
    """Return the positions of a few rows, spread evenly through the chunk's cumulative weight."""
    shares = (np.arange(_SAMPLE_ROWS) + 0.5) / _SAMPLE_ROWS
    if matrix.weights is None:
        return (shares * matrix.size).astype(np.intp)
    running = matrix.weights.cumsum()
    return np.asarray(running.searchsorted(shares * running[-1]))


def _times(a: Vector | None, b: Vector | None) -> Vector | None:
    """Return the elementwise product of two vectors, where None stands for all ones."""
    if a is None:
        return b
    if b is None:
        return a
    return a * b

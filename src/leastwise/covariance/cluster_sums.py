"""What one pass gathers for CR1: the scores, summed by cluster, and the marked cross products."""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Matrix, Vector
from leastwise.covariance.ids import Ids
from leastwise.design.matrix import ModelMatrix
from leastwise.fitting.cross_products import GroupedColumns
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedChunk
from leastwise.linalg.basics import NARROW, cross_products
from leastwise.sources.source import add_each


@dataclass(frozen=True)
class CellSums:
    """Sums for each combination of the ways' clusters, pooled now and then to merge quickly."""

    ids: list[list[Ids]]  # by part and then by way, with a row for each cell
    parts: list[Matrix]  # a column for each cell

    @classmethod
    def of(cls, ways: list[Ids], cells: Ids, sums: Matrix) -> "CellSums":
        return cls([[way.of_cells(cells) for way in ways]], [sums])

    def merge(self, other: "CellSums") -> "CellSums":
        both = CellSums(self.ids + other.ids, self.parts + other.parts)
        first, *rest = (part.shape[1] for part in both.parts)
        return CellSums.of(*both.pooled()) if sum(rest) > 3 * first else both

    def pooled(self) -> tuple[list[Ids], Ids, Matrix]:
        ways = [Ids.joined(way) for way in zip(*self.ids, strict=True)]
        cells = Ids.crossed(ways)
        return ways, cells, cells.sums(np.hstack(self.parts))

    def total(self) -> tuple[list[Ids], Matrix]:
        whole = self if len(self.parts) == 1 else CellSums.of(*self.pooled())
        return whole.ids[0], whole.parts[0]


@dataclass(frozen=True)
class ClusterSums:
    scores: CellSums
    marked: list[Matrix]  # for each way, Σ mark(g) Q_gᵀQ_g

    @classmethod
    def of(cls, fitted: FittedChunk, ways: list[Ids]) -> "ClusterSums":
        fit, cells = fitted.fit, Ids.crossed(ways)
        if is_sparse(fit):
            scores = _sparse_scores(fitted, cells)
            marked = [_sparse_products(fitted, way.marks()[way.codes]) for way in ways]
        else:
            q, residuals = fitted.q[:, fitted.counted], fit.score_residuals(fitted)[fitted.counted]
            scores = cells.sums(column * residuals for column in q)
            marked = [cross_products(q * np.sqrt(way.marks()).take(way.codes)) for way in ways]
        return cls(CellSums.of(ways, cells, scores), marked)

    def merge(self, other: "ClusterSums") -> "ClusterSums":
        return ClusterSums(self.scores.merge(other.scores), add_each(self.marked, other.marked))

    def total(self, fit: Fit) -> tuple[list[Ids], Matrix, list[Matrix]]:
        """Each way's ids of the cells, the cells' scores, and the marked cross products."""
        ways, scores = self.scores.total()
        if not is_sparse(fit):
            return ways, scores, self.marked
        return ways, fit.rotated(scores), [fit.rotated(fit.rotated(m).T) for m in self.marked]


def is_sparse(fit: Fit) -> bool:
    """With a large factor, rows are summed as they are, and only the sums are rotated."""
    terms = fit.design.terms
    return sum(term.width for term in terms if term.is_grouped) > NARROW


def _sparse_scores(fitted: FittedChunk, cells: Ids) -> Matrix:
    matrix, fit = fitted.matrix, fitted.fit
    residuals = matrix.weighted(fit.score_residuals(fitted))
    codes = _in_every_row(matrix, cells.codes).astype(np.intp)
    sums = np.zeros((len(fit.shift), cells.count))
    if not cells.count:
        return sums
    written = [term for term in matrix.terms if not term.is_grouped]
    columns = [0, *(column for term in written for column in term.columns)]
    for rows, block in matrix.blocks(written, fit.shift[columns]):
        sums[columns] += Ids(cells.labels, codes[rows]).sums(block * residuals[rows])
    for term in (term for term in matrix.terms if term.is_grouped):
        pairs = matrix.cells(term) * cells.count + codes
        numbers = matrix.product(term.numerics) if term.numerics else [1.0]
        for values, positions in zip(numbers, term.positions(), strict=True):
            table = np.bincount(pairs, residuals * values, term.cell_count * cells.count)
            sums[positions] = term.cell_coding().T @ table.reshape(term.cell_count, -1)
            sums[positions] -= np.outer(fit.shift[positions], sums[0])
    return sums


def _sparse_products(fitted: FittedChunk, marks: Vector) -> Matrix:
    matrix, shift = fitted.matrix, fitted.fit.shift
    if not len(marks):
        return np.zeros((len(shift), len(shift)))
    weights = 1.0 if matrix.weights is None else matrix.weights
    columns = GroupedColumns(replace(matrix, weights=weights * _in_every_row(matrix, marks)))
    products = columns.in_model(columns.in_model(columns.products()).T)[:-1, :-1]
    moves = columns.model_shift()[:-1] - shift
    products += np.outer(moves, products[0])
    products += np.outer(products[:, 0], moves)
    return products


def _in_every_row(matrix: ModelMatrix, values: Vector) -> Vector:
    """With 0 in the rows of no weight."""
    every = np.zeros(matrix.size)
    every[matrix.counted] = values
    return every

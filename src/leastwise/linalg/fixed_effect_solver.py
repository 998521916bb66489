"""Least squares on the dummies of several factors, from their cross-tabulations alone.

Let D₁ hold the dummies of the first factor, which should be the largest, and D₂ those of all the
other factors. With weights W, the block D₁ᵀWD₁ of the normal equations is diagonal, so the first
factor is eliminated exactly. That leaves equations for the others, whose matrix is the Schur
complement

    S = D₂ᵀWD₂ − D₂ᵀWD₁ (D₁ᵀWD₁)⁻¹ D₁ᵀWD₂.

A small S is factored, and a large one is solved by conjugate gradients.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from leastwise.linalg.basics import invert_upper
from leastwise.linalg.cholesky import pivoted_cholesky
from leastwise.linalg.conjugate_gradient import ConjugateGradient, Operator, banded_inverse
from leastwise.linalg.crosstab import (
    Table,
    connected_sets,
    row_slice,
    strips,
    times,
    transposed_times,
)
from leastwise.support.arrays import Indices, Matrix, Vector
from leastwise.support.caching import cached_property
from leastwise.support.errors import LeastwiseError

# S is factored only if the factors after the first have at most this many levels between them.
FACTORED_LEVELS = 1_000
MOST_STEPS = 20_000  # Conjugate gradients give up after this many steps.
# This many steps are tried before paying to form S, and then before paying to factor its band.
_STEPS_BEFORE_FORMING = 12
_STEPS_BEFORE_BAND = 100
# A level's dummy is aliased if the other dummies leave at most this share of its weight.
_NEGLIGIBLE = 1e-12
# A sparse S is never formed if that would take more multiplications than this.
_MOST_FORMING_COST = 200_000_000


class FixedEffectSolver:
    """The regression of any columns on the dummies of some factors."""

    def __init__(self, weights: Sequence[Vector], tables: Mapping[tuple[int, int], Table]) -> None:
        """Choose between factoring S and iterating.

        `weights[k]` is the total weight of each level of factor k. For j < k, `tables[j, k]` is
        the weighted cross-tabulation of factor j, down its rows, with factor k.
        """
        self.weights = weights
        self.tables = tables
        # The first factor's tables with each of the others are the blocks of D₁ᵀWD₂.
        self._first_tables = [tables[0, k] for k in range(1, len(weights))]
        self._other_weights = np.concatenate([np.empty(0), *weights[1:]])
        self._boundaries = np.cumsum([len(each) for each in weights[1:]], dtype=np.intp)[:-1]
        sparse = [table for table in self._first_tables if not isinstance(table, np.ndarray)]
        self._nonzero_cells = sum(table.nnz for table in sparse)
        # To form S, each pair of nonzero cells in a level of the first factor is multiplied.
        cells_by_level = sum(np.diff(table.indptr) for table in sparse)
        self._forming_cost = np.square(cells_by_level, dtype=float).sum()
        is_affordable = self._forming_cost <= max(20 * self._nonzero_cells, 10**7)
        self.is_factored = len(self._other_weights) <= FACTORED_LEVELS and bool(is_affordable)

    def solve(self, sums: Sequence[Matrix], squares: Vector) -> tuple[list[Matrix], Matrix]:
        """Return each factor's coefficients, and the cross products of the fitted values.

        Several columns of data are regressed at once. `sums[k]` holds their weighted sums, with a
        row for each level of factor k, and the coefficients are laid out in the same way.
        `squares` is the weighted sum of squares of each column.
        """
        # C order keeps each level's values together, since callers look them up by level.
        means = np.divide(sums[0], self.weights[0][:, None], order="C")
        explained = sums[0].T @ means
        if not self._first_tables:
            return [means], explained
        right = np.vstack(
            [
                level_sums - transposed_times(table, means)
                for level_sums, table in zip(sums[1:], self._first_tables, strict=True)
            ]
        )
        residual: Matrix
        if self.is_factored:
            root, _ = self._factor
            others: Matrix = root @ (root.T @ right)
            residual = 0 * right
        else:
            others, residual = self._iterated(right, squares, squares - explained.diagonal())
        # The term in the residual makes the error here second order in that of the coefficients.
        by_others = others.T @ right + residual.T @ others
        means -= self._first_means(others)
        return [means, *self._split(others)], explained + (by_others + by_others.T) / 2

    @cached_property
    def sets(self) -> dict[tuple[int, int], tuple[Indices, Indices]]:
        """Return, for each pair of factors, the connected set of every level of both.

        Two levels are connected if a row has both, or if a chain of such rows links them.
        """
        return {pair: connected_sets(table) for pair, table in self.tables.items()}

    @property
    def rank(self) -> int | None:
        """Return the rank of all the dummies together, or None if S is not factored."""
        if not self.is_factored:
            return None
        root, _ = self._factor
        return len(self.weights[0]) + int(root.shape[1])

    def null_vector(self) -> list[Vector]:
        """Return random coefficients for each factor's levels, which sum to 0 in every data row.

        If their sum over the levels of a new row is not 0, that row's effect is not estimable.
        Unless S is factored, they reflect only the dependencies within pairs of factors.
        """
        rng = np.random.default_rng(0)
        if self.is_factored and self._first_tables:
            _, basis = self._factor
            others = basis @ rng.uniform(1, 2, (basis.shape[1], 1))
            others /= np.abs(others).max(initial=1e-300)
            return [x[:, 0] for x in (-self._first_means(others), *self._split(others))]
        vector: list[Vector] = [np.zeros(len(each)) for each in self.weights]
        for (j, k), (sets_of_j, sets_of_k) in self.sets.items():
            values = rng.uniform(1, 2, sets_of_k.max() + 1)
            vector[j] += values[sets_of_j]
            vector[k] -= values[sets_of_k]
        return vector

    def coordinates(self) -> list[Matrix]:
        """Return a matrix for each factor, with a row for each level, for computing leverage.

        Summed over the levels of a data row, they give that row of an orthonormal basis (under the
        weights) for what the other factors add to the first. S must be factored.
        """
        root, _ = self._factor
        return [-self._first_means(root), *self._split(root)]

    def _split(self, others: Matrix) -> list[Matrix]:
        """Return a view for each factor after the first, of rows that cover all their levels."""
        return np.split(others, self._boundaries)

    def _first_means(self, others: Matrix) -> Matrix:
        """Return the mean of the other factors' effects within each level of the first factor.

        With a for `others`, which are their coefficients, this is (D₁ᵀWD₁)⁻¹ D₁ᵀWD₂ a.
        """
        total, *parts = map(times, self._first_tables, self._split(others))
        for part in parts:
            total += part
        total /= self.weights[0][:, None]
        return total

    def _unformed_times(self, others: Matrix) -> Matrix:
        """Return `S @ others` straight from the tables, without forming S."""
        product = self._other_weights[:, None] * others
        means = self._first_means(others)
        given = self._split(others)
        parts = self._split(product)  # These are views, so changing them changes the product.
        for part, table in zip(parts, self._first_tables, strict=True):
            part -= transposed_times(table, means)
        for j, k in itertools.combinations(range(len(parts)), 2):
            parts[j] += times(self.tables[j + 1, k + 1], given[k])
            parts[k] += transposed_times(self.tables[j + 1, k + 1], given[j])
        return product

    def _blocks(self) -> list[list[Table]]:
        """Return the blocks of S − diag(weights of the levels), one for each pair of factors."""
        count = len(self._first_tables)
        scale = 1 / self.weights[0][:, None]
        blocks: list[list[Table]] = [[None] * count for _ in range(count)]
        for j, k in itertools.combinations_with_replacement(range(count), 2):
            left, right = self._first_tables[j], self._first_tables[k]
            if isinstance(right, np.ndarray):
                through_first = sum(
                    transposed_times(row_slice(left, rows), strip * scale[rows])
                    for rows, strip in strips(right)
                )
            else:
                through_first = left.T @ right.multiply(scale).tocsr()
            blocks[j][k] = -through_first if j == k else self.tables[j + 1, k + 1] - through_first
            blocks[k][j] = blocks[j][k].T
        return blocks

    @cached_property
    def _factor(self) -> tuple[Matrix, Matrix]:
        """Return L, where L Lᵀ is a generalized inverse of S, and a basis of S's null space."""
        if not self._first_tables:
            return np.empty((0, 0)), np.empty((0, 0))
        blocks = [
            [x if isinstance(x, np.ndarray) else x.toarray() for x in row] for row in self._blocks()
        ]
        scale = self._other_weights[:, None] ** -0.5
        scaled = np.eye(len(scale)) + np.block(blocks) * scale * scale.T
        if scaled.diagonal().max() <= _NEGLIGIBLE:
            # The first factor determines all the others, but LAPACK would still take one pivot.
            factor = scaled[:0]
            order = np.arange(len(scaled))
        else:
            factor, order = pivoted_cholesky(scaled, _NEGLIGIBLE)
        rank = len(factor)
        inverse = invert_upper(factor[:, :rank])
        root = np.vstack([inverse, np.zeros((len(scaled) - rank, rank))])
        null = np.vstack([-inverse @ factor[:, rank:], np.eye(len(scaled) - rank)])
        restore = np.argsort(order)
        return root[restore] * scale, null[restore] * scale

    def _iterated(self, right: Matrix, squares: Vector, within: Vector) -> tuple[Matrix, Matrix]:
        """Return the solution a of S a = `right` by conjugate gradients, and its residual.

        `squares` and `within` are the sums of squares of each column of data, in all and within
        the levels of the first factor. They set the tolerance.

        The cheapest method is tried first, which works straight from the tables. If it converges
        slowly, S is formed. If that is slow too, a band of S is factored as a preconditioner.
        """
        search = ConjugateGradient(right, self._other_weights, squares, within)
        is_cheap_to_form = self._forming_cost <= 4 * self._nonzero_cells
        can_be_formed = self._forming_cost <= _MOST_FORMING_COST
        if not (is_cheap_to_form and can_be_formed):
            by_diagonal = self._diagonal_preconditioner(self._unformed_diagonal())
            steps = _STEPS_BEFORE_FORMING if can_be_formed else MOST_STEPS
            search.run(self._unformed_times, by_diagonal, steps)
        if not search.has_converged and can_be_formed:
            s = self._formed
            by_diagonal = self._diagonal_preconditioner(s.diagonal())
            search.run(s.__matmul__, by_diagonal, _STEPS_BEFORE_BAND)
            if not search.has_converged:
                search.run(s.__matmul__, self._band_preconditioner(by_diagonal), MOST_STEPS)
        if not search.has_converged:
            raise LeastwiseError(
                f"The absorbed effects did not converge in {MOST_STEPS:,} steps, because their "
                "levels are very weakly connected. Absorb fewer or coarser effects."
            )
        return search.solution, search.residual

    @cached_property
    def _formed(self) -> Any:
        """Return S as a sparse matrix."""
        from scipy import sparse

        blocks = [list(map(sparse.csr_array, row)) for row in self._blocks()]
        return (sparse.block_array(blocks) + sparse.diags_array(self._other_weights)).tocsr()

    def _unformed_diagonal(self) -> Vector:
        """Return the diagonal of S straight from the tables, without forming S."""
        scale = 1 / self.weights[0]
        through_first = [
            sum((strip**2).T @ scale[rows] for rows, strip in strips(table))
            for table in self._first_tables
        ]
        return np.asarray(self._other_weights - np.concatenate(through_first))

    def _diagonal_preconditioner(self, diagonal: Vector) -> Operator:
        """Return the operator that divides by the diagonal of S, or gives 0 where that is 0."""
        is_positive = diagonal > _NEGLIGIBLE * self._other_weights
        inverse = 1 / np.where(is_positive, diagonal, np.inf)[:, None]
        return lambda residual: inverse * residual

    def _band_preconditioner(self, by_diagonal: Operator) -> Operator:
        """Return an operator that nearly inverts the second factor's block of S.

        It falls back on `by_diagonal` for any later factors, and for all of them if that block has
        no narrow band.
        """
        count = len(self.weights[1])
        by_band = banded_inverse(self._formed[:count, :count], self.weights[1])
        if by_band is None:
            return by_diagonal
        return lambda r: np.vstack([by_band(r[:count]), by_diagonal(r)[count:]])

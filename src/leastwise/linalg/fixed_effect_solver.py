"""Least squares on the dummies of several factors, from their cross-tabulations alone.

The first factor, which should be the largest, has a diagonal block and is eliminated exactly. That
leaves the Schur complement S of the others. A small S is factored, and a large one is solved by
conjugate gradients.
"""

import itertools
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from leastwise.linalg.basics import invert_upper
from leastwise.linalg.cholesky import pivoted_cholesky
from leastwise.linalg.conjugate_gradient import ConjugateGradient, banded_inverse
from leastwise.linalg.crosstab import Table, connected_sets, part, strips, times, transposed_times
from leastwise.support.arrays import Indices, Matrix, Vector
from leastwise.support.errors import LeastwiseError

FACTORED_LEVELS = 1_000
MOST_STEPS = 20_000
_NEGLIGIBLE = 1e-12  # of a level's weight: no more is left of a level that the others determine
_MOST_PRODUCTS = 200_000_000  # in forming a sparse S


class FixedEffectSolver:
    def __init__(self, weights: Sequence[Vector], tables: Mapping[tuple[int, int], Table]) -> None:
        """From the weight of each level, and a table for each pair of factors, in their order."""
        self.weights, self.tables = weights, tables
        self.ties = [tables[0, k] for k in range(1, len(weights))]
        self.rest = np.concatenate([np.empty(0), *weights[1:]])
        self._ends = np.cumsum([len(each) for each in weights[1:]], dtype=np.intp)[:-1]
        sparse = [tie for tie in self.ties if not isinstance(tie, np.ndarray)]
        self._pairs = sum(tie.nnz for tie in sparse)
        self._products = np.square(sum(np.diff(tie.indptr) for tie in sparse), dtype=float).sum()
        is_affordable = self._products <= max(20 * self._pairs, 10**7)
        self.is_factored = len(self.rest) <= FACTORED_LEVELS and bool(is_affordable)

    def solve(self, sums: Sequence[Matrix], squares: Vector) -> tuple[list[Matrix], Matrix]:
        """From some columns' weighted sums by level (a row for each) and their sums of squares:
        the coefficients of the levels, and the cross products that those explain."""
        means = np.divide(sums[0], self.weights[0][:, None], order="C")  # to be looked up by row
        explained = sums[0].T @ means
        if not self.ties:
            return [means], explained
        right = np.vstack(
            [s - transposed_times(t, means) for s, t in zip(sums[1:], self.ties, strict=True)]
        )
        residual: Matrix
        if self.is_factored:
            root, _ = self._factor
            found: Matrix = root @ (root.T @ right)
            residual = 0 * right
        else:
            found, residual = self._iterated(right, squares, squares - explained.diagonal())
        # With the residual's part, the error is the square of that of the solution.
        further = found.T @ right + residual.T @ found
        means -= self._first_means(found)
        return [means, *self._split(found)], explained + (further + further.T) / 2

    @cached_property
    def sets(self) -> dict[tuple[int, int], tuple[Indices, Indices]]:
        """For each pair of factors, the connected set of each level of the one and the other."""
        return {pair: connected_sets(table) for pair, table in self.tables.items()}

    @property
    def rank(self) -> int | None:
        """Of all the dummies, if it is known without the connected sets."""
        return len(self.weights[0]) + self._factor[0].shape[1] if self.is_factored else None

    def null_vector(self) -> list[Vector]:
        """Coefficients that sum to 0 in every row, and are otherwise as if random."""
        rng = np.random.default_rng(0)
        if self.is_factored and self.ties:
            _, basis = self._factor
            rest = basis @ rng.uniform(1, 2, (basis.shape[1], 1))
            rest /= np.abs(rest).max(initial=1e-300)
            return [x[:, 0] for x in (-self._first_means(rest), *self._split(rest))]
        vector: list[Vector] = [np.zeros(len(each)) for each in self.weights]
        for (j, k), (first, second) in self.sets.items():
            values = rng.uniform(1, 2, second.max() + 1)
            vector[j] += values[first]
            vector[k] -= values[second]
        return vector

    def coordinates(self) -> list[Matrix]:
        """For a factored S. Summed over a row's levels, they give its place on orthonormal axes
        for what the other factors add to the first."""
        root, _ = self._factor
        return [-self._first_means(root), *self._split(root)]

    def _split(self, rest: Matrix) -> list[Matrix]:
        return np.split(rest, self._ends)

    def _first_means(self, rest: Matrix) -> Matrix:
        """Of the other factors' coefficients, within each level of the first."""
        total, *others = map(times, self.ties, self._split(rest))
        for other in others:
            total += other
        total /= self.weights[0][:, None]
        return total

    def _unformed_times(self, rest: Matrix) -> Matrix:
        product, means = self.rest[:, None] * rest, self._first_means(rest)
        given, parts = self._split(rest), self._split(product)
        for own, tie in zip(parts, self.ties, strict=True):
            own -= transposed_times(tie, means)
        for j, k in itertools.combinations(range(len(parts)), 2):
            parts[j] += times(self.tables[j + 1, k + 1], given[k])
            parts[k] += transposed_times(self.tables[j + 1, k + 1], given[j])
        return product

    def _blocks(self) -> list[list[Table]]:
        """Of S, without the weights of the levels on its diagonal."""
        count, scale = len(self.ties), 1 / self.weights[0][:, None]
        blocks: list[list[Table]] = [[None] * count for _ in range(count)]
        for j, k in itertools.combinations_with_replacement(range(count), 2):
            left, right = self.ties[j], self.ties[k]
            if isinstance(right, np.ndarray):
                parts = ((part(left, rows), strip * scale[rows]) for rows, strip in strips(right))
                through_first = sum(itertools.starmap(transposed_times, parts))
            else:
                through_first = left.T @ right.multiply(scale).tocsr()
            blocks[j][k] = -through_first if j == k else self.tables[j + 1, k + 1] - through_first
            blocks[k][j] = blocks[j][k].T
        return blocks

    @cached_property
    def _factor(self) -> tuple[Matrix, Matrix]:
        """L with S⁻ = L Lᵀ, and a basis of the null space of S."""
        if not self.ties:
            return np.empty((0, 0)), np.empty((0, 0))
        blocks = [
            [x if isinstance(x, np.ndarray) else x.toarray() for x in row] for row in self._blocks()
        ]
        scale = self.rest[:, None] ** -0.5
        unit = np.eye(len(scale)) + np.block(blocks) * scale * scale.T
        is_idle = unit.diagonal().max() <= _NEGLIGIBLE  # LAPACK always takes one pivot
        factor, order = (
            (unit[:0], np.arange(len(unit))) if is_idle else pivoted_cholesky(unit, _NEGLIGIBLE)
        )
        rank, back = len(factor), np.argsort(order)
        inverse = invert_upper(factor[:, :rank])
        root = np.vstack([inverse, np.zeros((len(unit) - rank, rank))])
        null = np.vstack([-inverse @ factor[:, rank:], np.eye(len(unit) - rank)])
        return root[back] * scale, null[back] * scale

    def _iterated(self, right: Matrix, squares: Vector, within: Vector) -> tuple[Matrix, Matrix]:
        """Cheap steps come first. If they are slow, S is formed, and then its band factored."""
        search = ConjugateGradient(right, self.rest, squares, within)
        is_formed_at_once = self._products <= 4 * self._pairs
        can_be_formed = self._products <= _MOST_PRODUCTS
        if not (is_formed_at_once and can_be_formed):
            scale = 1 / self.weights[0]
            taken = [sum((x**2).T @ scale[rows] for rows, x in strips(tie)) for tie in self.ties]
            inverse = self._inverse_of(self.rest - np.concatenate(taken))
            search.run(self._unformed_times, inverse.__mul__, 12 if can_be_formed else MOST_STEPS)
        if not search.has_converged and can_be_formed:
            s = self._formed
            inverse = self._inverse_of(s.diagonal())
            search.run(s.__matmul__, inverse.__mul__, 100)
            if not search.has_converged:
                count = len(self.weights[1])
                by_band = banded_inverse(s[:count, :count], self.weights[1])
                if by_band is None:
                    search.run(s.__matmul__, inverse.__mul__, MOST_STEPS)
                else:
                    search.run(
                        s.__matmul__,
                        lambda r: np.vstack([by_band(r[:count]), (inverse * r)[count:]]),
                        MOST_STEPS,
                    )
        if not search.has_converged:
            raise LeastwiseError(
                f"The absorbed effects did not converge in {MOST_STEPS:,} steps, because their "
                "levels are very weakly connected. Absorb fewer or coarser effects."
            )
        return search.solution, search.residual

    @cached_property
    def _formed(self) -> Any:
        from scipy import sparse

        blocks = [list(map(sparse.csr_array, row)) for row in self._blocks()]
        return (sparse.block_array(blocks) + sparse.diags_array(self.rest)).tocsr()

    def _inverse_of(self, diagonal: Vector) -> Matrix:
        return 1 / np.where(diagonal > _NEGLIGIBLE * self.rest, diagonal, np.inf)[:, None]

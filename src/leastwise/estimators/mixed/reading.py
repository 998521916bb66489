"""The one pass over the rows, which sums all that the likelihood needs of them.

That is the triangle of [1, X, y], each level's cross products of Z with itself and with [1, X, y],
and for each pair of levels that share rows, the cross products of their columns of Z.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.source import CHUNK_ROWS, merge_each
from leastwise.design.effect_levels import ids_of
from leastwise.design.ids import Ids
from leastwise.design.matrix import ModelMatrix
from leastwise.estimators.mixed.factors import RandomFactor
from leastwise.fitting.column_sums import sums_by_group
from leastwise.fitting.group_sums import GroupSums
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.problem import Problem
from leastwise.fitting.reduce import reduce_chunk
from leastwise.fitting.solve import observation_recorder, solved
from leastwise.support import limits
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.errors import LeastwiseError


@dataclass(frozen=True)
class GroupProducts:
    """For each group, the weighted sums of products of some left columns with some right ones.

    The first column of each side is the constant. The others have a shift near their mean
    subtracted, so that a slope in the year or in a time stamp costs no digits.
    """

    sums: GroupSums
    left_shift: Vector
    right_shift: Vector

    def merge(self, other: "GroupProducts") -> "GroupProducts":
        if not self.sums.parts[0].size:  # A chunk without rows has no shift worth keeping.
            return other
        moved = other.shifted_by(self.left_shift, self.right_shift)
        return replace(self, sums=self.sums.merge(moved.sums))

    def shifted_by(self, left_shift: Vector, right_shift: Vector) -> "GroupProducts":
        """Return the same products under other shifts."""
        parts: list[Matrix] = []
        for part in self.sums.parts:
            table = part.reshape(len(left_shift), len(right_shift), part.shape[1])
            table = table + (self.right_shift - right_shift)[:, None] * table[:, :1]
            table[1:] += (self.left_shift - left_shift)[1:, None, None] * table[:1]
            parts.append(table.reshape(part.shape))
        return GroupProducts(GroupSums(self.sums.ids, parts), left_shift, right_shift)

    def total(self) -> tuple[list[Ids], Matrix]:
        """Return the keys of the groups, and the sums by left column, right column and group."""
        keys, sums = self.sums.total()
        return keys, sums.reshape(len(self.left_shift), len(self.right_shift), -1)


def read_rows(
    problem: Problem, factors: Sequence[RandomFactor]
) -> tuple[Linearization, list[GroupProducts], dict[tuple[int, int], GroupProducts]]:
    """Return the least-squares fit, and the products for each factor and each pair of factors.

    The left columns are a factor's constant and slopes. The right ones are [1, X, y] and those
    slopes again or, for a pair, the constant and slopes of the second factor.
    """
    design, source, encode = problem.design, problem.source, problem.encoder
    note = observation_recorder(design, source, problem.keeps_sample)

    def summed(chunk: Chunk) -> list[Any]:
        # Overflow shows in the result, where it can be named. As a decorator, `errstate` would
        # keep this task from being pickled for a cluster.
        with np.errstate(all="ignore"):
            matrix, triangle = reduce_chunk(design, encode, chunk)
            counted = matrix.without_zero_weights()
            rows = [_FactorRows(factor, counted) for factor in factors]
            own = [each.with_model(counted, triangle.shift) for each in rows]
            pairs = [a.with_factor(b, counted) for a, b in combinations(rows, 2)]
            return [note(matrix), triangle, *own, *pairs]

    # Each chunk costs a sum for every level that it meets, so chunks are long.
    most_rows = 4 * CHUNK_ROWS if source.in_memory else CHUNK_ROWS
    observations, triangle, *products = source.reduce(
        summed, merge_each, design.recipe.columns, most_rows
    )
    start = Linearization(design, observations, *solved(problem, observations, triangle))
    pairs = combinations(range(len(factors)), 2)
    return start, products[: len(factors)], dict(zip(pairs, products[len(factors) :], strict=True))


class _FactorRows:
    """One chunk's levels of a factor, and its shifted slopes."""

    def __init__(self, factor: RandomFactor, matrix: ModelMatrix) -> None:
        self.factor = factor
        self.keys = ids_of(factor.group, matrix.chunk, factor.design.recipe.learned)
        self.levels = _cells(self.keys)
        self.slopes = factor.slopes(matrix.chunk)
        self.shift = np.zeros(1 + len(self.slopes))
        if matrix.size:
            self.shift[1:] = self.slopes.mean(axis=1)
            self.slopes -= self.shift[1:, None]

    def with_model(self, matrix: ModelMatrix, shift: Vector) -> GroupProducts:
        """Return the products with [1, X, y] less its `shift`, and with the factor's own slopes."""
        right_shift, levels = np.append(shift, self.shift[1:]), self.levels
        sums = self._zeros(len(right_shift), levels)
        for total, left in zip(sums, self._weighted(matrix.weights), strict=True):
            total[: len(shift)] = sums_by_group(matrix, shift, levels.codes, levels.count, left)
            total[len(shift) :] = levels.sums(_times(self.slopes, left))
        return self._products(self.keys, levels, sums, right_shift)

    def with_factor(self, other: "_FactorRows", matrix: ModelMatrix) -> GroupProducts:
        cells = _cells([self.levels, other.levels])
        sums = self._zeros(len(other.shift), cells)
        for total, left in zip(sums, self._weighted(matrix.weights), strict=True):
            total[:] = cells.sums([left, *_times(other.slopes, left)])
        return self._products([*self.keys, *other.keys], cells, sums, other.shift)

    def _zeros(self, width: int, groups: Ids) -> Matrix:
        if len(self.shift) * width * groups.count > limits.RANDOM_CELLS:
            raise LeastwiseError(
                f"The random effects of {self.factor.label} are too many: levels × effects × "
                f"columns is limited to {limits.RANDOM_CELLS:,}. Use fewer columns or slopes."
            )
        return np.zeros((len(self.shift), width, groups.count))

    def _weighted(self, weights: Vector | None) -> list[Vector | None]:
        """Return the constant and the slopes times the weights, with None for a column of ones."""
        return [weights, *_times(self.slopes, weights)]

    def _products(
        self, keys: list[Ids], groups: Ids, sums: Matrix, right_shift: Vector
    ) -> GroupProducts:
        flat = sums.reshape(len(self.shift) * len(right_shift), groups.count)
        return GroupProducts(GroupSums.of(keys, groups, flat), self.shift, right_shift)


def _times(slopes: Matrix, column: Vector | None) -> Matrix:
    """Return each slope times a column. None stands for a column of ones, which saves the work."""
    return slopes if column is None else slopes * column


def _cells(ways: Sequence[Ids]) -> Ids:
    """Return the combinations of some ids. With the finest first, nested ones need no sorting."""
    return Ids.crossed(sorted(ways, key=lambda ids: -ids.count))

"""What a fit knows of its absorbed effects, and what those do to a chunk of rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leastwise.design.effect_levels import EffectLevels, ids_of
from leastwise.design.ids import Ids
from leastwise.design.matrix import ModelMatrix
from leastwise.design.operand import Learned
from leastwise.support.arrays import Indices, Matrix, Vector


def with_levels(
    matrix: ModelMatrix, levels: Sequence[EffectLevels], ids: Sequence[Sequence[Ids]]
) -> ModelMatrix:
    """The rows whose levels are all known, with the codes of those among the variables."""
    codes = {f"|{x.label}": x.codes(own) for x, own in zip(levels, ids, strict=True)}
    matrix = replace(matrix, variables={**matrix.variables, **codes})
    unknown = [each < 0 for each in codes.values() if each.min(initial=0) < 0]
    return matrix[np.flatnonzero(~np.any(unknown, axis=0))] if unknown else matrix


APPROXIMATE_LEVERAGE = "Leverage is approximate: of the effects, it counts only the largest."


def codes_in(matrix: ModelMatrix) -> list[Indices]:
    """Of each effect, in a matrix that `with_levels` made."""
    return [codes for label, codes in matrix.variables.items() if label.startswith("|")]


def by_row(tables: Sequence[Matrix], matrix: ModelMatrix) -> Matrix:
    """For each row of the matrix, the sum over the effects of its level's entry or entries."""
    total, *others = (x.take(at, axis=0) for x, at in zip(tables, codes_in(matrix), strict=True))
    for other in others:
        total += other
    return total


def within(matrix: ModelMatrix, parts: Sequence[Matrix]) -> ModelMatrix:
    """The columns and the response, less the effects' `parts` in them."""
    width = matrix.width
    columns = matrix.write(
        np.empty((width, matrix.size)), matrix.terms, slice(None), np.zeros(width)
    )
    columns[1:] -= by_row(parts, matrix).T
    demeaned = matrix.with_columns(columns[1:-1], columns[-1])
    codes = {label: x for label, x in matrix.variables.items() if label.startswith("|")}
    return replace(demeaned, variables={**demeaned.variables, **codes})


def swept(columns: Matrix, matrix: ModelMatrix) -> Matrix:
    """Less most of the effects' part, by a few sweeps. What is left of that only weakens a test."""
    weights = np.ones(matrix.size) if matrix.weights is None else matrix.weights
    left = columns.copy()
    for codes in codes_in(matrix) * 3:
        for column in left:
            column -= (
                np.bincount(codes, weights * column)[codes] / np.bincount(codes, weights)[codes]
            )
    left[np.linalg.norm(left, axis=1) <= 1e-7 * np.linalg.norm(columns, axis=1)] = 0
    return left


@dataclass(frozen=True)
class Absorption:
    """Every sequence has an item for each effect, the largest first, with a row for each level.

    The effects are measured from their mean over the rows, which is left to a hidden intercept.
    """

    levels: Sequence[EffectLevels]
    learned: Learned
    values: Sequence[Vector]  # the effects themselves
    sets: Mapping[tuple[int, int], tuple[Indices, Indices]]  # connected, for each pair of effects
    null: Sequence[Matrix]  # sums that are 0 where levels go together, and then aliased columns'
    rank: int  # of their dummies
    is_rank_exact: bool  # or else it is an upper bound
    singletons: int  # rows dropped as alone in a level
    total_squares: float  # of the response about its mean
    # Passes over the rows need these, and so a saved model does not.
    parts: Sequence[Matrix] = ()  # their share in each column and the response
    first_weights: Any = None
    coordinates: Sequence[Matrix] | None = None  # for the leverage, if that was cheap

    def __call__(self, matrix: ModelMatrix) -> ModelMatrix:
        """The row transform: it drops the rows that the fit dropped, and codes the others."""
        matrix = matrix.without_zero_weights()
        ids = [ids_of(x.effect, matrix.chunk, self.learned) for x in self.levels]
        return with_levels(matrix, self.levels, ids)

    @property
    def has_exact_leverage(self) -> bool:
        return len(self.levels) == 1 or self.coordinates is not None

    def leverage(self, matrix: ModelMatrix) -> Vector:
        """What they add to the intercept's. Unless it is exact, it is that of the largest alone."""
        share = 1 / self.first_weights[codes_in(matrix)[0]] - 1 / self.first_weights.sum()
        if self.coordinates is not None:
            for rows in matrix.runs(self.coordinates[0].shape[1] + 1, most_rows=2_048):
                pairs = zip(self.coordinates, codes_in(matrix), strict=True)
                share[rows] += np.square(sum(x[at[rows]] for x, at in pairs)).sum(axis=1)
        return np.asarray(share if matrix.weights is None else share * matrix.weights)

    def axes(self, matrix: ModelMatrix) -> Matrix:
        """Their columns of Q, transposed, for a few rows. They are as exact as the leverage."""
        return self._columns_of_q(matrix, np.unique(codes_in(matrix)[0]))

    def basis(self, matrix: ModelMatrix, with_largest: bool) -> Matrix:
        """As `axes`, but the same for every chunk, with all the largest effect's levels or none."""
        return self._columns_of_q(matrix, np.arange(self.levels[0].count if with_largest else 0))

    def _columns_of_q(self, matrix: ModelMatrix, levels: Indices) -> Matrix:
        """For these levels of the largest effect, and then for all that the others add to it."""
        first = codes_in(matrix)[0]
        own = (levels[:, None] == first) / np.sqrt(self.first_weights[first])
        others = [] if self.coordinates is None else [by_row(self.coordinates, matrix).T]
        return matrix.weighted(np.vstack([own, *others]))

    def rank_of(self, effects: Sequence[int]) -> int:
        if len(effects) == len(self.levels):
            return self.rank
        return sum(added_ranks([x.count for x in self.levels], self.sets, effects))


def added_ranks(
    counts: Sequence[int], sets: Mapping[tuple[int, int], Sequence[Indices]], effects: Sequence[int]
) -> list[int]:
    """What each effect adds to those before it: exact for two, and at most that for more."""
    return [
        counts[k] - max((int(sets[j, k][1].max()) + 1 for j in effects if j < k), default=0)
        for k in effects
    ]

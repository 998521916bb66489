"""Absorbed effects: what a fit knows of them, and what they do to a chunk of rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leastwise.design.effect_levels import EffectLevels, ids_of
from leastwise.design.matrix import ModelMatrix
from leastwise.design.operand import Learned
from leastwise.estimators.absorbed.coded_rows import by_row, codes_in, with_levels, within
from leastwise.estimators.absorbed.tables import normalized_tables
from leastwise.fitting.abilities import Has
from leastwise.fitting.fit import Fit
from leastwise.fitting.group_effects import EffectsOfNewRows, GroupEffects
from leastwise.fitting.problem import Problem
from leastwise.formula.formula import Formula
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Indices, Matrix, Vector
from leastwise.support.display.table import Table
from leastwise.support.errors import listing, plural

_ESTIMABLE = 1e-6  # the sum of a null vector over a row's levels is 0 or else about 1
_SWEEPS = 3


@dataclass(frozen=True)
class AbsorbedEffects(GroupEffects):
    """Every sequence has an item for each effect, the largest first, with a row for each level.

    The effects are measured from their mean over the rows, which is left to a hidden intercept. So
    a combination of the fit's coefficients holds with the effects at that mean.
    """

    effect_levels: Sequence[EffectLevels]
    learned: Learned
    values: Sequence[Vector]  # the effects themselves
    # For each pair of effects, the connected set of every level of the one and of the other.
    sets: Mapping[tuple[int, int], tuple[Indices, Indices]]
    # The first column sums to 0 over the levels of a row that can be predicted. The others are the
    # effects' parts in the dependencies of the aliased columns.
    null: Sequence[Matrix]
    rank: int  # of their dummies
    is_rank_exact: bool  # or else it is an upper bound
    singletons: int  # the rows that were dropped as alone in a level
    response_squares: float  # about its mean
    # Only passes over the rows need the rest, and so a saved model does not have them.
    parts: Sequence[Matrix] = ()  # what the effects explain of each column and of the response
    first_weights: Any = None  # the total weight of each level of the largest effect
    coordinates: Sequence[Matrix] | None = None  # for the leverage, if that was cheap to find

    hold_intercept = True
    rule_out, kind = Has.EVERY_COLUMN, "a model with absorbed effects"
    instead = "If they have few levels, move them before the | as factors."
    why_no_prediction = (
        "Its level was not in the fit or was alone in it, or no rows connect its levels, or it "
        "changes a predictor that the effects explain."
    )

    @property
    def levels(self) -> Sequence[EffectLevels]:
        return self.effect_levels

    @property
    def parameters(self) -> int:
        return self.rank - 1

    def parameters_of(self, chosen: Sequence[int]) -> int:
        if len(chosen) == len(self.levels):
            return self.parameters
        rank = sum(added_ranks([x.count for x in self.levels], self.sets, chosen))
        return max(min(rank, self.rank) - 1, 0)

    @property
    def total_squares(self) -> float:
        return self.response_squares

    def coded(self, matrix: ModelMatrix) -> ModelMatrix:
        matrix = matrix.without_zero_weights()
        ids = [ids_of(x.effect, matrix.chunk, self.learned) for x in self.levels]
        return with_levels(matrix, self.levels, ids)

    def codes(self, matrix: ModelMatrix) -> list[Indices]:
        return codes_in(matrix)

    def of_rows(self, matrix: ModelMatrix) -> Vector:
        return by_row(self.values, matrix)

    def regressors(self, matrix: ModelMatrix) -> ModelMatrix:
        return within(matrix, self.parts)

    def swept(self, columns: Matrix, matrix: ModelMatrix) -> Matrix:
        """Each effect's means are taken out in turn, a few times over.

        What is then left of the effects only weakens a test of these columns.
        """
        weights = np.ones(matrix.size) if matrix.weights is None else matrix.weights
        left = columns.copy()
        for _ in range(_SWEEPS):
            for codes in codes_in(matrix):
                level_weights = np.bincount(codes, weights)[codes]
                for column in left:
                    column -= np.bincount(codes, weights * column)[codes] / level_weights
        left[np.linalg.norm(left, axis=1) <= 1e-7 * np.linalg.norm(columns, axis=1)] = 0
        return left

    def triangle_of(self, problem: Problem) -> Triangle:
        from leastwise.estimators.absorbed.solve_within import absorbed_solve

        return absorbed_solve(problem, is_quiet=True).triangle

    @property
    def has_exact_leverage(self) -> bool:
        return len(self.levels) == 1 or self.coordinates is not None

    @property
    def leverage_notes(self) -> list[str]:
        if self.has_exact_leverage:
            return []
        return ["Leverage is approximate: of the effects, it counts only the largest."]

    def leverage(self, matrix: ModelMatrix) -> Vector:
        share = 1 / self.first_weights[codes_in(matrix)[0]] - 1 / self.first_weights.sum()
        if self.coordinates is not None:
            for rows in matrix.runs(self.coordinates[0].shape[1] + 1, most_rows=2_048):
                pairs = zip(self.coordinates, codes_in(matrix), strict=True)
                share[rows] += np.square(sum(x[at[rows]] for x, at in pairs)).sum(axis=1)
        return np.asarray(share if matrix.weights is None else share * matrix.weights)

    def columns_of_q(self, matrix: ModelMatrix, largest_levels: Indices | None = None) -> Matrix:
        first = codes_in(matrix)[0]
        levels = np.unique(first) if largest_levels is None else largest_levels
        own = (levels[:, None] == first) / np.sqrt(self.first_weights[first])
        others = [] if self.coordinates is None else [by_row(self.coordinates, matrix).T]
        return matrix.weighted(np.vstack([own, *others]))

    def of_new_rows(self, matrix: ModelMatrix) -> EffectsOfNewRows:
        known = self.coded(replace(matrix, chunk=replace(matrix.chunk, kept=None), weights=None))
        sums: Matrix = by_row(self.null, known)
        values, parts = np.full(matrix.size, np.nan), np.zeros((matrix.size, sums.shape[1] - 1))
        is_connected = np.abs(sums[:, 0]) < _ESTIMABLE
        values[known.chunk.offsets()] = np.where(is_connected, self.of_rows(known), np.nan)
        parts[known.chunk.offsets()] = sums[:, 1:]
        return EffectsOfNewRows(values, parts)

    def summary_lines(self, formula: Formula) -> list[str]:
        counts = {x.effect: f"{x.label} ({plural(x.count, 'level')})" for x in self.levels}
        lines = [f"Absorbed effects: {', '.join(counts[x] for x in formula.absorbed)}"]
        if self.singletons:
            rows = plural(self.singletons, "observation")
            lines.append(f"  ({rows} deleted as alone in a level)")
        return lines

    @property
    def notes(self) -> list[str]:
        notes = []
        for (j, k), (_, sets) in self.sets.items():
            pair = self.levels[j], self.levels[k]
            is_apart = pair[0].effect.members.isdisjoint(pair[1].effect.members)
            if is_apart and 1 < (count := int(sets.max()) + 1) < pair[1].count:
                notes.append(
                    f"{listing(x.label for x in pair)} fall into {count:,} sets that no row "
                    "connects. Their effects can be compared only within a set."
                )
        if not self.is_rank_exact:
            notes.append(
                "The degrees of freedom are conservative: they allow for the overlap of each pair "
                "of effects, but not for any further overlap among three or more."
            )
        return notes

    def fixed_tables(self, fit: Fit) -> dict[str, Table]:
        return normalized_tables(fit, self.values, self.sets)


def added_ranks(
    counts: Sequence[int], sets: Mapping[tuple[int, int], Sequence[Indices]], effects: Sequence[int]
) -> list[int]:
    """What each effect adds to those before it: exact for two, and at most that for more."""
    return [
        counts[k] - max((int(sets[j, k][1].max()) + 1 for j in effects if j < k), default=0)
        for k in effects
    ]

"""Absorbed effects: what a fit knows of them, and what they do to a chunk of rows.

Two levels of a pair of effects are connected if a row has both, or if a chain of such rows links
them. A constant can move from one effect to the other within each connected set, so every set costs
the dummies one of their rank.
"""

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
from leastwise.linalg.solution import Solution
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Indices, Matrix, Vector
from leastwise.support.display.table import Table
from leastwise.support.errors import listing, plural

# A row can be predicted if the null vector sums to less than this over its levels. The sum is 0
# but for rounding, or else of the order of 1.
_ESTIMABLE = 1e-6
_SWEEPS = 3  # how many times `swept` subtracts the means of every effect


@dataclass(frozen=True)
class AbsorbedEffects(GroupEffects):
    """The estimated effects of the factors after the | in a formula.

    Every sequence has an item for each effect, the one with most levels first. Each array in it has
    a row for each level.

    The effects are measured from their mean over the rows, which is left to a hidden intercept. So
    a combination of the fit's coefficients holds with the effects at that mean.
    """

    effect_levels: Sequence[EffectLevels]
    learned: Learned  # the frozen statistics with which the effects' variables are evaluated
    values: Sequence[Vector]  # the effects themselves
    # For each pair of effects, the connected set of every level of the one and of the other.
    sets: Mapping[tuple[int, int], tuple[Indices, Indices]]
    # The first column is a random null vector of the dummies: it sums to 0 over the levels of a
    # row only if that row can be predicted. Each further column belongs to an aliased column of X,
    # and holds the effects' part in the linear dependency that aliases it.
    null: Sequence[Matrix]
    rank: int  # the rank of all the effects' dummies together
    is_rank_exact: bool  # if not, `rank` is an upper bound
    singletons: int  # the number of rows that were dropped as alone in a level
    unvarying: int  # the number dropped because their level has one outcome, as in a logit
    response_squares: float  # the response's sum of squares about its mean
    # Only passes over the rows need the rest, and so a saved model does not have them.
    parts: Sequence[Matrix] = ()  # what the effects explain of each column and of the response
    first_weights: Any = None  # the total weight of each level of the largest effect
    # Summed over a row's levels, these give the row's place on orthonormal axes for what the other
    # effects add to the largest. They are None if there is one effect, or if they cost too much.
    coordinates: Sequence[Matrix] | None = None

    hold_intercept = True
    rule_out = Has.EVERY_COLUMN
    kind = "a model with absorbed effects"
    instead = "If they have few levels, move them before the | as factors."
    why_no_prediction = (
        "Its level was not in the fit or was dropped from it, or no rows connect its levels, or it "
        "changes a predictor that the effects explain."
    )

    @property
    def levels(self) -> Sequence[EffectLevels]:
        return self.effect_levels

    @property
    def parameters(self) -> int:
        """The number of parameters that the effects add to the hidden intercept."""
        return self.rank - 1

    def parameters_of(self, chosen: Sequence[int]) -> int:
        """Return `parameters` for only some effects, given by their places in `levels`."""
        if len(chosen) == len(self.levels):
            return self.parameters
        rank = sum(added_ranks([x.count for x in self.levels], self.sets, chosen))
        return max(min(rank, self.rank) - 1, 0)

    @property
    def total_squares(self) -> float:
        return self.response_squares

    def with_slopes(self, solution: Solution) -> "AbsorbedEffects":
        """Return the effects that go with another solution, for the first of the same columns."""
        parts = [part[:, [*range(len(solution.shift) - 2), -1]] for part in self.parts]
        slopes = solution.padded(solution.shifted_coefficients)[1:]
        aliased = (part[:, :-1] @ solution.null_vectors[1:] for part in parts)
        null = [np.hstack([old[:, :1], new]) for old, new in zip(self.null, aliased, strict=True)]
        values = [part @ np.append(-slopes, 1) for part in parts]
        return replace(self, values=values, null=null, parts=parts)

    def coded(self, matrix: ModelMatrix) -> ModelMatrix:
        """Return the rows of positive weight whose levels were fitted, with their codes added."""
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
        """Return some other columns, less nearly all that the effects explain of them.

        Each effect's means are subtracted in turn, a few times over, without waiting for
        convergence. What is then left of the effects only weakens a test of these columns. A column
        of which next to nothing remains is set to 0.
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
        """Return the triangle of another problem, with the effects absorbed afresh."""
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
        """Return what the effects add to the leverage of each row.

        The largest effect adds the row's share of its level's weight, less the row's share of the
        total weight, which the hidden intercept already counts. The other effects add the squared
        length of the row's `coordinates`, if those are known.
        """
        per_weight = 1 / self.first_weights[codes_in(matrix)[0]] - 1 / self.first_weights.sum()
        if self.coordinates is not None:
            for rows in matrix.runs(self.coordinates[0].shape[1] + 1, most_rows=2_048):
                pairs = zip(self.coordinates, codes_in(matrix), strict=True)
                coordinates = sum(table[codes[rows]] for table, codes in pairs)
                per_weight[rows] += np.square(coordinates).sum(axis=1)
        return np.asarray(per_weight if matrix.weights is None else per_weight * matrix.weights)

    def columns_of_q(self, matrix: ModelMatrix, largest_levels: Indices | None = None) -> Matrix:
        """Return these rows of orthonormal columns that span the effects, transposed.

        First come the scaled dummies of `largest_levels`, which are levels of the largest effect
        and by default those that the rows have. Then come the columns for what the other effects
        add.
        """
        codes = codes_in(matrix)[0]
        levels = np.unique(codes) if largest_levels is None else largest_levels
        dummies = (levels[:, None] == codes) / np.sqrt(self.first_weights[codes])
        others = [] if self.coordinates is None else [by_row(self.coordinates, matrix).T]
        return matrix.weighted(np.vstack([dummies, *others]))

    def of_new_rows(self, matrix: ModelMatrix) -> EffectsOfNewRows:
        """Return the effects' part of each prediction: NaN for unknown or unconnected levels."""
        # With `kept` cleared, the offsets of the known rows are their places in this matrix.
        known = self.coded(replace(matrix, chunk=replace(matrix.chunk, kept=None), weights=None))
        null_sums: Matrix = by_row(self.null, known)
        values = np.full(matrix.size, np.nan)
        aliased_parts = np.zeros((matrix.size, null_sums.shape[1] - 1))
        is_connected = np.abs(null_sums[:, 0]) < _ESTIMABLE
        values[known.chunk.offsets()] = np.where(is_connected, self.of_rows(known), np.nan)
        aliased_parts[known.chunk.offsets()] = null_sums[:, 1:]
        return EffectsOfNewRows(values, aliased_parts)

    def summary_lines(self, formula: Formula) -> list[str]:
        counts = {x.effect: f"{x.label} ({plural(x.count, 'level')})" for x in self.levels}
        lines = [f"Absorbed effects: {', '.join(counts[x] for x in formula.absorbed)}"]
        if self.singletons:
            rows = plural(self.singletons, "observation")
            lines.append(f"  ({rows} deleted as alone in a level)")
        if self.unvarying:
            rows = plural(self.unvarying, "observation")
            lines.append(f"  ({rows} deleted in levels with no variation in the outcome)")
        return lines

    @property
    def notes(self) -> list[str]:
        notes = []
        for (j, k), (_, sets) in self.sets.items():
            pair = self.levels[j], self.levels[k]
            # Separate sets are no news if the effects share a variable, or if one is nested in the
            # other, which makes a set of each level of the smaller effect.
            share_no_variable = pair[0].effect.members.isdisjoint(pair[1].effect.members)
            if share_no_variable and 1 < (count := int(sets.max()) + 1) < pair[1].count:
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
    """Return the rank that each of the `effects` adds to the dummies of those before it.

    That is its number of levels, from `counts`, less the most connected sets that it forms with any
    one earlier effect. The result is exact for two effects, and an upper bound for more.
    """
    added = []
    for k in effects:
        set_counts = [int(sets[j, k][1].max()) + 1 for j in effects if j < k]
        added.append(counts[k] - max(set_counts, default=0))
    return added

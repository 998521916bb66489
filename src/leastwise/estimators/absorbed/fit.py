"""The fit of a model with absorbed effects."""

import math
from dataclasses import replace

import numpy as np

from leastwise.design.design import Design
from leastwise.design.matrix import ModelMatrix
from leastwise.estimators.absorbed.solve_within import absorbed_solve
from leastwise.estimators.ols.least_squares import LeastSquares
from leastwise.fitting.absorption import Absorption, by_row, within
from leastwise.fitting.fit import Combinations
from leastwise.fitting.observations import Observations
from leastwise.fitting.problem import Problem
from leastwise.linalg.solution import Solution
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.display.number_formats import format_general
from leastwise.support.errors import listing, plural


class Absorbed(LeastSquares):
    """Its triangle is of the columns less the effects' parts in them, but with their own means.

    So a combination of its coefficients holds with the effects at their mean over the rows.
    """

    absorption: Absorption
    kind = "a model with absorbed effects"
    instead = "If they have few levels, move them before the | as factors."
    why_no_prediction = (
        "Its level was not in the fit or was alone in it, or no rows connect its levels, or it "
        "changes a predictor that the effects explain."
    )

    def __init__(
        self,
        design: Design,
        observations: Observations,
        triangle: Triangle,
        solution: Solution,
        absorption: Absorption,
    ) -> None:
        super().__init__(design, observations, triangle, solution, absorption.rank - 1)
        self.absorption = self.transform = absorption

    def regressors(self, matrix: ModelMatrix) -> ModelMatrix:
        return within(matrix, self.absorption.parts)

    def triangle_of(self, problem: Problem) -> Triangle:
        return absorbed_solve(problem, is_quiet=True)[1]

    def linear_predictor(self, matrix: ModelMatrix) -> tuple[Vector, Vector]:
        values, residuals = super().linear_predictor(matrix)
        effects = by_row(self.absorption.values, matrix)
        return values + effects, residuals - effects[: len(residuals)]

    def predict(self, matrix: ModelMatrix, with_coordinates: bool) -> Combinations:
        """NaN for a row that the fit cannot predict. The effects' errors are not known."""
        numbered = replace(matrix, chunk=replace(matrix.chunk, kept=None), weights=None)
        known = self.absorption(numbered)
        sums: Matrix = by_row(self.absorption.null, known)
        is_known = np.abs(sums[:, 0]) < 1e-6
        if len(self.aliased):
            breaches = known.times(self.solution.null_vectors, self.shift).T - sums[:, 1:]
            is_known &= self.solution.keeps_dependencies(breaches, self.coordinates(known).T)
        values = np.full(matrix.size, np.nan)
        values[known.chunk.offsets()[is_known]] = self.linear_predictor(known)[0][is_known]
        return Combinations(values, np.empty((matrix.size, 0)))

    @property
    def total_squares(self) -> float:
        return self.absorption.total_squares

    @property
    def r_squared(self) -> float:
        return 1 - self.rss / self.total_squares if self.total_squares > 0 else math.nan

    @property
    def figures(self) -> dict[str, float]:
        explained = float(self.qty @ self.qty)
        return {"within_r_squared": explained / ((explained + self.rss) or math.nan)}

    @property
    def details(self) -> list[str]:
        found = self.absorption
        counts = {x.effect: f"{x.label} ({plural(x.count, 'level')})" for x in found.levels}
        lines = [
            f"Absorbed effects: {', '.join(map(counts.__getitem__, self.design.formula.absorbed))}"
        ]
        if found.singletons:
            lines.append(
                f"  ({plural(found.singletons, 'observation')} deleted as alone in a level)"
            )
        return [*lines, f"Within R-squared:  {format_general(self.figures['within_r_squared'])}"]

    @property
    def notes(self) -> list[str]:
        found, notes = self.absorption, []
        for (j, k), (_, sets) in found.sets.items():
            pair = found.levels[j], found.levels[k]
            is_apart = pair[0].effect.members.isdisjoint(pair[1].effect.members)
            if is_apart and 1 < (count := int(sets.max()) + 1) < pair[1].count:
                notes.append(
                    f"{listing(x.label for x in pair)} fall into {count:,} sets that no row "
                    "connects. Their effects can be compared only within a set."
                )
        if not found.is_rank_exact:
            notes.append(
                "The degrees of freedom are conservative: they allow for the overlap of each pair "
                "of effects, but not for any further overlap among three or more."
            )
        return notes

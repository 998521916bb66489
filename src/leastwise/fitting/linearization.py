"""The weighted least-squares problem on which an estimator rests, with its solution.

For least squares, that problem is the fit itself. For an estimator that iterates, it is the last
step, or else the least-squares fit from which the estimator started. It decides which columns are
aliased, and its R factor gives the coordinates in which every covariance is worked out.
"""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.design.design import Design
from leastwise.fitting.group_effects import NO_EFFECTS, GroupEffects
from leastwise.fitting.observations import Observations
from leastwise.fitting.problem import Problem
from leastwise.fitting.solve import weighted_solve
from leastwise.linalg.basics import column_norms
from leastwise.linalg.solution import Solution, solve
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Vector


@dataclass(frozen=True)
class Linearization:
    """A design, the counts and the triangle of its rows, and their least-squares solution."""

    design: Design
    observations: Observations
    triangle: Triangle
    solution: Solution
    effects: GroupEffects = NO_EFFECTS

    @classmethod
    def of(cls, problem: Problem) -> "Linearization":
        """Return the least-squares solution of a problem, which normally takes one pass."""
        return cls(problem.design, *weighted_solve(problem))

    def of_triangle(self, triangle: Triangle) -> "Linearization":
        """Return the same design solved for another triangle, such as that of training rows."""
        solution = solve(triangle, self.design.formula.intercept)
        return replace(self, triangle=triangle, solution=solution)

    @property
    def total_squares(self) -> float:
        """Return the response's sum of squares about its mean, before any effects are absorbed."""
        before_effects = self.effects.total_squares
        if before_effects is None:
            return float(np.square(self.triangle.centred[:, -1]).sum())
        return before_effects

    @property
    def spreads(self) -> Vector:
        """Return the length of each column of [1, X, y] after centring. The constant's is 0."""
        return np.append(0, column_norms(self.triangle.centred))

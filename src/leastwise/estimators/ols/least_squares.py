"""Ordinary and weighted least squares."""

import math

import numpy as np

from leastwise.data.sources.source import Source
from leastwise.design.design import Design
from leastwise.design.recode import express, shared_columns
from leastwise.fitting.fit import Fit
from leastwise.fitting.observations import Observations
from leastwise.fitting.problem import Problem
from leastwise.fitting.solve import weighted_solve
from leastwise.linalg.basics import column_norms
from leastwise.linalg.solution import Solution, solve
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Vector


class LeastSquares(Fit):
    """It keeps its triangle, from which every smaller model follows without a pass."""

    def __init__(
        self,
        design: Design,
        observations: Observations,
        triangle: Triangle,
        solution: Solution,
        absorbed_df: int = 0,
    ) -> None:
        df = max(triangle.count - len(solution.kept) - absorbed_df, 0)
        self.absorbed_df = absorbed_df
        self.triangle, self.solution = triangle, solution
        self.variance = solution.rss / df if df else math.nan
        super().__init__(design, observations, solution, math.sqrt(self.variance), df)

    @classmethod
    def of(cls, design: Design, source: Source) -> "LeastSquares":
        return cls(design, *weighted_solve(Problem(design, source)))

    def recoded(self, design: Design) -> "LeastSquares | None":
        """The fit of another design to the same rows, if this one's columns span it."""
        if (columns := shared_columns(self.design, design)) is not None:
            triangle = self.triangle.select(columns)
        elif (combinations := express(self.design, design)) is not None:
            triangle = self.triangle.combine(combinations)
        else:
            return None
        solution = solve(triangle, design.formula.intercept)
        return LeastSquares(design, self.observations, triangle, solution, self.absorbed_df)

    @property
    def total_squares(self) -> float:
        """Of the response about its mean."""
        return float(np.square(self.triangle.centred[:, -1]).sum())

    @property
    def centred_r_squared(self) -> float:
        total = self.total_squares
        return 1 - self.rss / total if total > self.solution.noise[-1] ** 2 else math.nan

    @property
    def column_means(self) -> Vector:
        return self.triangle.means[:-1]

    @property
    def spreads(self) -> Vector:
        """Of the constant, the terms' columns and the response, about their weighted means."""
        return np.append(0, column_norms(self.triangle.centred))

    @property
    def log_likelihood(self) -> float:
        if not self.rss:
            return math.inf
        per_row = math.log(2 * math.pi * self.rss / self.nobs) + 1
        return (self.observations.log_weights - self.nobs * per_row) / 2

    def shares_rows(self, other: Fit) -> bool:
        """By the sums of the weights, and by the mean and spread of what the terms explain."""
        other = getattr(other, "start", other)
        if not isinstance(other, LeastSquares) or self.nobs != other.nobs:
            return False
        ours, theirs, both = self.design.formula, other.design.formula, (self, other)
        weights = [(fit.triangle.total_weight, fit.observations.log_weights) for fit in both]
        means = [fit.triangle.means[-1] for fit in both]
        spreads = [(fit.total_squares / weights[0][0]) ** 0.5 for fit in both]
        moments = list(zip(means, spreads, strict=True))
        has_weights = np.allclose(weights[0], weights[1], rtol=1e-9, atol=1e-12 * self.nobs)
        has_moments = np.allclose(moments[0], moments[1], rtol=1e-12, atol=1e-9 * spreads[0])
        has_values = has_moments or ours.offsets != theirs.offsets  # an offset changes the moments
        return ours.response == theirs.response and has_weights and has_values

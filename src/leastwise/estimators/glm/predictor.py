"""A linear predictor in the course of a search, or a step from one to another."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.data.sources.source import add_each
from leastwise.design.matrix import ModelMatrix
from leastwise.estimators.absorbed.coded_rows import by_row
from leastwise.linalg.solution import Solution
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Indices, Vector


@dataclass(frozen=True)
class LinearPredictor:
    """The coefficients that give η without any offset, as b₀ + Σ bⱼ (xⱼ − shiftⱼ) + effects.

    The shift is near the columns' means, which saves digits. All the predictors of one search share
    it, so that they can be added.
    """

    shift: Vector  # what is taken from the constant (nothing) and from each column
    values: Vector  # the coefficients of the shifted columns
    by_level: Sequence[Vector] = ()  # of each absorbed effect, unless they are all 0

    @classmethod
    def constant(cls, shift: Vector, value: float) -> "LinearPredictor":
        """Return the predictor that has this value in every row."""
        return cls(shift, value * np.eye(1, len(shift))[0])

    @classmethod
    def of_coefficients(
        cls, shift: Vector, columns: Indices, coefficients: Vector
    ) -> "LinearPredictor":
        """Return the predictor that has only these coefficients, of the unshifted `columns`."""
        values = np.zeros(len(shift))
        values[columns] = coefficients
        values[0] += shift @ values
        return cls(shift, values)

    @classmethod
    def of_solution(cls, shift: Vector, columns: Indices, solution: Solution) -> "LinearPredictor":
        """Return the predictor that solves a triangle of these `columns`, the constant first."""
        values = np.zeros(len(shift))
        values[columns] = solution.padded(solution.shifted_coefficients)
        values[0] += solution.shift[-1] + (shift[columns] - solution.shift[:-1]) @ values[columns]
        return cls(shift, values)

    def of(self, matrix: ModelMatrix) -> Vector:
        """Return the predictor's value in each row of the matrix."""
        linear = matrix.times(self.values[:, None], self.shift)[0]
        return np.asarray(linear + by_row(self.by_level, matrix) if self.by_level else linear)

    def plus(self, step: "LinearPredictor", share: float = 1.0) -> "LinearPredictor":
        """Return this predictor plus `share` times the `step`."""
        steps = [share * each for each in step.by_level]
        by_level = add_each(self.by_level, steps) if self.by_level and steps else steps
        return LinearPredictor(
            self.shift, self.values + share * step.values, by_level or self.by_level
        )

    def in_triangle(self, triangle: Triangle) -> Vector:
        """Return R b, whose length is the weighted length of Xb over the triangle's rows."""
        return np.asarray(triangle.shifted_by(np.append(self.shift, 0))[:, :-1] @ self.values)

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
    """η without any offset. Those of one search share a `shift`, so that they can be added."""

    shift: Vector  # what is taken from the constant (nothing) and from each column
    values: Vector  # the coefficients of the shifted columns
    by_level: Sequence[Vector] = ()  # of each absorbed effect, unless they are all 0

    @classmethod
    def constant(cls, shift: Vector, value: float) -> "LinearPredictor":
        return cls(shift, value * np.eye(1, len(shift))[0])

    @classmethod
    def of_coefficients(
        cls, shift: Vector, columns: Indices, coefficients: Vector
    ) -> "LinearPredictor":
        """From the coefficients of some columns as they are."""
        values = np.zeros(len(shift))
        values[columns] = coefficients
        values[0] += shift @ values
        return cls(shift, values)

    @classmethod
    def of_solution(cls, shift: Vector, columns: Indices, solution: Solution) -> "LinearPredictor":
        """From the solution of a triangle of these `columns`, which start with the constant."""
        values = np.zeros(len(shift))
        values[columns] = solution.padded(solution.shifted_coefficients)
        values[0] += solution.shift[-1] + (shift[columns] - solution.shift[:-1]) @ values[columns]
        return cls(shift, values)

    def of(self, matrix: ModelMatrix) -> Vector:
        """Its value in each row."""
        linear = matrix.times(self.values[:, None], self.shift)[0]
        return np.asarray(linear + by_row(self.by_level, matrix) if self.by_level else linear)

    def plus(self, step: "LinearPredictor", share: float = 1.0) -> "LinearPredictor":
        steps = [share * each for each in step.by_level]
        by_level = add_each(self.by_level, steps) if self.by_level and steps else steps
        return LinearPredictor(
            self.shift, self.values + share * step.values, by_level or self.by_level
        )

    def in_triangle(self, triangle: Triangle) -> Vector:
        """Return R b, whose length is the weighted length of Xb over the triangle's rows."""
        return np.asarray(triangle.shifted_by(np.append(self.shift, 0))[:, :-1] @ self.values)

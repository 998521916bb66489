"""Firth's (1993) penalty, which keeps every estimate finite and removes the first-order bias.

Under a canonical link it adds half the log determinant of the information to the log likelihood.
That is like adding to each row a little data, in proportion to its leverage h.
"""

from dataclasses import dataclass

import numpy as np

from leastwise.design.matrix import ModelMatrix
from leastwise.estimators.glm.passes import Reweighting
from leastwise.fitting.family import Family
from leastwise.fitting.links import Link
from leastwise.linalg.solution import Solution
from leastwise.support.arrays import Vector


def jeffreys_penalty(solution: Solution) -> float:
    """Return log det(XᵀWX), by which the penalized deviance is less than the deviance.

    With XᵀWX = RᵀR, it is twice the sum of the logarithms of R's diagonal.
    """
    return float(2 * np.log(np.abs(solution.r.diagonal())).sum())


@dataclass(frozen=True)
class FirthReweighting:
    """The reweighting whose regression solves the penalized score equations.

    Those are Σ x (w (y − μ) + h V′(μ) / 2) = 0, where w is a row's prior weight and h its leverage.
    """

    plain: Reweighting
    family: Family
    link: Link
    solution: Solution  # of the plain working rows at the same point, which gives the leverage

    def __call__(
        self, matrix: ModelMatrix, rows: slice, linear: Vector
    ) -> tuple[Vector, Vector, float]:
        """Return the penalized working weights and residuals, and the unpenalized deviance."""
        weights, residuals, deviance = self.plain(matrix, rows, linear)
        own, solution = matrix[np.arange(matrix.size)[rows]], self.solution
        coordinates = own.times(solution.padded(solution.inverse), solution.shift[:-1])
        leverage = weights * np.einsum("ij,ij->j", coordinates, coordinates)
        means = self.link.mean(linear if own.offset is None else linear + own.offset)
        scores = weights * residuals + leverage * self.family.variance_slope(means) / 2
        weights = weights + leverage * self.family.variance(means)
        return weights, scores / weights, deviance

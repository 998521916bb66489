"""The deviance of a normal linear model at a given V, with β and σ² at their best values.

Everything is in the coordinates of the least-squares fit. Let √W X = QR, let e be the least-squares
residuals scaled to length 1, and let A = [Q, e], so that AᵀA = I. The likelihood depends on the
rows only through log |V| and the products S = AᵀV⁻¹A. Up to a constant, the deviance is

    log |V| + n log RSS                          for maximum likelihood, and
    log |V| + (n − p) log RSS + log |QᵀV⁻¹Q|     for REML,

where RSS is what generalized least squares on Q leaves of e.
"""

import math
from dataclasses import dataclass

import numpy as np

from leastwise.estimators.reestimated import CoefficientShift, no_lone_rows
from leastwise.fitting.linearization import Linearization
from leastwise.support.arrays import Matrix, Vector


@dataclass(frozen=True)
class Criterion:
    """The deviance at one V, with the estimates that attain it, in units of the length of e."""

    deviance: float
    df: int  # This is n − p for REML, and n otherwise.
    is_restricted: bool
    move: Vector  # This is the estimate of β less that of least squares.
    bread: Matrix  # This is (QᵀV⁻¹Q)⁻¹.
    rss: float

    @classmethod
    def of(cls, products: Matrix, log_det: float, nobs: int, is_restricted: bool) -> "Criterion":
        """Return the criterion, given S as `products` and log |V| as `log_det`."""
        lower = np.linalg.cholesky(products)
        logs = 2 * np.log(lower.diagonal())
        df = nobs - (len(products) - 1) if is_restricted else nobs
        deviance = log_det + df * logs[-1] + (logs[:-1].sum() if is_restricted else 0)
        inverse = np.linalg.inv(lower[:-1, :-1])
        move, bread = lower[-1, :-1] @ inverse, inverse.T @ inverse
        return cls(float(deviance), df, is_restricted, move, bread, float(lower[-1, -1] ** 2))

    @property
    def variance(self) -> float:
        """Return the estimate of σ²."""
        return self.rss / self.df

    @property
    def residual(self) -> Vector:
        """Return the combination of A's columns that gives the residuals y − Xβ."""
        return np.append(-self.move, 1)

    @property
    def slope(self) -> Matrix:
        """Return the derivative of the deviance with respect to S."""
        slope = np.outer(self.residual, self.residual / self.variance)
        if self.is_restricted:
            slope[:-1, :-1] += self.bread
        return slope

    def shift_from(self, start: Linearization) -> CoefficientShift:
        """Return the estimates in the response's units, as a shift from the least-squares fit."""
        rss = start.solution.rss
        variance = self.variance * rss
        return CoefficientShift(
            self.move * math.sqrt(rss),
            math.sqrt(variance),
            variance * self.bread,
            no_lone_rows(len(self.move)),
        )

    def log_likelihood(self, start: Linearization) -> float:
        """Return the log likelihood, with the constants that lme4 and nlme include."""
        solution = start.solution
        constant = self.df * (1 + math.log(2 * math.pi * solution.rss / self.df))
        constant -= start.observations.log_weights
        if self.is_restricted:
            constant += 2 * np.log(np.abs(solution.r.diagonal())).sum()
        return -(self.deviance + constant) / 2

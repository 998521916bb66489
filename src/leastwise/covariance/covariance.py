"""The covariance of the coefficients, classical or robust, in one form.

With X = QR, every covariance is R⁻¹ M R⁻ᵀ, where M is the covariance of Qᵀy. So a linear
combination of coefficients is first restated in those orthonormal coordinates, where M applies.
"""

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Matrix, Vector
from leastwise.distributions import ratio
from leastwise.fitting.estimate import Estimate
from leastwise.linalg.basics import column_norms


@dataclass(frozen=True)
class Covariance:
    estimate: Estimate
    df: int
    meat: Matrix | None = None  # M; None for the classical σ²I
    kind: str | None = None  # how the output names a robust one

    @classmethod
    def classical(cls, estimate: Estimate) -> "Covariance":
        return cls(estimate, estimate.df_residual)

    @property
    def notes(self) -> list[str]:
        return [f"Standard errors: {self.kind}."] if self.kind else []

    def standard_errors(self, coordinates: Matrix) -> Vector:
        """Of the combinations whose orthonormal coordinates are the rows."""
        if self.meat is None:
            return self.estimate.sigma * column_norms(coordinates.T)
        variances: Vector = np.einsum("ij,ij->i", coordinates @ self.meat, coordinates)
        return np.sqrt(np.maximum(variances, 0))

    def between(self, coordinates: Matrix) -> Matrix:
        if self.meat is None:
            return self.estimate.variance * (coordinates @ coordinates.T)
        return coordinates @ self.meat @ coordinates.T

    def wald_f(self, basis: Matrix, departures: Vector) -> float:
        """The F statistic for departures along orthonormal rows. NaN if M is singular there."""
        if self.meat is None:
            return float(ratio(departures @ departures / len(departures), self.estimate.variance))
        covariance = self.between(basis)
        if not np.isfinite(covariance).all():
            return np.nan
        variances, axes = np.linalg.eigh(covariance)
        if variances[0] <= 1e-12 * variances[-1]:
            return np.nan
        return float(np.mean((departures @ axes) ** 2 / variances))


@dataclass(frozen=True)
class Combinations:
    """Linear combinations of the coefficients. Those that the data cannot determine are NaN."""

    values: Vector
    coordinates: Matrix

    @classmethod
    def of(cls, estimate: Estimate, multipliers: Matrix) -> "Combinations":
        """From a row of multipliers for each, over the constant and the terms' columns."""
        solution = estimate.solution
        shifted = solution.shifted(multipliers)
        kept = shifted[:, solution.kept]
        values = kept @ solution.shifted_coefficients + multipliers[:, 0] * solution.shift[-1]
        coordinates = kept @ solution.inverse
        unknown = ~solution.keeps_dependencies(shifted @ solution.null_vectors, coordinates)
        values[unknown] = coordinates[unknown] = np.nan
        return cls(values, coordinates)

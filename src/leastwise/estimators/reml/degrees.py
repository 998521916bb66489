"""Satterthwaite's degrees of freedom, for a covariance whose variances were estimated.

An estimated variance v is taken to be a multiple of a chi-squared variable. Matching its moments
gives df = 2 v² / Var(v), and the delta method gives Var(v) from the uncertainty of θ and σ².
"""

from dataclasses import dataclass

import numpy as np

from leastwise.covariance.sandwich import Sandwich
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.distributions import ratio


@dataclass(frozen=True, kw_only=True)
class EstimatedVariances(Sandwich):
    """The covariance of the coefficients, in which each combination has its own df.

    `changes` has a row for each uncorrelated axis of the variance parameters. The row holds what
    one standard error does to σ², then to the flattened meat, and then to any other variances.
    """

    changes: Matrix
    df_method = "Satterthwaite's method"
    has_one_error_variance = False

    def df_of(self, coordinates: Matrix) -> Vector:
        return self.degrees(*self.variances_of(coordinates))

    def variances_of(self, coordinates: Matrix) -> tuple[Vector, Matrix]:
        """Return the variance of each combination, and its change along each axis."""
        rank = len(self.meat)
        meats = [
            self.meat,
            *self.changes[:, 1 : 1 + rank**2].reshape(len(self.changes), rank, rank),
        ]
        forms = np.array([((coordinates @ meat) * coordinates).sum(axis=1) for meat in meats])
        return forms[0], forms[1:]

    def degrees(self, variances: Vector, changes: Matrix) -> Vector:
        """Return 2 v² / Var(v), or the residual df for a variance that is 0 or unknown."""
        df = ratio(2, np.square(ratio(changes, variances)).sum(axis=0))
        return np.where(np.isfinite(df), df, self.df)

    def joint_df(self, stated: Matrix) -> float:
        """Return the denominator df of an F test, by the method of Fai and Cornelius (1996).

        The equations are rotated to be uncorrelated, so that F is a mean of squared t statistics.
        The df are those of the F distribution with the same mean, and are 2 if it has none.
        """
        _, axes = np.linalg.eigh(self.between(stated))
        df = self.df_of(axes.T @ stated)
        if np.ptp(df) < 1e-6 * df.max():
            return float(df.mean())
        if df.min() <= 2:
            return 2.0
        return float(2 + 1 / np.mean(1 / (df - 2)))

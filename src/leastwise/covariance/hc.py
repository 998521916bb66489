"""The heteroscedasticity-consistent covariances HC0 to HC4, for errors of uneven spread.

The meat is the sum of each row's score times its transpose, inflated by a factor that depends on
the kind. HC0 is from White (1980), HC1 to HC3 are from MacKinnon and White (1985), and HC4 is from
Cribari-Neto (2004).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.covariance.sandwich import Sandwich, sum_scores
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.linalg.factored import products
from leastwise.support.arrays import Matrix, Vector

HC_NAMES = ("HC0", "HC1", "HC2", "HC3", "HC4")


def inflation(name: str, leverage: Vector, nobs: Any, df_residual: Any) -> Any:
    """Return the factor by which the kind `name` multiplies each row's squared score."""
    match name:
        case "HC0":
            return 1.0
        case "HC1":
            return nobs / np.maximum(df_residual, 1)
        case "HC2":
            return 1 / (1 - leverage)
        case "HC3":
            return 1 / (1 - leverage) ** 2
    # The exponent of HC4 is the leverage over its mean p/n, up to 4.
    return 1 / (1 - leverage) ** np.minimum(4, nobs * leverage / (nobs - df_residual))


@dataclass(frozen=True)
class Heteroscedastic(CovarianceKind):
    """The kind of covariance that a `name` from "HC0" to "HC4" asks for."""

    name: str

    def covariance(self, data: FittedData[Fit]) -> Sandwich:
        if self.name > "HC1":  # HC2, HC3 and HC4 use the leverage
            data.require_exact_leverage(self.name)
        is_dense = not data.fit.large_factor
        meat, unseen = sum_scores(data, self._meat, lambda a, b: a + b, is_dense=is_dense)
        return Sandwich(data.fit, data.fit.df_tests, self.description, meat=meat, unseen=unseen)

    @property
    def description(self) -> str:
        return f"heteroscedasticity-consistent ({self.name})"

    def _meat(self, fitted: FittedChunk) -> Matrix:
        """Return one chunk's part of the meat."""
        fit = fitted.fit
        leverage = fit.leverage_of_scores(fitted)
        # A row of leverage 1 has a score of 0 but for rounding, which 1 / (1 − h) would blow up.
        # So its leverage is taken as 0.
        factors = inflation(self.name, leverage * (leverage < 1), fit.nobs, fit.df_residual)
        residuals = fitted.score_factors * np.sqrt(factors)
        return products(fitted.compact_q * residuals[fitted.counted])

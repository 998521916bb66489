"""Covariances for errors of uneven spread: White (1980), MacKinnon and White (1985), and
Cribari-Neto (2004)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.covariance.sandwich import Sandwich, sum_scores
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedChunk, FittedData
from leastwise.linalg.factored import products
from leastwise.support.arrays import Matrix, Vector

HC_NAMES = ("HC0", "HC1", "HC2", "HC3", "HC4")


def inflation(name: str, leverage: Vector, nobs: Any, df_residual: Any) -> Any:
    """What each squared score is multiplied by, given the leverage of its row."""
    match name:
        case "HC0":
            return 1.0
        case "HC1":
            return nobs / np.maximum(df_residual, 1)
        case "HC2":
            return 1 / (1 - leverage)
        case "HC3":
            return 1 / (1 - leverage) ** 2
    return 1 / (1 - leverage) ** np.minimum(4, nobs * leverage / (nobs - df_residual))


@dataclass(frozen=True)
class Heteroscedastic(CovarianceKind):
    name: str

    def covariance(self, data: FittedData[Fit]) -> Sandwich:
        if self.name > "HC1":
            data.require_exact_leverage(self.name)
        is_dense = not data.fit.large_factor
        meat, unseen = sum_scores(data, self._meat, lambda a, b: a + b, is_dense=is_dense)
        return Sandwich(data.fit, data.fit.df_tests, self.description, meat=meat, unseen=unseen)

    @property
    def description(self) -> str:
        return f"heteroscedasticity-consistent ({self.name})"

    def _meat(self, fitted: FittedChunk) -> Matrix:
        fit, leverage = fitted.fit, fitted.fit.leverage_of_scores(fitted)
        # A lone row's score is 0, and no inflation may turn its rounding into more.
        factors = inflation(self.name, leverage * (leverage < 1), fit.nobs, fit.df_residual)
        residuals = fitted.score_factors * np.sqrt(factors)
        return products(fitted.compact_q * residuals[fitted.counted])

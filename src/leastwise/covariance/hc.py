"""Covariances for errors of uneven spread: White (1980), MacKinnon and White (1985), and
Cribari-Neto (2004)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.covariance.sandwich import Sandwich, sum_scores
from leastwise.fitting.covariance import CovarianceKind
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedChunk, FittedData
from leastwise.linalg.factored import products
from leastwise.support.arrays import Matrix, Vector

# What each squared score is multiplied by, given its row's leverage h.
INFLATIONS: dict[str, Callable[[Vector, Fit], Any]] = {
    "HC0": lambda h, fit: 1.0,
    "HC1": lambda h, fit: fit.nobs / np.maximum(fit.df_residual, 1),
    "HC2": lambda h, fit: 1 / (1 - h),
    "HC3": lambda h, fit: 1 / (1 - h) ** 2,
    "HC4": lambda h, fit: 1 / (1 - h) ** np.minimum(4, fit.nobs * h / fit.parameters),
}


@dataclass(frozen=True)
class Heteroscedastic(CovarianceKind):
    name: str

    def covariance(self, data: FittedData[Fit]) -> Sandwich:
        if self.name > "HC1":
            data.require_leverage(self.name)
        is_dense = not data.fit.large_factor
        meat, unseen = sum_scores(data, self._meat, lambda a, b: a + b, is_dense=is_dense)
        return Sandwich(data.fit, data.fit.df_residual, self.description, meat=meat, unseen=unseen)

    @property
    def description(self) -> str:
        return f"heteroscedasticity-consistent ({self.name})"

    def _meat(self, fitted: FittedChunk) -> Matrix:
        leverage = fitted.influence.leverage
        # A lone row's score is 0, and no inflation may turn its rounding into more.
        inflation = INFLATIONS[self.name](leverage * (leverage < 1), fitted.fit)
        residuals = fitted.weighted_residuals * np.sqrt(inflation)
        return products(fitted.compact_q * residuals[fitted.counted])

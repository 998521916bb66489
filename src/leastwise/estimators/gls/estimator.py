"""Generalized least squares with AR(1) errors, by restricted maximum likelihood.

For any ρ, the cross products of the whitened rows follow from those of the rows, of their
differences and of the two ends. So one pass serves the whole search.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.design.matrix import ModelMatrix
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.estimators.reestimated import (
    CoefficientShift,
    Reestimated,
    least_squares_start,
    no_rows,
)
from leastwise.fitting.abilities import Has
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.fitted import FittedChunk, FittedData
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.problem import Problem
from leastwise.fitting.serial_sums import SerialSum
from leastwise.fitting.summary_text import SummaryText
from leastwise.linalg import factored
from leastwise.linalg.basics import cross_products, invert_upper
from leastwise.linalg.factored import Compact, stacked
from leastwise.support.arrays import Matrix
from leastwise.support.display.number_formats import format_general
from leastwise.support.errors import LeastwiseError, require_choice

_FARTHEST = 9.0  # in atanh ρ
_NEAR_ONE = 0.999


@dataclass(frozen=True)
class GeneralizedLeastSquares(Estimator):
    correlation: str = "ar1"
    function = "gls"

    def __post_init__(self) -> None:
        object.__setattr__(self, "correlation", str(self.correlation).lower())
        require_choice("correlation", self.correlation, ["ar1"])

    @property
    def name(self) -> str:
        return self.correlation

    @property
    def label(self) -> str:
        return "GLS"

    def fit(self, problem: Problem) -> "AutoregressiveFit":
        start = least_squares_start(problem, "no errors whose correlation could be estimated")
        return AutoregressiveFit(self, start.fit.linearization, *_by_reml(start))

    def restore(
        self, linearization: Linearization, state: Mapping[str, Any]
    ) -> "AutoregressiveFit":
        from leastwise.estimators.gls.record import SavedAutoregressiveFit

        saved = SavedAutoregressiveFit.model_validate(state)
        return AutoregressiveFit(self, linearization, saved.shift_from(linearization), saved.rho)


class AutoregressiveFit(Reestimated):
    abilities = Has.TESTS | Has.ADDITIVE_ERRORS | Has.MEAN_ERROR_OF_ZERO | Has.EVERY_COLUMN
    kind = "a fit with correlated errors"

    def __init__(
        self, estimator: Estimator, start: Linearization, found: CoefficientShift, rho: float
    ) -> None:
        super().__init__(estimator, start, found)
        self.rho = rho

    def decorrelated(self, weighted: Matrix, matrix: ModelMatrix) -> Matrix:
        """Take from each row what the one before it predicts (Prais and Winsten, 1954)."""
        steps = np.diff(matrix.chunk.positions()) if matrix.size < self.nobs else 1
        correlations = self.rho ** np.maximum(steps, 1)
        fresh = (weighted[..., 1:] - correlations * weighted[..., :-1]) / np.sqrt(
            1 - correlations**2
        )
        return np.concatenate([weighted[..., :1], fresh], axis=-1)

    @property
    def figures(self) -> dict[str, float]:
        return super().figures | {"rho": self.rho}

    @property
    def summary_text(self) -> SummaryText:
        rho = format_general(self.rho)
        return self.text_with(f"AR(1) errors along the rows, by REML: rho = {rho}")

    def saved_state(self) -> Mapping[str, Any]:
        from leastwise.estimators.gls.record import SavedAutoregressiveFit

        return SavedAutoregressiveFit.state_of(self.found, rho=self.rho)

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.rho > _NEAR_ONE:
            notes.append(
                "With rho so near 1 the errors wander like a random walk, and neither the "
                "intercept nor the residual standard error means much. Model the changes instead."
            )
        if self.observations.incomplete:
            notes.append("The rows on either side of a deleted one are taken as neighbours.")
        return notes


def _by_reml(data: FittedData[LeastSquares]) -> tuple[CoefficientShift, float]:
    """The shift from least squares, and ρ."""
    from scipy.optimize import minimize_scalar

    start, scale = data.fit, data.fit.rss**0.5

    if start.df_residual < 2:
        raise LeastwiseError("There are too few residuals from which to estimate a correlation.")
    data.problem.source.require_order("gls", "")

    def steps_of(fitted: FittedChunk) -> SerialSum:
        rows = stacked(fitted.compact_q, fitted.weighted_residuals[fitted.counted] / scale)
        return SerialSum.of(_squared_steps, 1, rows)

    steps = data.reduce(steps_of, SerialSum.merge, is_dense=not start.large_factor)
    ends = cross_products(np.hstack([steps.head, steps.tail]))

    def whitened(rho: float) -> Matrix:
        """The R factor of [Q, e], whose own cross products are the identity."""
        products = (1 - rho) ** 2 * np.eye(len(ends)) + rho * steps.total + rho * (1 - rho) * ends
        return np.linalg.cholesky(products).T

    def deviance(z: float) -> float:
        logs = np.log(whitened(np.tanh(z)).diagonal())
        return float(start.df_residual * logs[-1] + logs[:-1].sum() + np.log(np.cosh(z)))

    grid = np.linspace(-_FARTHEST / 2, _FARTHEST, 55)
    best = int(np.argmin(list(map(deviance, grid))))
    bounds = grid[max(best - 1, 0) : best + 2][[0, -1]]
    rho = float(np.tanh(minimize_scalar(deviance, bounds=bounds, options={"xatol": 1e-9}).x))
    r = whitened(rho)
    root, innovation = invert_upper(r[:-1, :-1]), scale * r[-1, -1] / start.df_residual**0.5
    move, sigma = scale * root @ r[:-1, -1], float(innovation / np.sqrt(1 - rho**2))
    meat = innovation**2 * root @ root.T
    return CoefficientShift(move, sigma, meat, no_rows(start.rank)), rho


def _squared_steps(rows: Compact) -> Matrix:
    return factored.products(factored.steps(rows))

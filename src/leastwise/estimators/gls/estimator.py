"""Generalized least squares with AR(1) errors, by restricted maximum likelihood (REML).

Whitening replaces each row zₜ by zₜ − ρ zₜ₋₁, and the first row by √(1 − ρ²) z₁. The cross products
of the whitened rows are

    (1 − ρ)² ZᵀZ + ρ DᵀD + ρ (1 − ρ) (z₁z₁ᵀ + zₙzₙᵀ),

where D holds the differences of neighbouring rows. None of those sums depends on ρ, so one pass
serves the whole search for it.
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
    no_lone_rows,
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

# The search covers atanh ρ from minus half of this up to this: ρ from −0.9998 to 1 − 3 × 10⁻⁸.
_FARTHEST = 9.0
_NEAR_ONE = 0.999  # above this ρ, a note says that the errors are like a random walk


@dataclass(frozen=True)
class GeneralizedLeastSquares(Estimator):
    """The estimator behind `gls`. The only `correlation` is "ar1", along the order of the rows."""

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
        shift, rho = _by_reml(start)
        return AutoregressiveFit(self, start.fit.linearization, shift, rho)

    def restore(
        self, linearization: Linearization, state: Mapping[str, Any]
    ) -> "AutoregressiveFit":
        from leastwise.estimators.gls.record import SavedAutoregressiveFit

        saved = SavedAutoregressiveFit.model_validate(state)
        return AutoregressiveFit(self, linearization, saved.shift_from(linearization), saved.rho)


class AutoregressiveFit(Reestimated):
    """A fit whose errors have the correlation ρᵏ between rows that are k apart."""

    abilities = Has.TESTS | Has.ADDITIVE_ERRORS | Has.MEAN_ERROR_OF_ZERO | Has.EVERY_COLUMN
    kind = "a fit with correlated errors"

    def __init__(
        self, estimator: Estimator, start: Linearization, shift: CoefficientShift, rho: float
    ) -> None:
        super().__init__(estimator, start, shift)
        self.rho = rho

    def decorrelated(self, weighted: Matrix, matrix: ModelMatrix) -> Matrix:
        """Subtract from each row what the one before it predicts (Prais and Winsten, 1954).

        The last axis of `weighted` runs over the rows of `matrix`. If those are only a sample of
        the fit's rows, the correlation of two neighbours is ρ to the power of their distance.
        """
        distances = np.diff(matrix.chunk.positions()) if matrix.size < self.nobs else 1
        correlations = self.rho ** np.maximum(distances, 1)
        innovations = weighted[..., 1:] - correlations * weighted[..., :-1]
        rescaled = innovations / np.sqrt(1 - correlations**2)
        return np.concatenate([weighted[..., :1], rescaled], axis=-1)

    @property
    def figures(self) -> dict[str, float]:
        return super().figures | {"rho": self.rho}

    @property
    def summary_text(self) -> SummaryText:
        rho = format_general(self.rho)
        return self.text_with(f"AR(1) errors along the rows, by REML: rho = {rho}")

    def saved_state(self) -> Mapping[str, Any]:
        from leastwise.estimators.gls.record import SavedAutoregressiveFit

        return SavedAutoregressiveFit.state_of(self.coefficient_shift, rho=self.rho)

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
    """Return the GLS estimate as a shift from least squares, and the REML estimate of ρ.

    The rows that are whitened are those of Z = [Q, e], where √W X = QR and e is the vector of
    least-squares residuals, scaled to length 1. So ZᵀZ is the identity.
    """
    from scipy.optimize import minimize_scalar

    start = data.fit
    residual_length = start.rss**0.5
    if start.df_residual < 2:
        raise LeastwiseError("There are too few residuals from which to estimate a correlation.")
    data.problem.source.require_order("gls", "")

    def differences_of(fitted: FittedChunk) -> SerialSum:
        rows = stacked(
            fitted.compact_q, fitted.weighted_residuals[fitted.counted] / residual_length
        )
        return SerialSum.of(_difference_products, 1, rows)

    differences = data.reduce(differences_of, SerialSum.merge, is_dense=not start.large_factor)
    end_products = cross_products(np.hstack([differences.head, differences.tail]))

    def whitened(rho: float) -> Matrix:
        """Return the R factor of the whitened rows of Z."""
        products = (
            (1 - rho) ** 2 * np.eye(len(end_products))
            + rho * differences.total
            + rho * (1 - rho) * end_products
        )
        return np.linalg.cholesky(products).T

    def negative_log_likelihood(z: float) -> float:
        """Return minus the restricted log-likelihood at ρ = tanh z, up to a constant.

        With the variance profiled out, it is ½ [(n − p) log RSS + log |XᵀX| − log(1 − ρ²)], where
        the RSS and X are those of the whitened rows. The last of these terms equals log cosh z.
        """
        logs = np.log(whitened(np.tanh(z)).diagonal())
        return float(start.df_residual * logs[-1] + logs[:-1].sum() + np.log(np.cosh(z)))

    # The likelihood may have several peaks, so a grid finds the highest before it is refined.
    grid = np.linspace(-_FARTHEST / 2, _FARTHEST, 55)
    best = int(np.argmin(list(map(negative_log_likelihood, grid))))
    bounds = grid[max(best - 1, 0) : best + 2][[0, -1]]
    optimum = minimize_scalar(negative_log_likelihood, bounds=bounds, options={"xatol": 1e-9})
    rho = float(np.tanh(optimum.x))

    r = whitened(rho)
    root = invert_upper(r[:-1, :-1])
    move = residual_length * root @ r[:-1, -1]
    innovation_sd = residual_length * r[-1, -1] / start.df_residual**0.5
    sigma = float(innovation_sd / np.sqrt(1 - rho**2))  # the standard deviation of an error
    meat = innovation_sd**2 * root @ root.T
    return CoefficientShift(move, sigma, meat, no_lone_rows(start.rank)), rho


def _difference_products(rows: Compact) -> Matrix:
    """Return DᵀD, the cross products of the differences of neighbouring rows."""
    return factored.products(factored.steps(rows))

"""Generalized least squares with AR(1) errors, by restricted maximum likelihood.

For any ρ, the cross products of the whitened rows follow from those of the rows, of their
differences and of the two ends. So one pass serves the whole search.
"""

import numpy as np

from leastwise.estimators.ols.least_squares import LeastSquares
from leastwise.estimators.reestimated import CoefficientShift, Reestimated, no_rows, require_scatter
from leastwise.fitting.fitted import FittedChunk, FittedData
from leastwise.fitting.serial_sums import SerialSum
from leastwise.linalg import factored
from leastwise.linalg.basics import cross_products, invert_upper
from leastwise.linalg.factored import Compact, stacked
from leastwise.support.arrays import Matrix
from leastwise.support.display.number_formats import format_general
from leastwise.support.errors import LeastwiseError

_FARTHEST = 9.0  # in atanh ρ
_NEAR_ONE = 0.999


class Autoregressive(Reestimated):
    call, estimator, kind = "gls", "GLS", "a fit with correlated errors"

    def __init__(self, start: LeastSquares, departure: CoefficientShift, rho: float) -> None:
        super().__init__(start, departure)
        self.rho = rho

    def again(self, data: FittedData[LeastSquares]) -> "Autoregressive":
        return autoregressive_fit(data)

    @property
    def figures(self) -> dict[str, float]:
        return {"rho": self.rho}

    @property
    def details(self) -> list[str]:
        return [f"AR(1) errors along the rows, by REML: rho = {format_general(self.rho)}"]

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


def autoregressive_fit(data: FittedData[LeastSquares]) -> Autoregressive:
    from scipy.optimize import minimize_scalar

    start, scale = data.fit, data.fit.rss**0.5
    require_scatter(start, "no errors whose correlation could be estimated")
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
    return Autoregressive(start, CoefficientShift(move, sigma, meat, no_rows(start.rank)), rho)


def _squared_steps(rows: Compact) -> Matrix:
    return factored.products(factored.steps(rows))

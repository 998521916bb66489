"""Durbin and Watson's (1950) test for correlation between neighbouring errors.

The statistic is eᵀAe / eᵀe, where A = DᵀD and D takes differences. Its distribution depends on the
design through Q.
"""

import math
from dataclasses import dataclass

import numpy as np

from leastwise.fitting.serial_sums import SerialSum
from leastwise.linalg import factored
from leastwise.linalg.factored import Compact, stacked
from leastwise.linalg.projection import Projection
from leastwise.support.arrays import Vector
from leastwise.support.distributions import normal_cdf, ratio

_EXACT_ROWS = 100  # as in R, from here on the distribution is taken to be normal


@dataclass(frozen=True)
class DurbinWatson:
    statistic: float
    p_value: float  # the chance of so small a value

    @classmethod
    def of(cls, projection: Projection, steps: SerialSum | None = None) -> "DurbinWatson":
        """If the projection has only some of the rows, `steps` must have summed all."""
        q, df = projection.q, projection.df
        n, total = df + len(q), (steps or sum_steps(projection.residuals, q)).total
        products, bends = total[:-1].reshape(len(q) + 1, -1), total[-1]
        statistic, qaq = float(products[-1, -1] / projection.rss), products[:-1, :-1]
        if n < _EXACT_ROWS:
            differences = np.diff(np.linalg.qr(q.T, mode="complete").Q[:, len(q) :], axis=0)
            eigenvalues = np.linalg.eigvalsh(differences.T @ differences)
            return cls(statistic, _chance_negative(eigenvalues - statistic))
        trace = 2 * (n - 1) - np.trace(qaq)
        trace_of_square = 2 * (3 * n - 4) - 2 * bends + np.square(qaq).sum()
        variance = max(2 * (trace_of_square - trace**2 / df) / (df * (df + 2)), 0)
        return cls(statistic, float(normal_cdf(ratio(statistic - trace / df, math.sqrt(variance)))))

    @property
    def correlation(self) -> float:
        return 1 - self.statistic / 2

    @property
    def two_sided(self) -> float:
        return 2 * min(self.p_value, 1 - self.p_value)


def sum_steps(residuals: Vector, q: Compact) -> SerialSum:
    return SerialSum.of(_steps, 2, stacked(q, residuals))


def _steps(run: Compact) -> Vector:
    """[Q, e]ᵀ A [Q, e], flattened, and then the sum of the squares of AQ."""
    moves = factored.steps(run)
    squares = factored.products(moves)
    with_next = factored.inner_product(moves[:-1, 1:], moves[:-1, :-1])
    return np.append(squares, 2 * (squares.diagonal()[:-1].sum() - with_next))


def _chance_negative(weights: Vector) -> float:
    """P(Σ wᵢ χ²ᵢ < 0), by inverting the moment generating function M(s).

    Along a line through the saddlepoint of M(s)/s nothing cancels, so that the far tail keeps its
    digits (Rice, 1980).
    """
    if weights.min() >= 0:
        return 0.0

    def log_integrand(s: Vector) -> Vector:
        return np.asarray(-np.log(1 - 2 * np.outer(s, weights)).sum(axis=1) / 2 - np.log(-s))

    places = 0.5 / weights.min() / (1 + np.exp(np.linspace(-8, 30, 400)))
    saddle, logs = places[log_integrand(places).argmin()], np.linspace(-35, 35, 1401)
    heights = -saddle * np.exp(logs)
    integrand = np.exp(log_integrand(saddle + 1j * heights)).real * heights
    return float(np.clip(np.trapezoid(integrand, logs) / np.pi, 0, 1))

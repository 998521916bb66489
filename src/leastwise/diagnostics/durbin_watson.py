"""Durbin and Watson's (1950) test for correlation between neighbouring errors.

The statistic is eᵀAe / eᵀe, where e holds the residuals, A = DᵀD, and D takes the differences of
neighbouring rows. Its distribution depends on the design through Q, the orthonormal factor of X.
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
    """The statistic, which is near 2 for independent errors, and its one-sided p-value."""

    statistic: float
    p_value: float  # the chance of so small a value, which tests for positive correlation

    @classmethod
    def of(cls, projection: Projection, steps: SerialSum | None = None) -> "DurbinWatson":
        """The test of the residuals in `projection`.

        If the projection has only a sample of the rows, `steps` must be the `sum_steps` of all.
        """
        q, df = projection.q, projection.df
        n = df + len(q)
        total = (steps or sum_steps(projection.residuals, q)).total
        products = total[:-1].reshape(len(q) + 1, -1)  # [Q, e]ᵀ A [Q, e]
        aq_squares = total[-1]
        qaq = products[:-1, :-1]
        statistic = float(products[-1, -1] / projection.rss)
        if df < 2:  # the design alone then fixes the statistic, so there is nothing to test
            return cls(statistic, math.nan)
        if n < _EXACT_ROWS:
            # P(statistic < d) = P(Σ (λᵢ − d) χ²ᵢ < 0), where the λᵢ are the eigenvalues of A within
            # the space of the residuals.
            differences = np.diff(np.linalg.qr(q.T, mode="complete").Q[:, len(q) :], axis=0)
            eigenvalues = np.linalg.eigvalsh(differences.T @ differences)
            return cls(statistic, _chance_negative(eigenvalues - statistic))
        # With M = I − QQᵀ, the mean and variance follow from the traces of MA and of its square.
        trace = 2 * (n - 1) - np.trace(qaq)
        trace_of_square = 2 * (3 * n - 4) - 2 * aq_squares + np.square(qaq).sum()
        variance = max(2 * (trace_of_square - trace**2 / df) / (df * (df + 2)), 0)
        return cls(statistic, float(normal_cdf(ratio(statistic - trace / df, math.sqrt(variance)))))

    @property
    def correlation(self) -> float:
        """The approximate correlation between neighbouring residuals."""
        return 1 - self.statistic / 2

    @property
    def two_sided(self) -> float:
        """The p-value against correlation of either sign."""
        return 2 * min(self.p_value, 1 - self.p_value)


def sum_steps(residuals: Vector, q: Compact) -> SerialSum:
    """The sums that the test needs from consecutive rows, in a form that merges across chunks."""
    reach = 2  # a product of neighbouring differences joins rows that are two apart
    return SerialSum.of(_steps, reach, stacked(q, residuals))


def _steps(run: Compact) -> Vector:
    """[Q, e]ᵀ A [Q, e], flattened, and then the sum of the squares of AQ.

    `run` holds [Q, e] for some consecutive rows, transposed. For a column of Q whose differences
    are m, the squared length of its column of AQ is ‖Dᵀm‖² = 2 Σ mᵢ² − 2 Σ mᵢ mᵢ₊₁.
    """
    moves = factored.steps(run)
    squares = factored.products(moves)
    with_next = factored.inner_product(moves[:-1, 1:], moves[:-1, :-1])
    return np.append(squares, 2 * (squares.diagonal()[:-1].sum() - with_next))


def _chance_negative(weights: Vector) -> float:
    """P(Σ wᵢ χ²ᵢ < 0), for independent chi-squared variables on one degree of freedom each.

    It inverts the moment generating function M(s). Along a line through the saddlepoint of M(s)/s
    nothing cancels, so that the far tail keeps its digits (Rice, 1980).
    """
    if weights.min() >= 0:
        return 0.0

    # The saddlepoint lies on the real axis, between the singularity at 1 / (2 min w) and 0.
    places = 0.5 / weights.min() / (1 + np.exp(np.linspace(-8, 30, 400)))
    log_values = -np.log1p(-2 * np.outer(places, weights)).sum(axis=1) / 2 - np.log(-places)
    saddle, log_value = places[log_values.argmin()], log_values.min()
    # The line rises from there parallel to the imaginary axis, in even steps of log height. On it,
    # s and each factor 1 − 2 s w of M(s) have the form a (1 − i t), where a is their value at the
    # saddlepoint. That has the modulus |a| √(1 + t²), and turns by the angle whose tangent is t.
    logs = np.linspace(-35, 35, 1401)
    heights = -saddle * np.exp(logs)
    tangents = np.outer(heights, np.append(2 * weights / (1 - 2 * saddle * weights), -1 / saddle))
    powers = np.append(np.full(len(weights), 0.5), 1)
    moduli = np.exp(log_value - np.log1p(tangents**2) @ powers / 2)
    integrand = moduli * np.cos(np.arctan(tangents) @ powers) * heights
    return float(np.clip(np.trapezoid(integrand, logs) / np.pi, 0, 1))

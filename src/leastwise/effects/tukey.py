"""The studentized range distribution, for many values at once.

P(Q > q) is a double integral, over the largest of k normal means and over the logarithm of the
estimated standard deviation. Both integrands are smooth and vanish at their ends, where the
trapezoid rule converges geometrically.
"""

import numpy as np

from leastwise.arrays import Vector
from leastwise.distributions import chi_squared_quantile, normal_cdf

_LARGEST = np.linspace(-8, 12, 161)


def range_p_value(q: Vector, means: int, df: int) -> Vector:
    if not df:
        return np.full(len(q), np.nan)
    low, high = (np.log(chi_squared_quantile(p, df) / df) / 2 for p in (1e-14, 1 - 1e-14))
    log_s = np.linspace(low, high, 60 + int(12 * (high - low)))
    density = np.exp(df * (log_s - np.expm1(2 * log_s) / 2))
    below = normal_cdf(_LARGEST)
    largest = means * np.exp(-(_LARGEST**2) / 2) / np.sqrt(2 * np.pi) * (_LARGEST[1] - _LARGEST[0])

    def tail(value: float) -> float:
        within = below - normal_cdf(_LARGEST - value * np.exp(log_s)[:, None])
        return float(
            density @ (below ** (means - 1) - within ** (means - 1)) @ largest / density.sum()
        )

    return np.clip([tail(value) for value in q], 0, 1)


def range_quantile(level: float, means: int, df: int) -> float:
    from scipy.optimize import brentq

    if not df:
        return np.nan
    return float(
        np.exp(brentq(lambda x: range_p_value(np.exp([x]), means, df)[0] - (1 - level), -30, 30))
    )

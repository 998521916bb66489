"""P-values and intervals that hold for a whole family of comparisons.

Tukey's and Dunnett's statistics are each the extreme of some normal variables, over an estimated
standard deviation. So the normal tail is tabulated once, and then averaged over that estimate.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from leastwise.fitting.covariance import Estimates
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.distributions import (
    f_p_value,
    f_quantile,
    normal_cdf,
    normal_quantile,
    special,
)

ADJUSTMENTS = {
    "tukey": "Tukey's method",
    "bonferroni": "Bonferroni's method",
    "holm": "Holm's method, and Bonferroni's for the intervals,",
    "scheffe": "Scheffé's method",
    "dunnett": "Dunnett's method",
    "none": "no adjustment",
}
Tail: TypeAlias = Callable[[Vector], Vector]  # the chance that the extreme is beyond each value

_FARTHEST = 37.0  # standard deviations, past which a normal tail underflows


def adjusted(
    method: str, family: Estimates, means: int, level: float, covariance: Callable[[], Matrix]
) -> dict[str, Vector]:
    """`p_value`, `conf_low` and `conf_high` of differences between so many `means`."""
    tests = family.tests()
    t, p, df = np.abs(tests["statistic"]), tests["p_value"], family.df
    known = ~np.isnan(p)
    count = int(known.sum())
    if method == "none" or count < 2:
        return {"p_value": p} | family.limits(level)
    if method in ("bonferroni", "holm"):
        p = _holm(p, count) if method == "holm" else np.minimum(count * p, 1)
        return {"p_value": p} | family.limits(1 - (1 - level) / count)
    if method == "scheffe":
        rank = means - 1
        p, multiplier = (
            f_p_value(t**2 / rank, rank, df),
            np.sqrt(rank * f_quantile(level, rank, df)),
        )
    else:
        tail = (
            range_tail(means) if method == "tukey" else maximum_tail(covariance()[known][:, known])
        )
        # The family's p-value lies between a comparison's own and Bonferroni's.
        p = np.clip(studentized(tail, t, df), p, np.minimum(count * p, 1))
        multiplier = _quantile(tail, level, df)
    margin = multiplier * family.std_errors
    return {"p_value": p, "conf_low": family.values - margin, "conf_high": family.values + margin}


def range_tail(means: int) -> Tail:
    """Of the largest difference among independent normal means, in its own standard deviations."""
    values = np.linspace(0, _FARTHEST, 1500)
    ranges = values[:, None] * np.sqrt(2)
    largest = ranges / 2 + np.linspace(-9, 9, 181)  # all of the integrand lies near half the range
    below = normal_cdf(largest)
    with np.errstate(divide="ignore"):
        beyond = -np.expm1((means - 1) * np.log1p(-normal_cdf(largest - ranges) / below))
    density = means * below ** (means - 1) * np.exp(-(largest**2) / 2) / np.sqrt(2 * np.pi)
    return _smoothed(values, np.trapezoid(density * beyond, largest))


def maximum_tail(covariance: Matrix) -> Tail:
    """Of the largest |z| among correlated normals, by Owen, Maximov and Chertkov (2019).

    Each draw has one of them beyond the value, and counts for less if others are beyond it too.
    The draws are quasi-random, and always the same.
    """
    from scipy.stats import qmc

    count, spreads = len(covariance), np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(spreads, spreads)
    variances, axes = np.linalg.eigh(correlation)
    each = max(int(np.log2(2**19 / count**2)), 3)
    uniform = np.tile(qmc.Sobol(count + 1, seed=0).random_base2(each) + 2.0**-31, (count, 1))
    z = normal_quantile(uniform[:, 1:]) @ (axes * np.sqrt(variances.clip(0)))[:, ::-1].T
    chosen = np.repeat(np.arange(count), 2**each)
    pull = correlation[chosen]
    rest = z - pull * z[np.arange(len(z)), chosen, None]

    def tail(value: float) -> float:
        one = float(normal_cdf(-value))
        draws = rest - pull * normal_quantile(one * uniform[:, :1])
        return 2 * one * count * float(np.mean(1 / np.maximum((np.abs(draws) >= value).sum(1), 1)))

    values = np.append(np.linspace(0, 6, 31), [7, 8, 10, 15, 25, _FARTHEST])
    return _smoothed(values, np.array(list(map(tail, values))))


def studentized(tail: Tail, t: Vector, df: Vector | float) -> Vector:
    """The tail at t times s, averaged over the estimate s of a standard deviation of 1."""
    if np.isinf(df).all():  # the standard deviation is known
        return tail(t)
    dfs, places = np.unique(np.broadcast_to(df, t.shape), return_inverse=True)
    low, high = (np.log(special().chdtri(dfs, p) / dfs) / 2 for p in (1 - 1e-14, 1e-14))
    # The integrand is smooth and vanishes at both ends, so an even grid converges geometrically.
    log_s = np.linspace(low, high, 60 + int(12 * np.nanmax(high - low, initial=0)), axis=1)
    density = np.exp(dfs[:, None] * (log_s - np.expm1(2 * log_s) / 2))
    density /= density.sum(axis=1, keepdims=True)
    return np.asarray((tail(t[:, None] * np.exp(log_s)[places]) * density[places]).sum(axis=1))


def _smoothed(values: Vector, chances: Vector) -> Tail:
    """A tail is a smooth multiple of the normal's."""
    from scipy.interpolate import CubicSpline

    multiple = CubicSpline(values, chances / normal_cdf(-values))
    return partial(_tail_at, multiple)


def _tail_at(multiple: Tail, values: Vector) -> Vector:
    return np.asarray(multiple(np.minimum(values, _FARTHEST)) * normal_cdf(-values))


def _quantile(tail: Tail, level: float, df: Vector | float) -> Vector:
    """By bisection, on a log scale, for all the degrees of freedom at once."""
    dfs, places = np.unique(df, return_inverse=True)
    log_t, step = np.zeros(len(dfs)), 16.0
    for _ in range(42):
        log_t += np.where(studentized(tail, np.exp(log_t), dfs) > 1 - level, step, -step)
        step /= 2
    return np.exp(log_t)[places]


def _holm(p: Vector, count: int) -> Vector:
    order, result = np.argsort(p)[:count], p.copy()
    result[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(count, 0, -1)), 1)
    return result

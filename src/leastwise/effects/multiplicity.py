"""P-values and intervals that hold for a whole family of comparisons.

Tukey's and Dunnett's statistics are each the extreme of some normal variables, over an estimated
standard deviation. So the normal tail is tabulated once, and then averaged over that estimate.
"""

from collections.abc import Callable
from functools import lru_cache, partial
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
from leastwise.support.errors import LeastwiseError

# The values of `adjust=`, each with the words for it in the note under the table.
ADJUSTMENTS = {
    "tukey": "Tukey's method",
    "bonferroni": "Bonferroni's method",
    "holm": "Holm's method, and Bonferroni's for the intervals,",
    "fdr": "control of the false discovery rate, and Bonferroni's method for the intervals,",
    "scheffe": "Scheffé's method",
    "dunnett": "Dunnett's method",
    "none": "no adjustment",
}
Tail: TypeAlias = Callable[[Vector], Vector]  # the chance that the extreme is beyond each value

_FARTHEST = 37.0  # a normal tail underflows a little past this many standard deviations


def adjusted_for_family(
    method: str, family: Estimates, means: int, level: float, covariance: Callable[[], Matrix]
) -> dict[str, Vector]:
    """The columns `p_value`, `conf_low` and `conf_high` for one `family` of differences.

    `means` is the number of means that are compared. `covariance` is a function that gives the
    covariance matrix of the differences, since only Dunnett's method needs that.
    """
    tests = family.tests()
    t = np.abs(tests["statistic"])
    p = tests["p_value"]
    df = family.df
    known = ~np.isnan(p)
    count = int(known.sum())
    if method == "none" or count < 2:
        return {"p_value": p} | family.limits(level)
    if method in ("bonferroni", "holm", "fdr"):
        p = {"bonferroni": _bonferroni, "holm": _holm, "fdr": _false_discovery}[method](p, count)
        return {"p_value": p} | family.limits(1 - (1 - level) / count)
    if family.own_tests:
        raise LeastwiseError(
            f"{ADJUSTMENTS[method]} rests on the t distribution, which the wild bootstrap "
            'replaces. Give adjust="holm".'
        )
    if method == "scheffe":
        rank = means - 1
        p = f_p_value(t**2 / rank, rank, df)
        multiplier = np.sqrt(rank * f_quantile(level, rank, df))
    else:
        if method == "tukey":
            tail = range_tail(means)
        else:
            tail = maximum_tail(covariance()[known][:, known])
        # The family's p-value lies between a comparison's own and Bonferroni's.
        p = np.clip(studentized(tail, t, df), p, _bonferroni(p, count))
        multiplier = _quantile(tail, level, df)
    margin = multiplier * family.std_errors
    return {"p_value": p, "conf_low": family.values - margin, "conf_high": family.values + margin}


def family_caveats(method: str, family: Estimates) -> list[str]:
    """The caveats on a `family` whose tests and intervals come from `adjusted_for_family`."""
    uses_t = method in ("tukey", "scheffe", "dunnett") and len(family.values) > 1
    if uses_t and family.draws is not None:
        caveat = "This method uses the bootstrap's standard errors, not its percentiles."
        return [caveat, *family.caveats]
    return family.caveats


@lru_cache(maxsize=32)
def range_tail(means: int) -> Tail:
    """The upper tail of the range of k = `means` independent standard normals, divided by √2.

    The divisor is the standard deviation of one difference. With z as the largest of the normals,
    P(range > r) = ∫ k φ(z) Φ(z)ᵏ⁻¹ [1 − (1 − Φ(z − r) / Φ(z))ᵏ⁻¹] dz.
    """
    values = np.linspace(0, _FARTHEST, 1500)
    ranges = values[:, None] * np.sqrt(2)
    largest = ranges / 2 + np.linspace(-9, 9, 181)  # all of the integrand lies near half the range
    below = normal_cdf(largest)
    with np.errstate(divide="ignore"):
        beyond = -np.expm1((means - 1) * np.log1p(-normal_cdf(largest - ranges) / below))
    density = means * below ** (means - 1) * np.exp(-(largest**2) / 2) / np.sqrt(2 * np.pi)
    return _smoothed(values, np.trapezoid(density * beyond, largest))


def maximum_tail(covariance: Matrix) -> Tail:
    """The upper tail of the largest |z| among correlated normals, each scaled to variance 1.

    It is found by the importance sampling of Owen, Maximov and Chertkov (2019). Each draw forces
    one of the normals beyond the value, and counts as 1 over the number that are beyond it. The
    mean count times Bonferroni's bound is the tail. The draws are quasi-random, and always the
    same.
    """
    from scipy.stats import qmc

    count = len(covariance)
    spreads = np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(spreads, spreads)
    variances, axes = np.linalg.eigh(correlation)
    # Each normal is forced in 2**log_draws draws: at least 8, and up to 2**19 numbers in all.
    log_draws = max(int(np.log2(2**19 / count**2)), 3)
    # The small shift keeps the uniforms away from 0, whose normal quantile is infinite.
    uniform = np.tile(qmc.Sobol(count + 1, seed=0).random_base2(log_draws) + 2.0**-31, (count, 1))
    z = normal_quantile(uniform[:, 1:]) @ (axes * np.sqrt(variances.clip(0)))[:, ::-1].T
    # A draw is its regression on the chosen normal, with slopes `pull`, plus an independent rest.
    chosen = np.repeat(np.arange(count), 2**log_draws)
    pull = correlation[chosen]
    rest = z - pull * z[np.arange(len(z)), chosen, None]

    def tail(value: float) -> float:
        one_tail = float(normal_cdf(-value))
        draws = rest - pull * normal_quantile(one_tail * uniform[:, :1])
        beyond = np.maximum((np.abs(draws) >= value).sum(1), 1)
        return 2 * one_tail * count * float(np.mean(1 / beyond))

    values = np.append(np.linspace(0, 6, 31), [7, 8, 10, 15, 25, _FARTHEST])
    return _smoothed(values, np.array(list(map(tail, values))))


def studentized(tail: Tail, t: Vector, df: Vector | float) -> Vector:
    """The chance that the extreme is beyond `t` when its standard deviation is estimated on `df`.

    That is the mean of tail(t × s), where df × s² is chi-squared. The integral is over log s.
    """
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
    """A tail function that interpolates the `chances` that were found at some `values`.

    The spline goes through their ratio to the normal tail, which changes far more slowly.
    """
    from scipy.interpolate import CubicSpline

    multiple = CubicSpline(values, chances / normal_cdf(-values))
    return partial(_tail_at, multiple)


def _tail_at(multiple: Tail, values: Vector) -> Vector:
    return np.asarray(multiple(np.minimum(values, _FARTHEST)) * normal_cdf(-values))


def _quantile(tail: Tail, level: float, df: Vector | float) -> Vector:
    """The critical value of the studentized extreme at this `level`, for each of the `df`.

    It is found by bisection on log t, which 42 halvings narrow from ±32 to about ±1e-11.
    """
    dfs, places = np.unique(df, return_inverse=True)
    log_t, step = np.zeros(len(dfs)), 16.0
    for _ in range(42):
        log_t += np.where(studentized(tail, np.exp(log_t), dfs) > 1 - level, step, -step)
        step /= 2
    return np.exp(log_t)[places]


def _bonferroni(p: Vector, count: int) -> Vector:
    return np.minimum(count * p, 1)


def _false_discovery(p: Vector, count: int) -> Vector:
    """Benjamini and Hochberg's step-up p-values. `count` are not NaN, and the others stay NaN."""
    order = np.argsort(p)[:count][::-1]  # from the largest down
    result = p.copy()
    result[order] = np.minimum.accumulate(p[order] * count / np.arange(count, 0, -1))
    return result


def _holm(p: Vector, count: int) -> Vector:
    """Holm's step-down p-values. `count` of them are not NaN, and the others stay NaN."""
    order = np.argsort(p)[:count]  # NaN sorts last
    result = p.copy()
    result[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(count, 0, -1)), 1)
    return result

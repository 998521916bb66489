"""Tail probabilities and quantiles of the t, F, chi-squared and normal distributions.

They come from `scipy.special`, because `scipy.stats` is slow to import.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leastwise.support.arrays import Vector
from leastwise.support.errors import require_probability


def special() -> Any:
    """Return the module `scipy.special`, which is imported on first use to keep start-up quick."""
    import scipy.special

    return scipy.special


def t_p_value(statistic: ArrayLike, df: ArrayLike) -> Vector:
    """Return the two-sided p-value of a t statistic on `df` degrees of freedom."""
    return np.asarray(2 * special().stdtr(df, -np.abs(statistic)))


def t_multiplier(level: float, df: ArrayLike) -> Vector:
    """Return the critical value t* of the two-sided interval, estimate ± t* × standard error."""
    require_probability("level", level)
    return np.asarray(-special().stdtrit(df, (1 - level) / 2))


def f_p_value(statistic: ArrayLike, df_numerator: ArrayLike, df_denominator: ArrayLike) -> Vector:
    """Return the upper tail probability of an F statistic.

    If `df_denominator` is infinite, the limiting distribution is used: F × `df_numerator` is then
    chi-squared on `df_numerator` degrees of freedom.
    """
    p = special().fdtrc(df_numerator, df_denominator, statistic)
    if (is_normal := np.isinf(df_denominator)).any():
        limit = special().chdtrc(df_numerator, np.multiply(statistic, df_numerator))
        p = np.where(is_normal, limit, p)
    return np.asarray(p)


def f_quantile(probability: float, df_numerator: ArrayLike, df_denominator: ArrayLike) -> Vector:
    """Return a quantile of F, or of its limit χ²/`df_numerator` if `df_denominator` is infinite."""
    limit = special().chdtri(df_numerator, 1 - probability) / df_numerator
    finite = special().fdtri(df_numerator, df_denominator, probability)
    return np.asarray(np.where(np.isinf(df_denominator), limit, finite))


def chi_squared_p_value(statistic: float, df: float) -> float:
    """Return the upper tail probability of a chi-squared statistic."""
    return float(special().chdtrc(df, statistic))


def chi_squared_quantile(probability: float, df: float) -> float:
    return float(special().chdtri(df, 1 - probability))


def normal_cdf(z: ArrayLike) -> Vector:
    return np.asarray(special().ndtr(z))


def normal_quantile(probability: ArrayLike) -> Vector:
    return np.asarray(special().ndtri(probability))


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> Vector:
    """Divide as R does: 0/0 is NaN and 1/0 is infinite, and neither gives a warning."""
    with np.errstate(all="ignore"):
        return np.asarray(np.divide(numerator, denominator))

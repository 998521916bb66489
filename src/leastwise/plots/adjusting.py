"""Keeping the points, lines and bands of a plot within the range of the family."""

import numpy as np

from leastwise.fitting.family import Family
from leastwise.fitting.fit import Fit
from leastwise.support.arrays import Mask, Matrix, Vector


@np.errstate(all="ignore")
def moved(family: Family, observed: Vector, fitted: Vector, target: Vector) -> Vector:
    """The responses that stand to the means in `target` as the `observed` stand to the `fitted`.

    A proportion keeps its odds ratio to the mean, a positive response keeps its ratio, and any
    other keeps its difference. Under a logit or a log link, that is a shift on the link's scale.
    The other links are not used, since a shift on their scales can give an impossible response.
    """
    if family.is_of_proportions:
        events = observed * target * (1 - fitted)
        return np.asarray(events / (events + (1 - observed) * (1 - target) * fitted))
    if family.lowest == 0:
        return observed * target / fitted
    return observed + target - fitted


def is_impossible(family: Family, means: Vector) -> Mask:
    """Whether each mean lies outside the family's range. Unlike a count, it need not be whole."""
    return (means < family.lowest) | (means > family.highest)


def within_range(fit: Fit, curve: Matrix) -> Matrix:
    """A row of means and any two rows of limits, with NaN where the family has no such mean."""
    family = fit.family
    if family is None:
        return curve
    means, *limits = curve
    if limits:
        low, high = limits
        limits = [np.maximum(low, family.lowest), np.minimum(high, family.highest)]
    return np.where(is_impossible(family, means), np.nan, np.array([means, *limits]))

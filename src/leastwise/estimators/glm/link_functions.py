"""The links that R's `glm` has.

Each link is four functions: η from μ, μ from η, the *slope* dμ/dη, and the *bend*, which is the
derivative of the logarithm of the slope. Only the observed information needs the bend.
"""

import math

import numpy as np

from leastwise.fitting.links import IDENTITY, LOG, Link
from leastwise.support.arrays import Vector
from leastwise.support.distributions import normal_cdf, normal_quantile

_FAR = 700.0  # beyond this, exp overflows


def _logit(mean: Vector) -> Vector:
    return np.asarray(np.log(mean / (1 - mean)))


@np.errstate(over="ignore")
def _logistic(linear: Vector) -> Vector:
    return np.asarray(1 / (1 + np.exp(-linear)))


def _logistic_density(linear: Vector) -> Vector:
    """Return μ (1 − μ), in a form that neither overflows nor loses digits in the tails."""
    tail = np.exp(-np.abs(linear))
    return np.asarray(tail / (1 + tail) ** 2)


def _logistic_bend(linear: Vector) -> Vector:
    return -np.tanh(linear / 2)


def _normal_density(linear: Vector) -> Vector:
    return np.asarray(np.exp(-(linear**2) / 2) / math.sqrt(2 * math.pi))


def _cloglog(mean: Vector) -> Vector:
    return np.log(-np.log1p(-mean))


def _hazard(linear: Vector) -> Vector:
    """Return exp(η), capped so that exp(−exp(η)) stays above 0."""
    return np.exp(np.minimum(linear, math.log(_FAR)))


def _extreme_value_cdf(linear: Vector) -> Vector:
    return -np.expm1(-_hazard(linear))


def _extreme_value_density(linear: Vector) -> Vector:
    hazard = _hazard(linear)
    return hazard * np.exp(-hazard)


def _extreme_value_bend(linear: Vector) -> Vector:
    return 1 - _hazard(linear)


def _cauchit(mean: Vector) -> Vector:
    """Return the Cauchy quantile. At 0 and 1 it is infinite, which `tan` would round away."""
    return np.where(mean % 1, np.tan(math.pi * (mean - 0.5)), np.copysign(np.inf, mean - 0.5))


def _cauchy_cdf(linear: Vector) -> Vector:
    return np.arctan2(1, -linear) / math.pi


def _cauchy_density(linear: Vector) -> Vector:
    return 1 / (math.pi * (1 + linear**2))


def _cauchy_bend(linear: Vector) -> Vector:
    return -2 * linear / (1 + linear**2)


def _square_of_positive(linear: Vector) -> Vector:
    """Return η², but negated for a negative η, so that the search sees that mean as invalid."""
    return linear * np.abs(linear)


def _twice(linear: Vector) -> Vector:
    return 2 * np.abs(linear)


def _reciprocal_slope(linear: Vector) -> Vector:
    return -1 / linear**2


def _reciprocal_bend(linear: Vector) -> Vector:
    return -2 / linear


LINKS = {
    link.name: link
    for link in (
        IDENTITY,
        LOG,
        Link("logit", _logit, _logistic, _logistic_density, _logistic_bend, "an odds ratio"),
        Link("probit", normal_quantile, normal_cdf, _normal_density, np.negative),
        Link(
            "cloglog",
            _cloglog,
            _extreme_value_cdf,
            _extreme_value_density,
            _extreme_value_bend,
        ),
        Link("cauchit", _cauchit, _cauchy_cdf, _cauchy_density, _cauchy_bend),
        Link("sqrt", np.sqrt, _square_of_positive, _twice, np.reciprocal),
        Link("inverse", np.reciprocal, np.reciprocal, _reciprocal_slope, _reciprocal_bend),
    )
}

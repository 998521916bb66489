"""The families of a generalized linear model.

Each has a variance function V(μ) and a deviance d(y, μ), which is twice the log likelihood that is
lost by predicting μ and not y itself. `fitting/family.py` describes the methods that they share.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from leastwise.fitting.family import Family
from leastwise.support.arrays import Mask, Vector
from leastwise.support.distributions import normal_cdf, special


@dataclass(frozen=True)
class ExponentialFamily(Family):
    """A family with what only fitting needs: its first guess at the means, and its likelihood."""

    responses: ClassVar[str]  # completes the sentence "A response of this family must be ..."

    def first_means(self, y: Vector, weights: Vector | float) -> Vector:
        """Return means near the responses but inside their range, as R's first ones are."""
        return y

    @abstractmethod
    def saturated(self, y: Vector, weights: Vector, trials: Vector) -> float:
        """Return the part of the log likelihood that depends on the responses alone.

        For a discrete family, that is the log likelihood of the saturated model, in which every μ
        is its y. The log likelihood of any other model is this less half its deviance.
        """


def _y_log_ratio(y: Vector, mean: Vector) -> Vector:
    """Return y log(y / μ), or its limit of 0 where y is 0."""
    return np.asarray(y * np.log(np.maximum(y, 1e-300) / mean))


@dataclass(frozen=True)
class Binomial(ExponentialFamily):
    """The family of the share of successes in some trials. The variance of one is μ (1 − μ)."""

    title, canonical, highest = "binomial", "logit", 1.0
    links = ("logit", "probit", "cloglog", "cauchit", "log", "identity")
    responses = (
        "0 or 1, true or false, one of two levels, cbind(successes, failures), or a proportion "
        "with the number of trials as its weight"
    )

    def variance(self, mean: Vector) -> Vector:
        return mean * (1 - mean)

    def variance_slope(self, mean: Vector) -> Vector:
        return 1 - 2 * mean

    def deviances(self, y: Vector, mean: Vector) -> Vector:
        failures = 1 - y
        if not (y * failures).any():  # one logarithm then serves, and those are most of the time
            return np.asarray(-2 * np.log(np.abs(failures - mean)))
        return 2 * (_y_log_ratio(y, mean) + _y_log_ratio(failures, 1 - mean))

    def at_most(self, y: Vector, mean: Vector, size: Vector | float) -> Vector:
        successes = np.rint(y * size)
        found = special().betainc(np.maximum(size - successes, 1e-300), successes + 1, 1 - mean)
        return np.where(successes < 0, 0.0, np.where(successes >= size, 1.0, found))

    def first_means(self, y: Vector, weights: Vector | float) -> Vector:
        return (weights * y + 0.5) / (weights + 1)

    def saturated(self, y: Vector, weights: Vector, trials: Vector) -> float:
        mixed = (y > 0) & (y < 1)  # the others have a likelihood of 1 at their own proportion
        y, weights, trials = y[mixed], weights[mixed], trials[mixed]
        ways = -np.log1p(trials) - special().betaln(trials * y + 1, trials * (1 - y) + 1)
        return float(weights @ (ways / trials + y * np.log(y) + (1 - y) * np.log1p(-y)))


@dataclass(frozen=True)
class Poisson(ExponentialFamily):
    """The family of counts whose variance is their mean."""

    title, canonical, links = "poisson", "log", ("log", "identity", "sqrt")
    responses = "0 or more"

    def variance(self, mean: Vector) -> Vector:
        return mean

    def variance_slope(self, mean: Vector) -> float:
        return 1.0

    def deviances(self, y: Vector, mean: Vector) -> Vector:
        return 2 * (_y_log_ratio(y, mean) - (y - mean))

    def at_most(self, y: Vector, mean: Vector, size: Vector | float) -> Vector:
        return np.where(y < 0, 0.0, special().pdtr(np.maximum(y, 0), mean))

    def first_means(self, y: Vector, weights: Vector | float) -> Vector:
        return y + 0.1

    def saturated(self, y: Vector, weights: Vector, trials: Vector) -> float:
        return float(weights @ (special().xlogy(y, y) - y - special().gammaln(y + 1)))


@dataclass(frozen=True)
class NegativeBinomial(ExponentialFamily):
    """The family of counts whose variance is μ + μ²/θ. As θ grows, it becomes Poisson's."""

    theta: float = 1.0

    title, links = "negative_binomial", ("log", "identity", "sqrt")
    responses = "a whole number, 0 or more"

    def is_outside(self, y: Vector) -> Mask:
        return np.asarray((y < 0) | (y % 1 != 0))

    def variance(self, mean: Vector) -> Vector:
        return mean + mean * mean / self.theta

    def variance_slope(self, mean: Vector) -> Vector:
        return 1 + 2 * mean / self.theta

    def deviances(self, y: Vector, mean: Vector) -> Vector:
        theta = self.theta
        shrunk = (y + theta) * np.log1p((y - mean) / (mean + theta))
        return np.asarray(2 * (_y_log_ratio(y, mean) - shrunk))

    def at_most(self, y: Vector, mean: Vector, size: Vector | float) -> Vector:
        theta = self.theta
        found = special().betainc(theta, np.maximum(y, 0) + 1, theta / (theta + mean))
        return np.where(y < 0, 0.0, found)

    def first_means(self, y: Vector, weights: Vector | float) -> Vector:
        return y + 0.1

    def saturated(self, y: Vector, weights: Vector, trials: Vector) -> float:
        theta = self.theta
        ways = -np.log(y + theta) - special().betaln(theta, y + 1)
        chances = special().xlogy(y, y / (y + theta)) - theta * np.log1p(y / theta)
        return float(weights @ (ways + chances))


@dataclass(frozen=True)
class Gamma(ExponentialFamily):
    """The family of positive amounts whose standard deviation is in proportion to their mean."""

    title, is_discrete, links = "Gamma", False, ("inverse", "log", "identity")
    responses = "above 0"

    def is_outside(self, y: Vector) -> Mask:
        return y <= 0

    def variance(self, mean: Vector) -> Vector:
        return mean * mean

    def variance_slope(self, mean: Vector) -> Vector:
        return 2 * mean

    def deviances(self, y: Vector, mean: Vector) -> Vector:
        return 2 * ((y - mean) / mean - np.log(y / mean))

    def at_most(self, y: Vector, mean: Vector, size: Vector | float) -> Vector:
        return np.asarray(special().gammainc(size, size * y / mean))

    def saturated(self, y: Vector, weights: Vector, trials: Vector) -> float:
        return -float(weights @ np.log(y))

    def log_likelihood(self, deviance: float, saturated: float, count: int, weight: float) -> float:
        """Return the log likelihood. As in R, the shape is the total weight over the deviance."""
        if deviance <= 0:
            return math.inf
        shape = weight / deviance
        per_row = shape * math.log(shape) - math.lgamma(shape) - shape - 0.5
        return saturated + weight * per_row


@dataclass(frozen=True)
class Gaussian(ExponentialFamily):
    """The family of normal responses, whose variance does not depend on their mean."""

    title, is_discrete, links = "gaussian", False, ("identity", "log", "inverse")
    canonical, lowest, responses = "identity", -math.inf, "a number"

    def variance(self, mean: Vector) -> Vector:
        return np.ones_like(mean)

    def variance_slope(self, mean: Vector) -> float:
        return 0.0

    def deviances(self, y: Vector, mean: Vector) -> Vector:
        return np.square(y - mean)

    def at_most(self, y: Vector, mean: Vector, size: Vector | float) -> Vector:
        return normal_cdf((y - mean) * np.sqrt(size))

    def saturated(self, y: Vector, weights: Vector, trials: Vector) -> float:
        return float(np.log(weights).sum() / 2)

    def log_likelihood(self, deviance: float, saturated: float, count: int, weight: float) -> float:
        """Return the log likelihood at the best variance, which is the deviance over the count."""
        if deviance <= 0:
            return math.inf
        return saturated - count * (math.log(2 * math.pi * deviance / count) + 1) / 2


FAMILIES: dict[str, ExponentialFamily] = {
    family.name.lower(): family
    for family in (
        Binomial(),
        Poisson(),
        Gamma(),
        Gaussian(),
        Binomial(is_quasi=True),
        Poisson(is_quasi=True),
        NegativeBinomial(),
    )
}

"""The distribution of a response whose variance depends on its mean."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from leastwise.support.arrays import Mask, Vector
from leastwise.support.distributions import normal_quantile


@dataclass(frozen=True)
class Family(ABC):
    """A family is a variance function and a deviance. The estimators define the actual ones."""

    is_quasi: bool = False  # whether only the variance is assumed, up to an estimated multiple

    title: ClassVar[str]  # what R's summary calls it
    links: ClassVar[Sequence[str]]  # the names of those that it takes, the default first
    canonical: ClassVar[str] = ""  # the link under which dμ/dη is the variance function
    # The ends of the range of the mean. A discrete response can lie on a finite end.
    lowest: ClassVar[float] = 0.0
    highest: ClassVar[float] = math.inf
    is_discrete: ClassVar[bool] = True

    @property
    def name(self) -> str:
        return f"quasi{self.title}" if self.is_quasi else self.title

    @property
    def has_dispersion(self) -> bool:
        """Whether the variance is an estimated multiple of the variance function."""
        return self.is_quasi or not self.is_discrete

    @property
    def is_of_proportions(self) -> bool:
        return self.highest == 1

    def is_beyond_range(self, mean: Vector) -> Mask:
        """Whether each mean is one that the family cannot have, as some links allow."""
        return (mean < self.lowest) | (mean > self.highest)

    def is_outside(self, y: Vector) -> Mask:
        """Whether each response is one that the family cannot have."""
        return self.is_beyond_range(y)

    @abstractmethod
    def variance(self, mean: Vector) -> Vector:
        """The variance function V(μ)."""

    @abstractmethod
    def variance_slope(self, mean: Vector) -> Vector | float:
        """dV/dμ."""

    @abstractmethod
    def deviances(self, y: Vector, mean: Vector) -> Vector:
        """The deviance of each response from its mean, for a weight of 1."""

    @abstractmethod
    def at_most(self, y: Vector, mean: Vector, size: Vector | float) -> Vector:
        """The probability of a response no greater than `y`.

        `size` is the weight over the dispersion, which for a proportion is its number of trials.
        """

    def log_likelihood(self, deviance: float, saturated: float, count: int, weight: float) -> float:
        """The log likelihood of `count` rows of this total `weight`, at this deviance.

        `saturated` is the part of it that depends on the responses alone.
        """
        return saturated - deviance / 2

    @np.errstate(all="ignore")
    def quantile_residuals(
        self,
        y: Vector,
        mean: Vector,
        weights: Vector | float,
        trials: Vector | float,
        dispersion: float,
        draws: Vector,
    ) -> Vector:
        """The normal quantile of each response's place in its own distribution.

        A discrete response has a range of places, and the uniform `draws` choose among them. A
        quasi family has no distribution, and gets its scaled deviance residuals instead.
        """
        mean = self.inside(mean)
        scaled = np.sqrt(np.maximum(self.deviances(y, mean), 0) * weights / dispersion)
        approximate = np.sign(y - mean) * scaled
        if self.is_quasi:
            return np.asarray(approximate)
        places: Vector
        if self.is_discrete:
            below = self.at_most(y - 1 / trials, mean, trials)
            places = below + draws * (self.at_most(y, mean, trials) - below)
        else:
            places = self.at_most(y, mean, weights / dispersion)
        # Far in a tail the probability rounds to 0 or 1, and the deviance residual is close.
        is_far = np.minimum(places, 1 - places) < 1e-13
        return np.where(is_far, approximate, normal_quantile(places))

    def inside(self, mean: Vector) -> Vector:
        """The means, moved off the ends of their range, where the variance would be 0."""
        if not self.is_discrete:
            return mean
        margin = float(np.finfo(mean.dtype).eps)
        return np.clip(mean, self.lowest + margin, self.highest - margin)

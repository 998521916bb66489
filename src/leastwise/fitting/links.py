"""The link between a mean μ and the linear predictor η = Xb."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from leastwise.support.arrays import Vector

Function: TypeAlias = Callable[[Vector], Vector]


@dataclass(frozen=True)
class Link:
    """A link function g, with η = g(μ), together with its inverse and the inverse's derivative."""

    name: str
    of_mean: Function  # This gives η from μ.
    mean: Function  # This gives μ from η.
    slope: Function  # This gives dμ/dη from η.
    bend: Function  # This gives the derivative of log(dμ/dη) from η.
    ratio_name: str = ""  # If exp of a difference in η is a ratio, this is what it is called.

    @property
    def is_identity(self) -> bool:
        return self.name == "identity"

    def interval(self, linear: Vector, low: Vector, high: Vector) -> list[Vector]:
        """Return the lower and upper limits of the mean, given an estimate of η and its limits.

        A decreasing link swaps them. The inverse link has a pole at 0, and a limit of η on the far
        side of that leaves the mean unbounded.
        """
        if self.is_identity:
            return [low, high]
        mean, ends = self.mean(linear), [self.mean(low), self.mean(high)]
        lower, upper = np.where(self.slope(linear) < 0, ends[::-1], ends)
        return [np.where(lower > mean, -np.inf, lower), np.where(upper < mean, np.inf, upper)]


IDENTITY = Link("identity", np.asarray, np.asarray, np.ones_like, np.zeros_like)
LOG = Link("log", np.log, np.exp, np.exp, np.ones_like, "a ratio")

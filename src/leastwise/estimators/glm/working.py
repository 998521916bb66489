"""The weights and residuals of iteratively reweighted least squares, for some rows.

With the prior weight w, a row's working residual is (y − μ) / μ′ and its working weight is w μ′² /
V(μ), where μ′ is dμ/dη. Their product, times x, is the row's term in the score. So the weighted
regression of those residuals on the columns is a step of Fisher's scoring.
"""

import math
from dataclasses import dataclass

import numpy as np

from leastwise.fitting.family import Family
from leastwise.fitting.links import Link
from leastwise.support.arrays import Vector

_LEAST_CURVATURE = 0.05  # of the expected, so that a row's observed weight stays positive


@dataclass(frozen=True)
class Working:
    """The means, the working weights and the working residuals of some rows at one point."""

    means: Vector
    weights: Vector
    residuals: Vector
    is_valid: bool  # whether every mean is one that the family can have

    @classmethod
    @np.errstate(all="ignore")
    def at(
        cls,
        family: Family,
        link: Link,
        y: Vector,
        linear: Vector,
        prior: Vector | None,
        is_observed: bool = False,
    ) -> "Working":
        """Return the working rows where η is `linear`. `prior` are the weights that the user gave.

        The weights are each row's expected information or, if `is_observed`, its observed
        information, with which the steps converge faster. The two differ only if the link is not
        canonical. The residuals are scaled the opposite way, so that the score stays the same.
        """
        raw = link.mean(linear)
        least, most = raw.min(initial=1), raw.max(initial=0)
        is_valid = bool(least >= family.lowest and most <= family.highest and np.isfinite(most))
        means = family.inside(raw)
        variances = family.variance(means)
        if link.name == family.canonical:
            weights, residuals = variances, (y - means) / variances
        else:
            slopes = link.slope(linear)
            if family.is_discrete:  # the mean was kept off its bound, and so must the slope be
                slopes = np.maximum(slopes, np.finfo(means.dtype).eps)
            weights, residuals = slopes * slopes / variances, (y - means) / slopes
            if is_observed:
                bend = link.bend(linear) - slopes * family.variance_slope(means) / variances
                ratio = np.fmax(1 - residuals * bend, _LEAST_CURVATURE)
                weights, residuals = weights * ratio, residuals / ratio
        return cls(means, weights if prior is None else weights * prior, residuals, is_valid)

    @np.errstate(all="ignore")
    def deviance(self, family: Family, y: Vector, prior: Vector | None) -> float:
        """Return the rows' deviance, which is infinite if some mean is not valid."""
        deviances = family.deviances(y, self.means)
        total = float((deviances if prior is None else deviances * prior).sum())
        return total if self.is_valid and math.isfinite(total) else math.inf


@np.errstate(all="ignore")
def first_linear(link: Link, means: Vector, overall: float) -> Vector:
    """Return η at the guessed `means`. Any that the link cannot take become the `overall` mean."""
    linear = link.of_mean(means)
    return np.where(np.isfinite(linear), linear, link.of_mean(np.array(overall)))

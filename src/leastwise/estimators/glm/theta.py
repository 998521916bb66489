"""The negative binomial's θ by maximum likelihood, estimated in turn with the coefficients.

The two are orthogonal, so that each step of one disturbs the other very little (Lawless, 1987).
"""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.design.matrix import ModelMatrix
from leastwise.estimators.glm.families import NegativeBinomial
from leastwise.estimators.glm.newton import Maximum, maximised
from leastwise.estimators.glm.tally import response_of
from leastwise.support.arrays import Vector
from leastwise.support.distributions import special
from leastwise.support.errors import LeastwiseError

_LARGEST = 1e6  # beyond this the counts are Poisson's, and the score is lost in rounding
_LONGEST_STEP = 1.5  # in log θ
_MOST_STEPS = 100


def with_theta(poisson: Maximum) -> tuple[Maximum, float]:
    """Return the maximum over both θ and the coefficients, and the standard error of θ.

    The search starts from the `poisson` maximum, and takes Newton's steps in log θ. If the counts
    vary no more than Poisson's do, θ is infinite, and that maximum is returned with a NaN.
    """
    excess, squares = _summed(poisson, _excess_variance)
    found, theta = poisson, squares / excess if excess > 0 else math.inf
    change = 1.0
    for _ in range(_MOST_STEPS):
        if theta > _LARGEST:
            return poisson, math.nan
        likelihood = replace(found.likelihood, family=NegativeBinomial(theta=theta))
        found = maximised(likelihood, found.step.next_point, abs(change) / 100)
        score, curvature = _derivatives(found, theta)
        if abs(change) < 1e-7 or (
            abs(change) < 1e-4 and -curvature * (theta * change) ** 2 < 1e-12
        ):
            return replace(poisson, likelihood=likelihood, step=found.step), (-curvature) ** -0.5
        slope, bend = theta * score, theta**2 * curvature + theta * score  # in log θ
        change = -slope / bend if bend < 0 else math.copysign(_LONGEST_STEP, slope)
        change = min(max(change, -_LONGEST_STEP), _LONGEST_STEP)
        theta *= math.exp(change)
    raise LeastwiseError(
        "The estimate of theta did not converge, as when a very few counts are not 0. "
        'Use family="quasipoisson".'
    )


def _excess_variance(y: Vector, means: Vector) -> list[Vector]:
    """Return each row's (y − μ)² − y and μ².

    The first has the mean μ²/θ, so the ratio of their sums is a first guess at 1/θ.
    """
    return [np.square(y - means) - y, np.square(means)]


def _derivatives(found: Maximum, theta: float) -> tuple[float, float]:
    """Return the first and second derivatives of the log likelihood in θ.

    The terms with digamma and trigamma functions depend on y alone. They are costly, and so are
    summed over the distinct counts and not over the rows.
    """

    def of_means(y: Vector, means: Vector) -> list[Vector]:
        gaps = (means - y) / (means + theta)
        return [gaps - np.log1p(means / theta), (means / theta - gaps) / (means + theta)]

    score, curvature = _summed(found, of_means)
    counts = found.likelihood.passes.tally.counts
    assert counts
    (y,), (weights,) = counts.total_by_value()
    digamma, trigamma = special().digamma, partial(special().polygamma, 1)
    score += weights @ (digamma(y + theta) - digamma(theta))
    return float(score), float(curvature + weights @ (trigamma(y + theta) - trigamma(theta)))


def _summed(found: Maximum, terms: Callable[[Vector, Vector], list[Vector]]) -> Vector:
    """Return the weighted sum over the rows of each of the `terms`, which take y and μ."""
    point, link, separation = (
        found.step.next_point,
        found.likelihood.link,
        found.likelihood.separation,
    )

    def of_rows(matrix: ModelMatrix) -> Vector:
        linear = point.of(matrix) + (0 if matrix.offset is None else matrix.offset)
        means = link.mean(linear + separation.limits(matrix) if separation else linear)
        values = np.array(terms(response_of(matrix), means))
        return np.asarray((values if matrix.weights is None else values * matrix.weights).sum(1))

    return found.likelihood.passes.reduce(of_rows, operator.add)

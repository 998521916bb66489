"""The deviance of the model that has only the intercept and any offset."""

import math
import operator
from functools import partial

import numpy as np

from leastwise.design.matrix import ModelMatrix
from leastwise.estimators.glm.likelihood import Likelihood, null_intercept
from leastwise.estimators.glm.newton import MOST_STEPS
from leastwise.estimators.glm.tally import ResponseTally, response_of
from leastwise.estimators.glm.working import Working
from leastwise.support.arrays import Vector


def null_deviance(likelihood: Likelihood, tally: ResponseTally) -> float:
    """Return the deviance of the null model, or NaN if its means are outside the family's range.

    Without an offset, all its rows have one mean, and the deviance follows from the tally. With an
    offset, the intercept is found by Newton's method, at a pass for each step.
    """
    formula, family, link = likelihood.passes.design.formula, likelihood.family, likelihood.link
    if not formula.offsets:
        with np.errstate(all="ignore"):
            mean = tally.mean if formula.intercept else float(link.mean(np.array(0.0)))
        is_possible = formula.intercept or family.lowest < mean < family.highest
        return tally.deviance_from(mean) if is_possible else math.nan

    def sums(intercept: float, matrix: ModelMatrix) -> Vector:
        """Return the rows' deviance, and their score and information for the intercept."""
        assert matrix.offset is not None
        y, prior = response_of(matrix), matrix.weights
        rows = Working.at(family, link, y, matrix.offset + intercept, prior, is_observed=True)
        score = (rows.weights * rows.residuals).sum()
        return np.array([rows.deviance(family, y, prior), score, rows.weights.sum()])

    intercept = null_intercept(link, tally) if formula.intercept else 0.0
    best, step = math.inf, 0.0
    for _ in range(MOST_STEPS):
        deviance, score, weight = likelihood.passes.reduce(
            partial(sums, intercept + step), operator.add
        )
        if not formula.intercept:
            return float(deviance) if math.isfinite(deviance) else math.nan
        if deviance >= best:
            step /= 2
            continue
        intercept, best, step = intercept + step, float(deviance), score / weight
        if step * score < 1e-11 * best:
            break
    return best if math.isfinite(best) else math.nan

"""Whether a count is zero as often as its fitted distribution says."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from leastwise.advice.findings import Finding, Offer
from leastwise.advice.generalized.rows import Rows
from leastwise.formula.parser import parse_expression
from leastwise.support.arrays import Vector
from leastwise.support.display.number_formats import in_prose, p_in_prose
from leastwise.support.distributions import normal_cdf, special

ZEROS_RISK = 0.005
# The zeros must exceed their expected number by this factor, and by this share of the rows.
LEAST_RATIO = 1.1
LEAST_EXCESS = 0.02
_LEAST_MISSING = 7  # if this many zeros are expected, none at all has a chance below 0.001
_LEAST_VARIANCE = 0.1  # estimating θ is not trusted to leave less than this share of the variance


@dataclass(frozen=True)
class Zeros:
    """The observed and the expected number of zeros, among `count` observations."""

    observed: float
    expected: float
    count: float
    statistic: float  # standard normal if the model is right

    @property
    def p_value(self) -> float:
        """The one-sided p-value, which is small if there are too many zeros."""
        return float(normal_cdf(-self.statistic))

    @property
    def are_many(self) -> bool:
        least = max(LEAST_RATIO * self.expected, self.expected + LEAST_EXCESS * self.count)
        # Where hardly any zeros are expected, one or two are outliers and not a second process.
        return self.observed >= max(least, self.expected + 3) and self.p_value < ZEROS_RISK

    @property
    def are_absent(self) -> bool:
        return not self.observed and self.expected > max(_LEAST_MISSING, LEAST_EXCESS * self.count)

    def in_prose(self, family: str) -> str:
        return (
            f"{self.observed / self.count:.1%} of the counts are 0, where the {family} expects "
            f"{self.expected / self.count:.1%}"
        )


def zeros_of(rows: Rows) -> Zeros | None:
    """The comparison of observed and expected zeros, or None if the response is not a count.

    Fitting brings the expected number towards the observed one. So the variance of their difference
    loses the part that the scores of the coefficients, and that of θ, explain.
    """
    if not rows.is_count:
        return None
    means, copies = rows.means, rows.copies
    chances = rows.family.at_most(np.zeros(len(means)), means, 1.0)
    variance = float(copies @ (chances * (1 - chances)))
    with_residuals = np.sqrt(copies / rows.family.variance(means)) * chances * means
    explained = float(np.square(rows.fitted.q @ with_residuals).sum())
    variance = max(variance - explained, 1e-12)
    if math.isfinite(rows.theta):
        with_score = copies @ (chances * _theta_scores(np.zeros(len(means)), means, rows.theta))
        information = copies @ np.square(_theta_scores(rows.y, means, rows.theta))
        variance = max(variance - float(with_score**2 / information), _LEAST_VARIANCE * variance)
    observed, expected = float(copies[rows.y == 0].sum()), float(copies @ chances)
    excess = observed - expected
    corrected = math.copysign(max(abs(excess) - 0.5, 0), excess)  # for continuity
    return Zeros(observed, expected, float(copies.sum()), corrected / math.sqrt(variance))


def _theta_scores(y: Vector, means: Vector, theta: float) -> Vector:
    """The derivative in θ of each row's negative binomial log likelihood."""
    of_counts = special().digamma(y + theta) - special().digamma(theta)
    return np.asarray(of_counts - np.log1p(means / theta) + (means - y) / (means + theta))


def about_zeros(rows: Rows, negative_binomial: Rows | None) -> Iterator[Finding]:
    """Yield a finding if there are too many zeros, or none where many are expected.

    Overdispersion makes extra zeros by itself. So if the counts are overdispersed, the zeros are
    judged by their `negative_binomial` fit.
    """
    judge = negative_binomial or rows
    zeros = zeros_of(judge)
    family = "negative binomial" if math.isfinite(judge.theta) else "Poisson model"
    if zeros and zeros.are_absent:
        yield _no_zeros(zeros, rows, family)
    elif zeros and zeros.are_many:
        message = (
            f"{zeros.in_prose(family)} ({p_in_prose(zeros.p_value)}). Some rows may be unable to "
            "have any events. The model can still describe the mean, but not the chance of each "
            "count, and it blends what decides whether there are events with what decides how many."
        )
        offers = _two_parts(rows)
        advice = (
            "leastwise has no zero-inflated model. Fit two parts instead, one for whether the "
            "count is above 0 and one for its mean if it is. The product of their predictions is "
            "the overall mean."
        )
        is_remark = rows.is_robust  # such a model is usually meant for the mean alone
        yield Finding("excess_zeros", message, advice, offers, is_remark=is_remark)


def _no_zeros(zeros: Zeros, rows: Rows, family: str) -> Finding:
    response = rows.fit.design.formula.response
    message = (
        f"{response} is never 0, where the {family} expects that in "
        f"{zeros.expected / zeros.count:.1%} of the rows. If a row is recorded only when it has an "
        "event, the family gives the wrong variance and the wrong chance of each count."
    )
    advice = (
        f"leastwise has no truncated model. Model the count beyond the first, I({response} - 1), "
        'or only the mean, with family="quasipoisson".'
    )
    return Finding("no_zeros", message, advice, is_remark=rows.is_robust)


def _two_parts(rows: Rows) -> list[Offer]:
    """Offers of the two parts of a hurdle model, or of neither if one cannot be fitted."""
    recipe = rows.fit.design.recipe
    is_positive = f"{recipe.formula.response} > 0"
    formula = replace(recipe.formula, response=parse_expression(f"I({is_positive})"), typed=None)
    # Under this link, the log of an exposure is still the right offset.
    link = "cloglog" if formula.offsets else "logit"
    any_events = rows.with_formula(formula, family="binomial", link=link)
    positives = rows.on(rows.fitted.chunk[rows.y > 0])
    how_many = positives and positives.with_options(family="quasipoisson")
    if not (any_events and how_many):
        return []
    choice = {"subset": is_positive}
    if recipe.subset:  # a new subset would replace the model's own, so the zeros get no weight
        choice = {"weights": f"ifelse({is_positive}, {recipe.weights or 1}, 0)"}
    chances = any_events.fitted.values
    first = f"the chance of any event runs from {chances.min():.0%} to {chances.max():.0%}"
    second = f"the counts above 0 have a dispersion of {in_prose(how_many.fit.scale**2, 2)}"
    return [
        any_events.as_offer(first, "binomial"),
        how_many.as_offer(second, "quasipoisson", **choice),
    ]

"""Whether counts vary more, or less, than their family says."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leastwise.advice.findings import Finding, Offer
from leastwise.advice.generalized.rows import Rows
from leastwise.advice.suspects import sizes_of_moves
from leastwise.support.display.number_formats import in_prose, p_in_prose
from leastwise.support.display.prose import capitalized
from leastwise.support.distributions import chi_squared_p_value

DISPERSION_RISK = 0.02
LEAST_RATIO = 1.2  # with less, the standard errors are within a tenth of the truth
_LOW_RATIO = 0.7
_LOW_RISK = 0.005
_ROWS_FOR_THETA = 30  # with fewer rows to an absorbed level, the estimate of θ is far too large


@dataclass(frozen=True)
class Dispersion:
    """The score test for overdispersion."""

    ratio: float  # Pearson's statistic over its degrees of freedom
    p_value: float  # one-sided, so that it is near 1 if the counts vary too little

    @property
    def is_high(self) -> bool:
        return self.ratio >= LEAST_RATIO and self.p_value < DISPERSION_RISK

    @property
    def is_low(self) -> bool:
        return self.ratio <= _LOW_RATIO and self.p_value > 1 - _LOW_RISK


def dispersion_of(rows: Rows) -> Dispersion | None:
    """The test of a Poisson or a grouped binomial fit, or None for any other.

    A row's score is its squared Pearson residual, less the part that is linear in the response. Its
    variance is 2 (1 − 1/trials) however small the mean is, which that of the square alone is not.
    A row with a tiny mean has a very skewed score, and so is given less weight. The sum is referred
    to the chi-squared distribution that has the same skewness. For large counts, all this is
    Pearson's test.
    """
    if rows.is_binary or not rows.has_known_variance or math.isfinite(rows.theta) or rows.df < 1:
        return None
    family, means, copies = rows.family, rows.means, rows.copies
    errors, variances = rows.y - means, family.variance(means)
    squares = rows.trials * errors * errors / variances
    room = 1 - 1 / rows.trials if family.is_of_proportions else 1.0
    leverage = rows.fitted.influence.leverage / rows.frequencies
    scores = squares - 1 - family.variance_slope(means) * errors / variances + room * leverage
    count_variances = rows.trials * variances
    weights = count_variances / (1 + count_variances)
    shares = copies * room * (1 - leverage)
    variance = float(2 * shares @ weights**2)
    if not variance > 1e-8:
        return None
    third_moment = float(shares @ (weights**3 * (8 + 4 / count_variances)))
    df = 8 * variance**3 / third_moment**2
    statistic = df + float(copies @ (weights * scores)) * math.sqrt(2 * df / variance)
    ratio = float(copies @ squares / (copies @ (1 - leverage)))
    return Dispersion(ratio, chi_squared_p_value(max(statistic, 0), df))


def overdispersion(
    test: Dispersion, rows: Rows, negative_binomial: Rows | None, proviso: str
) -> Finding:
    """The finding about overdispersion, which is a remark if the standard errors are robust.

    `proviso` is empty, or opens the message with a phrase such as "with the curve allowed for, ".
    """
    name = "binomial" if rows.family.is_of_proportions else "Poisson"
    message = capitalized(
        f"{proviso}the variance is {in_prose(test.ratio)} times what the {name} family assumes "
        f"({p_in_prose(test.p_value)}). "
    )
    if rows.is_robust:
        message += (
            "The model's robust standard errors allow for this, but its AIC and any "
            "likelihood-ratio tests do not."
        )
    else:
        message += (
            f"The standard errors should be about {test.ratio**0.5:.1f} times as large, so "
            "intervals are too narrow and p-values too small. That does not bias the coefficients."
        )
    offers = [*_negative_binomial_offer(rows, negative_binomial), *quasi_offer(rows)]
    advice = "A missing predictor, or events that come in clusters, can cause this."
    if len(offers) == 2:
        advice = (
            "The negative binomial has a likelihood, and gives large counts less weight. The quasi "
            f"family assumes less. {advice}"
        )
    return Finding("overdispersion", message, advice, offers, is_remark=rows.is_robust)


def underdispersion(test: Dispersion, rows: Rows) -> Finding:
    """The remark about counts that vary too little, which errs on the safe side."""
    message = (
        f"The variance is only {in_prose(test.ratio, 2)} of what the family assumes, so the "
        f"classical standard errors are too large. The {_quasi_name(rows)} family corrects them."
    )
    advice = "Look for a limit on the counts, or for a rule that evens them out."
    return Finding("underdispersion", message, advice, is_remark=True)


def not_counts(rows: Rows) -> Iterator[Finding]:
    """Yield a finding if a family of counts was given fractions, with classical standard errors."""
    if not rows.has_fractions or rows.family.has_dispersion or rows.is_robust:
        return
    advice = "For a rate, model the count itself, with the log of the exposure as an offset."
    if rows.family.is_of_proportions:
        advice = "The weights of a proportion must be its number of trials."
    message = (
        f"{rows.fit.design.formula.response} does not always give a whole number of events, so "
        "its mean says nothing of its variance. The coefficients stand, but the standard errors "
        "have no basis."
    )
    yield Finding("not_counts", message, advice, quasi_offer(rows))


def quasi_offer(rows: Rows) -> list[Offer]:
    """An offer of the quasi family, unless that would take frequencies for precisions."""
    name = _quasi_name(rows)
    after = rows.with_options(family=name) if (rows.copies == 1).all() else None
    if after is None or not math.isfinite(after.fit.scale):
        return []
    gain = (
        f"the dispersion is {in_prose(after.fit.scale**2)}, and the classical standard errors are "
        f"{in_prose(after.fit.scale, 2)} times as large"
    )
    return [after.as_offer(gain, name)]


def _quasi_name(rows: Rows) -> str:
    return "quasibinomial" if rows.family.is_of_proportions else "quasipoisson"


def _negative_binomial_offer(rows: Rows, after: Rows | None) -> list[Offer]:
    """An offer of the negative binomial fit `after`, if its AIC is lower."""
    if after is None or not np.array_equal(after.fit.kept, rows.fit.kept):
        return []
    levels = rows.fit.effects.levels
    if levels and rows.fit.nobs < _ROWS_FOR_THETA * levels[0].count:
        return []
    old, new = rows.fit.figures["aic"], after.fit.figures["aic"]
    if not new < old:
        return []
    gain = f"theta is {in_prose(after.theta)}, and the AIC falls by {in_prose(old - new)}"
    if not rows.fit.design.names:
        return [after.as_offer(gain, "negative_binomial")]
    errors = after.fit.default_covariance().std_errors(after.fit.estimated.coordinates)
    growth = sizes_of_moves(rows.fit, errors)
    growth = growth[growth > 0]  # this leaves out the intercept
    span = " to ".join(dict.fromkeys(f"{x:.1f}" for x in (growth.min(), growth.max())))
    gain += f"; the classical standard errors are {span} times as large"
    return [after.as_offer(gain, "negative_binomial")]

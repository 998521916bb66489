"""The words for the response: for its mean, and for a change in it on the scale of the link."""

import math
from dataclasses import dataclass

import numpy as np

from leastwise.design.inverse import log_base
from leastwise.fitting.fit import Fit
from leastwise.formula.syntax import Expression, is_call
from leastwise.plots.adjusting import is_impossible
from leastwise.plots.coefficient_scale import ratio_heading
from leastwise.plots.outcomes import is_of_chances
from leastwise.report.statements import Amount, Estimate, exp


@dataclass(frozen=True)
class ResponseWords:
    """Phrases about a fit's response. In the methods, `b` is on the linear predictor's scale."""

    fit: Fit
    event: str = ""  # the event whose chance is fitted, if the response counts events

    @property
    def response(self) -> Expression:
        response = self.fit.design.formula.response
        assert response is not None
        return response

    @property
    def log_base(self) -> float | None:
        """For a response of log(y), the sentences speak of y itself and of percentage changes."""
        return pure_log_base(self.response) if self.fit.link.is_identity else None

    @property
    def ratio(self) -> str:
        """What exp of a coefficient is under the link, such as "Odds ratio", or else ""."""
        return ratio_heading(self.fit) if self.fit.link.ratio_name else ""

    @property
    def mean(self) -> str:
        """The name of the fitted mean, without an article."""
        return f"chance of {self.event}" if self.event else f"average {self.response}"

    @property
    def linear(self) -> str:
        """The name of the quantity that is linear in the terms."""
        link = self.fit.link
        if link.is_identity:
            return f"the {self.mean}" if self.event else str(self.response)
        if link.name == "logit":
            return f"the log odds of {self.event or self.response}"
        return f"the {link.name} of the {self.mean}"

    def change(self, b: Estimate) -> tuple[str, Amount]:
        """A change in the linear predictor: the words that lead up to its amount, and that."""
        link = self.fit.link
        if link.is_identity:
            return self.change_in_mean(b)
        if link.name == "logit":
            return f"odds of {self.event or self.response} that are", Amount.of_ratio(b)
        if link.name == "log":
            # With an offset, the coefficients compare rows of the same exposure.
            is_rate = self.ratio == "Rate ratio" and self.fit.design.formula.offsets
            subject = f"rate of {self.response}" if is_rate else self.mean
            return f"{_with_article(subject)} that is", Amount.of_ratio(b)
        return f"{_with_article(link.name)} of the {self.mean} that is", Amount.of_difference(b)

    def change_in_mean(self, change: Estimate) -> tuple[str, Amount]:
        """A change in the mean response: the words that lead up to its amount, and that.

        For a logged response the change is a percentage, or a multiple if it is over threefold.
        """
        if base := self.log_base:
            exponent = change.times(math.log(base))
            if abs(exponent.value) > math.log(3):
                amount = Amount.of_ratio(exponent)
            else:
                amount = Amount.of_difference(exponent, "%", lambda x: 100 * (exp(x) - 1))
            return f"a typical {self.response.children[0]} that is", amount
        if is_of_chances(self.fit):
            amount = Amount.of_difference(change.times(100), " percentage points")
        else:
            amount = Amount.of_difference(change)
        return f"{_with_article(self.mean)} that is", amount

    def fitted_mean(self, b: Estimate) -> tuple[str, Amount]:
        """The mean where the linear predictor is `b`: the words that lead up to it, and that."""
        if base := self.log_base:
            lead = f"The typical (geometric mean) {self.response.children[0]} is"
            return lead, Amount.of_value(b.times(math.log(base)), shown=exp)
        unit, scale = ("%", 100) if self.event else ("", 1)
        return f"The {self.mean} is", Amount.of_value(
            b, unit, lambda x: scale * self._mean_near(b, x)
        )

    def _mean_near(self, b: Estimate, limit: float) -> float:
        """The mean at a limit of `b`, or the end of the family's range if the limit is past it."""
        family, link = self.fit.family, self.fit.link
        with np.errstate(all="ignore"):
            mean, centre = (float(link.mean(np.array(x))) for x in (limit, b.value))
            direction = float(link.slope(np.array(b.value))) * (limit - b.value)
        if family is None:
            return mean
        if not (mean - centre) * direction >= 0:  # the inverse link has passed through infinity
            mean = math.copysign(math.inf, direction)
        return min(max(mean, family.lowest), family.highest)

    def is_possible(self, b: float) -> bool:
        """Whether the family can have the mean at which the linear predictor is `b`."""
        family = self.fit.family
        with np.errstate(all="ignore"):
            return family is None or not is_impossible(family, self.fit.link.mean(np.array(b)))


def pure_log_base(expression: Expression) -> float | None:
    """The base if the expression is a logarithm, or else None.

    log1p does not count, because a difference in log(1 + x) is not a percentage change in x.
    """
    return None if is_call(expression, "log1p") else log_base(expression)


def _with_article(phrase: str) -> str:
    return f"{'an' if phrase[0] in 'aeiou' else 'a'} {phrase}"

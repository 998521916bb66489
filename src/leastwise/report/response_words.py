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
from leastwise.support.display.number_formats import in_prose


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

    def change(self, b: float) -> str:
        """A change in the linear predictor, as a phrase."""
        link = self.fit.link
        if link.is_identity:
            return self.change_in_mean(b)
        if link.name == "logit":
            return f"odds of {self.event or self.response} that are {_multiplied(b)}"
        if link.name == "log":
            # With an offset, the coefficients compare rows of the same exposure.
            is_rate = self.ratio == "Rate ratio" and self.fit.design.formula.offsets
            subject = f"rate of {self.response}" if is_rate else self.mean
            return f"{_with_article(subject)} that is {_multiplied(b)}"
        return f"{_with_article(link.name)} of the {self.mean} that is {higher_or_lower(b)}"

    def change_in_mean(self, change: float) -> str:
        """A change in the mean response, as a phrase.

        For a logged response the change is a percentage, or a multiple if it is over threefold.
        """
        if base := self.log_base:
            outcome = self.response.children[0]
            return f"a typical {outcome} that is {_multiplied(change * math.log(base))}"
        if is_of_chances(self.fit):
            amount = higher_or_lower(100 * change, " percentage points")
        else:
            amount = higher_or_lower(change)
        return f"{_with_article(self.mean)} that is {amount}"

    def fitted_mean(self, b: float) -> str:
        """A clause that gives the mean response where the linear predictor is `b`."""
        if base := self.log_base:
            typical = in_prose(exp(b * math.log(base)))
            return f"The typical (geometric mean) {self.response.children[0]} is {typical}"
        with np.errstate(all="ignore"):
            mean = float(self.fit.link.mean(np.array(b)))
        if self.event:
            return f"The {self.mean} is {in_prose(100 * mean)}%"
        return f"The {self.mean} is {in_prose(mean)}"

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


def higher_or_lower(value: float, unit: str = "") -> str:
    return f"{in_prose(abs(value))}{unit} {'lower' if value < 0 else 'higher'}"


def ratio_in_prose(exponent: float, *others: float) -> str:
    """The ratio exp(`exponent`), with enough digits to show how far it is from 1.

    `others` are the exponents of ratios that stand beside it, and get as many digits.
    """
    size = max(map(abs, [exponent, *others]))
    zeros = -math.floor(math.log10(size)) if 0 < size < 1 else 0
    return in_prose(exp(exponent), min(max(zeros + 2, 3), 12))


def exp(value: float) -> float:
    """The exponential, which is infinite where `math.exp` would be near to overflowing."""
    return math.inf if value >= 700 else math.exp(value)


def _multiplied(exponent: float) -> str:
    """A change by the factor exp(`exponent`): a percentage, or a multiple if over threefold."""
    if abs(exponent) > math.log(3):
        return f"{in_prose(exp(exponent))} times as large"
    return higher_or_lower(100 * math.expm1(exponent), "%")


def _with_article(phrase: str) -> str:
    return f"{'an' if phrase[0] in 'aeiou' else 'a'} {phrase}"
